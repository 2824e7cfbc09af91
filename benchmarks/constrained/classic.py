"""g01 to g13, from Liang et al., "Problem Definitions and Evaluation Criteria for the CEC 2006
Special Session on Constrained Real-Parameter Optimization".

That report relaxes equalities by 1e-4, which lowers the optima of g03, g05, g11 and g13 to
-1.0005001, 5126.4967, 0.7499 and 0.0539415. The optima here are those with exact equalities.
"""

from benchmarks.constrained.problem import collector

PROBLEMS = {}
problem = collector(PROBLEMS)


@problem([(0, 1)] * 9 + [(0, 100)] * 3 + [(0, 1)], -15.0, [1] * 9 + [3, 3, 3, 1])
def g01(x, xp):
    below = [
        *(2 * (x[i] + x[j]) + x[9 + i] + x[9 + j] - 10 for i, j in [(0, 1), (0, 2), (1, 2)]),
        *(x[9 + i] - 8 * x[i] for i in range(3)),
        *(x[9 + i] - 2 * x[3 + 2 * i] - x[4 + 2 * i] for i in range(3)),
    ]
    return 5 * xp.sum(x[:4] - x[:4] ** 2) - xp.sum(x[4:]), below, []


@problem(
    [(0, 10)] * 20,
    -0.80361910412559,
    [
        *(3.16246061, 3.12833143, 3.09479213, 3.06145060, 3.02792916, 2.99382607, 2.95866872),
        *(2.92184227, 0.49482511, 0.48835711, 0.48231643, 0.47664475, 0.47129551, 0.46623099),
        *(0.46142005, 0.45683665, 0.45245877, 0.44826762, 0.44424701, 0.44038286),
    ],
)
def g02(x, xp):
    squares = xp.cos(x) ** 2
    norm = xp.sqrt(xp.sum(xp.arange(1, 21) * x**2))
    value = -xp.abs(xp.sum(squares**2) - 2 * xp.prod(squares)) / norm
    return value, [0.75 - xp.prod(x), xp.sum(x) - 150], []


@problem([(0, 1)] * 10, -1.0, [10**-0.5] * 10)
def g03(x, xp):
    return -1e5 * xp.prod(x), [], [xp.sum(x**2) - 1]


@problem(
    [(78, 102), (33, 45), (27, 45), (27, 45), (27, 45)],
    -30665.5386717833,
    [78, 33, 29.9952560256816, 45, 36.7758129057882],
)
def g04(x, xp):
    a, b, c, d, e = x
    u = 85.334407 + 0.0056858 * b * e + 0.0006262 * a * d - 0.0022053 * c * e
    v = 80.51249 + 0.0071317 * b * e + 0.0029955 * a * b + 0.0021813 * c**2
    w = 9.300961 + 0.0047026 * c * e + 0.0012547 * a * c + 0.0019085 * c * d
    value = 5.3578547 * c**2 + 0.8356891 * a * e + 37.293239 * a - 40792.141
    return value, [u - 92, -u, v - 110, 90 - v, w - 25, 20 - w], []


@problem(
    [(0, 1200)] * 2 + [(-0.55, 0.55)] * 2,
    5126.4981096,
    [679.9453, 1026.067, 0.1188764, -0.3962336],
)
def g05(x, xp):
    a, b, c, d = x
    level = [
        1000 * (xp.sin(-c - 0.25) + xp.sin(-d - 0.25)) + 894.8 - a,
        1000 * (xp.sin(c - 0.25) + xp.sin(c - d - 0.25)) + 894.8 - b,
        1000 * (xp.sin(d - 0.25) + xp.sin(d - c - 0.25)) + 1294.8,
    ]
    return 3 * a + 1e-6 * a**3 + 2 * b + 2e-6 / 3 * b**3, [c - d - 0.55, d - c - 0.55], level


@problem([(13, 100), (0, 100)], -6961.81387558015, [14.095, 0.84296078921548])
def g06(x, xp):
    a, b = x
    below = [100 - (a - 5) ** 2 - (b - 5) ** 2, (a - 6) ** 2 + (b - 5) ** 2 - 82.81]
    return (a - 10) ** 3 + (b - 20) ** 3, below, []


