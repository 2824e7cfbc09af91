"""Problems that nothing was tuned on: more of CEC 2006, and classics of engineering design."""

import itertools

import numpy as np

from benchmarks.constrained.problem import collector

PROBLEMS = {}
problem = collector(PROBLEMS)
_ENERGIES = [-6.089, -17.164, -34.054, -5.914, -24.721, -14.986, -24.1, -10.708, -26.662, -22.179]


@problem(
    [(0, 10)] * 10,
    -47.76109086,
    [
        *(0.0406681, 0.1477303, 0.7831534, 0.0014142, 0.4852467),
        *(0.0006932, 0.0273993, 0.0179473, 0.0373144, 0.0968713),
    ],
)
def g14(x, xp):
    """A chemical equilibrium. The objective is NaN on the lower bounds."""
    level = [
        x[0] + 2 * x[1] + 2 * x[2] + x[5] + x[9] - 2,
        x[3] + 2 * x[4] + x[5] + x[6] - 1,
        x[2] + x[6] + x[7] + 2 * x[8] + x[9] - 1,
    ]
    return xp.sum(x * (xp.array(_ENERGIES) + xp.log(x / xp.sum(x)))), [], level


@problem([(0, 10)] * 3, 961.7151721, [3.512121, 0.216988, 3.552172])
def g15(x, xp):
    a, b, c = x
    value = 1000 - a**2 - 2 * b**2 - c**2 - a * b - a * c
    return value, [], [xp.sum(x**2) - 25, 8 * a + 14 * b + 7 * c - 56]


@problem(
    [(-10, 10)] * 8 + [(0, 20)],
    -0.866025403784439,
    [
        *(-0.65777619, -0.15341877, 0.32341387, -0.94625761, -0.65777619),
        *(-0.75321343, 0.32341387, -0.34646295, 0.59979466),
    ],
)
def g18(x, xp):
    a, b, c, d, e, f, g, h, i = x
    gaps = [(c, d), (i, 0), (e, f), (a, b - i), (a - e, b - f), (a - g, b - h)]
    gaps += [(c - e, d - f), (c - g, d - h), (g, h - i)]
    below = [*(u**2 + v**2 - 1 for u, v in gaps), b * c - a * d, -c * i, e * i, f * g - e * h]
    return -(a * d - b * c + c * i - e * i + e * h - f * g) / 2, below, []


@problem(
    [(0, 300), (0, 300), (0, 100), (0, 200), (0, 100), (0, 300), (0, 100), (0, 200), (0.01, 0.03)],
    -400.0,
    [0, 100, 0, 100, 0, 0, 100, 200, 0.01],
)
def g23(x, xp):
    """Haverly's pooling problem."""
    a, b, c, d, e, f, g, h, i = x
    below = [i * c + 0.02 * f - 0.025 * e, i * d + 0.02 * g - 0.015 * h]
    level = [a + b - c - d, 0.03 * a + 0.01 * b - i * (c + d), c + f - e, d + g - h]
    return -9 * e - 15 * h + 6 * a + 16 * b + 10 * (f + g), below, level


@problem([(0, 3), (0, 4)], -5.50801327159536, [2.32952019747762, 3.17849307411774])
def g24(x, xp):
    a, b = x
    below = [
        -2 * a**4 + 8 * a**3 - 8 * a**2 + b - 2,
        -4 * a**4 + 32 * a**3 - 88 * a**2 + 96 * a + b - 36,
    ]
    return -a - b, below, []


@problem([(0.05, 2), (0.25, 1.3), (2, 15)], 0.0126652328, [0.05168906, 0.35671774, 11.288966])
def spring(x, xp):
    wire, coil, turns = x
    shear = (4 * coil**2 - wire * coil) / (12566 * (coil * wire**3 - wire**4))
    below = [
        1 - coil**3 * turns / (71785 * wire**4),
        shear + 1 / (5108 * wire**2) - 1,
        1 - 140.45 * wire / (coil**2 * turns),
        (wire + coil) / 1.5 - 1,
    ]
    return (turns + 2) * coil * wire**2, below, []


@problem(
    [(0, 99)] * 2 + [(10, 200)] * 2, 5885.33277, [0.7781686414, 0.3846491626, 40.31961872, 200]
)
def vessel(x, xp):
    shell, head, radius, length = x
    value = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
    value += 3.1661 * shell**2 * length + 19.84 * shell**2 * radius
    volume = xp.pi * radius**2 * (length + 4 / 3 * radius)
    return value, [0.0193 * radius - shell, 0.00954 * radius - head, 1296000 - volume], []


@problem(
    [(0, 1)] * 19,
    -0.5,
    [*np.ravel(list(itertools.product([0, 0.5, 1], repeat=2))), 0.5],
)
def packing(x, xp):
    """Nine points in a square, as far apart as can be."""
    points, (i, j) = x[:-1].reshape(9, 2), np.triu_indices(9, 1)
    return -x[-1], list(x[-1] ** 2 - xp.sum((points[i] - points[j]) ** 2, axis=1)), []