@problem(
    [(-10, 10)] * 10,
    24.30620906818,
    [
        *(2.17199634, 2.36368304, 8.77392574, 5.09598444, 0.99065476),
        *(1.43057393, 1.32164415, 9.82872577, 8.28009159, 8.37592665),
    ],
)
def g07(x, xp):
    a, b, c, d, e, f, g, h, i, j = x
    value = a**2 + b**2 + a * b - 14 * a - 16 * b + (c - 10) ** 2 + 4 * (d - 5) ** 2 + (e - 3) ** 2
    value += 2 * (f - 1) ** 2 + 5 * g**2 + 7 * (h - 11) ** 2 + 2 * (i - 10) ** 2 + (j - 7) ** 2
    below = [
        4 * a + 5 * b - 3 * g + 9 * h - 105,
        10 * a - 8 * b - 17 * g + 2 * h,
        -8 * a + 2 * b + 5 * i - 2 * j - 12,
        3 * (a - 2) ** 2 + 4 * (b - 3) ** 2 + 2 * c**2 - 7 * d - 120,
        5 * a**2 + 8 * b + (c - 6) ** 2 - 2 * d - 40,
        a**2 + 2 * (b - 2) ** 2 - 2 * a * b + 14 * e - 6 * f,
        0.5 * (a - 8) ** 2 + 2 * (b - 4) ** 2 + 3 * e**2 - f - 30,
        -3 * a + 6 * b + 12 * (i - 8) ** 2 - 7 * j,
    ]
    return value + 45, below, []


@problem([(0, 10)] * 2, -0.0958250414180359, [1.22797135260753, 4.24537336612275])
def g08(x, xp):
    a, b = x
    value = -(xp.sin(2 * xp.pi * a) ** 3) * xp.sin(2 * xp.pi * b) / (a**3 * (a + b))
    return value, [a**2 - b + 1, 1 - a + (b - 4) ** 2], []


@problem(
    [(-10, 10)] * 7,
    680.630057374402,
    [2.33049935, 1.95137237, -0.47754140, 4.36572625, -0.62448696, 1.03813099, 1.59422668],
)
def g09(x, xp):
    a, b, c, d, e, f, g = x
    value = (a - 10) ** 2 + 5 * (b - 12) ** 2 + c**4 + 3 * (d - 11) ** 2 + 10 * e**6
    below = [
        2 * a**2 + 3 * b**4 + c + 4 * d**2 + 5 * e - 127,
        7 * a + 3 * b + 10 * c**2 + d - e - 282,
        23 * a + b**2 + 6 * f**2 - 8 * g - 196,
        4 * a**2 + b**2 - 3 * a * b + 2 * c**2 + 5 * f - 11 * g,
    ]
    return value + 7 * f**2 + g**4 - 4 * f * g - 10 * f - 8 * g, below, []


@problem(
    [(100, 10000)] + [(1000, 10000)] * 2 + [(10, 1000)] * 5,
    7049.24802052867,
    [
        *(579.306685018, 1359.970678079, 5109.970657431, 182.017699631),
        *(295.601173703, 217.982300369, 286.416525928, 395.601173703),
    ],
)
def g10(x, xp):
    a, b, c, d, e, f, g, h = x
    below = [
        0.0025 * (d + f) - 1,
        0.0025 * (e + g - d) - 1,
        0.01 * (h - e) - 1,
        -a * f + 833.33252 * d + 100 * a - 83333.333,
        -b * g + 1250 * e + b * d - 1250 * d,
        -c * h + 1250000 + c * e - 2500 * e,
    ]
    return a + b + c, below, []


@problem([(-1, 1)] * 2, 0.75, [0.5**0.5, 0.5])
def g11(x, xp):
    return x[0] ** 2 + (x[1] - 1) ** 2, [], [x[1] - x[0] ** 2]


@problem([(0, 10)] * 3, -1.0, [5, 5, 5])
def g12(x, xp):
    """The region is 729 balls, and the nearest has its centre at the nearest integers."""
    nearest = xp.clip(xp.round(x), 1, 9)
    return xp.sum((x - 5) ** 2) / 100 - 1, [xp.sum((x - nearest) ** 2) - 0.0625], []


@problem(
    [(-2.3, 2.3)] * 2 + [(-3.2, 3.2)] * 3,
    0.0539498478,
    [-1.717143, 1.595709, 1.827247, -0.7636413, -0.763645],
)
def g13(x, xp):
    a, b, c, d, e = x
    return xp.exp(xp.prod(x)), [], [xp.sum(x**2) - 10, b * c - 5 * d * e, a**3 + b**3 + 1]
