"""The closed forms, against values computed in 40 digits and against what they claim to bound."""

import math
import subprocess
import sys
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import integrate, special

from driftopt import theory
from driftopt.theory import Constants, Theta


def close(value, rtol):
    return pytest.approx(value, rel=rtol, abs=0)


def tilted(w):
    return (w**2 - 1) ** 2 + 0.3 * w


@cache
def bowl(dimension, beta, eps):
    return theory.Quadratic(dimension=dimension, beta=beta, eps=eps)


SMOOTH = Constants(L=1, s=1, m=1, b=1, A=1, p=0)
TILTED_TARGET = -1.17646588303256, -0.873098281234947
SETTING = {"dimension": 1, "beta": 100, "poincare": 3, "mass": 0.5, "phi0": 1.5, "start_norm": 2}


def test_the_closed_forms_do_without_jax():
    code = (
        "import sys, driftopt; driftopt.theory.sufficient_beta(eps=1, dimension=1, L=1, "
        "second_moment=1); sys.exit('jax' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


# Poincaré constants


def test_poincare_constants_in_closed_form():
    assert theory.poincare_quadratic(1, beta=1) == close(1, 1e-10)
    assert bowl(1, 10, 0.1).poincare_constant == close(0.1, 1e-10)
    assert theory.poincare_quadratic([0.5, 4], beta=3) == close(0.666666666666667, 1e-12)
    assert theory.poincare_quadratic([[2, 1], [1, 2]], beta=4) == close(0.25, 1e-12)
    assert theory.poincare_absolute_value(beta=1) == close(4, 1e-12)
    assert theory.AbsoluteValue(beta=5, eps=1).poincare_constant == close(0.16, 1e-12)
    assert theory.poincare_absolute_value(beta=1, radius=20) == close(3.69701255982101, 1e-10)


@pytest.mark.parametrize(("stiffness", "expected"), [(1, 8.3950105497503), (0.02, 12.5)])
def test_a_separable_function_takes_its_largest_constant(stiffness, expected):
    parts = 8.3950105497503, theory.poincare_quadratic(stiffness, beta=4)
    assert theory.poincare_separable(parts) == close(expected, 1e-12)


@pytest.mark.parametrize(
    ("beta", "expected"),
    [(1, 1.5096259946), (4, 7.58041216366), (10, 1223.26261335), (30, 197828148280.0)],
)
def test_the_estimate_for_equal_wells(beta, expected):
    wells = {"barrier": 1, "well_curvature": 8, "saddle_curvature": -4, "equal": True}
    assert theory.poincare_two_wells(beta=beta, **wells).value == close(expected, 1e-10)


@pytest.mark.parametrize(
    ("beta", "expected"), [(4, 5.24972522175), (10, 155.197443415), (30, 87644224.9772)]
)
def test_the_estimate_for_unequal_wells(beta, expected):
    well, saddle = 0.9601495555191055, 0.07542915856974822
    estimate = theory.poincare_two_wells(
        beta=beta,
        barrier=tilted(saddle) - tilted(well),
        well_curvature=12 * well**2 - 4,
        saddle_curvature=12 * saddle**2 - 4,
    )
    assert estimate.value == close(expected, 1e-10)


def test_the_upper_bound_on_the_poincare_constant():
    assert theory.poincare_upper_bound(beta=3, convexity=0.5) == close(2 / 3, 1e-12)
    # The double well is this convex function plus a bump.
    w = np.linspace(-2, 2, 4001)
    bump = np.where(abs(w) < 1, (w**2 - 1) ** 2 - (w**2 - 1) / 2, 0)
    convex = (w**2 - 1) ** 2 - bump
    least = (np.diff(convex, 2) / 1e-6)[abs(abs(w[1:-1]) - 1) > 0.01].min()
    assert theory.poincare_upper_bound(beta=4, convexity=least, oscillation=np.ptp(bump)) > 8.396


# Hitting times and potentials

BOWLS = {
    # (dimension, beta, eps, start): mean, critical rate, mass, Theorem 10's rate, and potentials.
    (1, 10, 0.1, 2): (
        *(1.34444998527109, 2.53719553080394, 0.842700792949715, 0.0105337599118714),
        {0.0105338: 1.01427641261179, 0.5: 2.02515967715244, 2.0: 39.0},
    ),
    (1, 1, 0.5, 3): (
        *(0.880444819972425, 2.0, 0.682689492137086, 0.0853361865171357),
        {0.0853362: 1.07921088011185, 0.5: 1.62205729749565, 1.6: 9.8696641867902},
    ),
    (10, 20, 0.5, 3): (
        *(1.31031416338233, 4.90414578947659, 0.970747311923039, 0.00606717069951899),
        {0.00606717: 1.00798315941361, 0.5: 1.9470016041538, 3.9: 554.245891326703},
    ),
}


@pytest.mark.parametrize("case", BOWLS)
def test_the_quadratic(case):
    (dimension, beta, eps, start), well = case, bowl(*case[:3])
    mean, critical, mass, rate, potentials = BOWLS[case]
    assert well.mean_hitting_time(start) == close(mean, 1e-12)
    assert well.critical_rate == close(critical, 1e-9)
    for given, potential in potentials.items():
        assert well.potential(start, rate=given) == close(potential, 1e-9)
    terms = {"beta": beta, "poincare": well.poincare_constant, "mass": well.mass}
    assert theory.lyapunov_rate(**terms) == close(rate, 1e-12)
    assert theory.critical_rate_lower_bound(**terms) == close(mass, 1e-12)
    by_quadrature = theory.mean_hitting_time(
        lambda r: r**2 / 2, start, edge=math.sqrt(2 * eps), beta=beta, dimension=dimension
    )
    assert by_quadrature == close(mean, 1e-12)


def test_the_quadratic_takes_arrays_and_is_flat_in_the_target():
    well, norms = bowl(1, 10, 0.1), np.array([0, 0.4, 1, 2])
    # At rate 2, Tricomi's function is the Hermite polynomial beta * w**2 - 1.
    assert well.potential(norms, rate=2) == close([1, 1, 9, 39], 1e-9)
    assert well.mean_hitting_time(norms)[[0, 1, 3]] == close([0, 0, 1.34444998527109], 1e-12)


def test_a_potential_too_large_for_a_float_has_a_logarithm():
    well, degree = theory.Quadratic(beta=1e4, eps=1, dimension=3), 200
    # At an even rate, Tricomi's function is a Laguerre polynomial, and so a product over its roots.
    roots = special.roots_genlaguerre(degree, 0.5)[0]
    expected = np.log((1e4 * 50 - roots) / (1e4 - roots)).sum()
    assert expected > 710
    assert well.log_potential(10, rate=2 * degree) == close(expected, 1e-9)


def test_the_absolute_value():
    well = theory.AbsoluteValue(beta=5, eps=0.2)
    assert well.mean_hitting_time(2) == close(1.8, 1e-10)
    assert well.potential(2, rate=0.1) == close(1.2017173143186, 1e-12)
    assert well.potential(2, rate=1.0) == close(12.0316276519714, 1e-12)
    assert well.critical_rate == close(1.25, 1e-12)


@pytest.mark.parametrize(
    ("beta", "mean", "mass", "poincare", "rate", "critical"),
    [
        (4, 24.5287398891738, 0.546190955134437, 5.32501051366935, 0.00641067930444, 0.04229223),
        (10, 1639.62656952423, 0.833317545123604, 163.371791245126, 1.27518578754e-4, 6.103717e-4),
        (30, 2671843776.68552, 0.985178056876074, 89061457.6211939, 9.21814818656e-11, 3.7427e-10),
    ],
)
@pytest.mark.parametrize(("shift", "constant"), [(0, 0), (-7, 100)])
def test_quadrature_on_the_tilted_well(beta, mean, mass, poincare, rate, critical, shift, constant):
    fun = lambda w: tilted(w - shift) + constant
    low, high = (end + shift for end in TILTED_TARGET)
    start = 0.9601495555191055 + shift
    assert theory.mean_hitting_time(fun, start, edge=high, beta=beta) == close(mean, 1e-10)
    mirrored = theory.mean_hitting_time(lambda w: fun(-w), -start, edge=-high, beta=beta)
    assert mirrored == close(mean, 1e-10)
    assert theory.gibbs_mass(fun, (low, high), beta=beta) == close(mass, 1e-10)
    terms = {"beta": beta, "poincare": poincare}
    assert theory.lyapunov_rate(**terms, mass=mass) == close(rate, 1e-10)
    assert 4 * rate * (1 - 1e-10) <= theory.critical_rate_lower_bound(**terms, mass=mass) < critical
    least, most = theory.lyapunov_rate_range(**terms)
    assert least == close(1 / (8 * beta * poincare), 1e-12)
    assert least < rate < most


def test_leaving_a_flat_ball():
    time = theory.mean_hitting_time(lambda r: 0 * r, 0.5, edge=2, beta=3, dimension=4)
    assert time == close(3 * (2**2 - 0.5**2) / (2 * 4), 1e-12)


@pytest.mark.parametrize(
    ("dimension", "beta", "eps", "expected"),
    [
        (1, 10, 0.1, 0.842700792949715),
        (2, 10, 0.1, 0.632120558828558),
        (10, 20, 0.5, 0.970747311923039),
        (10, 10, 0.1, 0.00365984682734371),
        (100, 500, 0.1, 0.518808315472043),
        (100, 100, 0.1, 1.8547268838698e-19),
    ],
)
def test_gaussian_masses(dimension, beta, eps, expected):
    assert bowl(dimension, beta, eps).mass == close(expected, 1e-12)
    edge = math.sqrt(2 * eps)
    interval = (0 if dimension > 1 else -edge), edge
    mass = theory.gibbs_mass(lambda r: r**2 / 2, interval, beta=beta, dimension=dimension)
    assert mass == close(expected, 1e-12)


def test_a_potential_bounds_the_hitting_time():
    well, times = theory.AbsoluteValue(beta=5, eps=0.2), np.linspace(0.1, 20, 50)
    terms = {"phi0": well.potential(2, rate=1), "rate": 1}
    assert 1.8 < theory.mean_hitting_time_bound(**terms) < 2.5
    # The first passage of Brownian motion with a drift.
    spread = np.sqrt(2 / 5 * times)
    survival = special.ndtr((1.8 - times) / spread) - math.exp(9) * special.ndtr(
        -(1.8 + times) / spread
    )
    bound = theory.survival_bound(times, **terms)
    assert (survival <= bound).all()
    assert bound[[0, -1]] == close([1, 12.0316276519714 * math.exp(-20)], 1e-12)


# Lemma 14, and the lemmas on growth


@pytest.mark.parametrize(
    ("eps", "dimension", "L", "S", "expected"),
    [(0.1, 1, 1, 1, 173.775804737196), (0.01, 10, 2, 5, 37327.3521425268)],
)
def test_lemma_14(eps, dimension, L, S, expected):
    terms = {"dimension": dimension, "L": L}
    for moment in S, lambda beta: S:
        beta = theory.sufficient_beta(eps=eps, second_moment=moment, **terms)
        assert beta == close(expected, 1e-12)
    mean = theory.mean_value_bound(beta=beta, second_moment=S, **terms)
    assert theory.mass_lower_bound(eps=eps, mean_value=mean) == close(0.5, 1e-12)


@pytest.mark.parametrize("dimension", [1, 3, 100])
@pytest.mark.parametrize("eps", [1e-6, 0.1, 10, 1e9])
def test_lemma_14_gives_half_of_the_mass(dimension, eps):
    moment = lambda beta: theory.second_moment_bound(beta=beta, dimension=dimension, m=1, b=0)
    beta = theory.sufficient_beta(eps=eps, dimension=dimension, L=1, second_moment=moment)
    assert moment(beta) == close(dimension / beta, 1e-12)
    assert bowl(dimension, beta, eps).mass >= 0.5


def test_lemma_14_keeps_its_side_conditions():
    # Without them, the lemma would accept beta = 1000 here.
    assert theory.AbsoluteValue(beta=1000, eps=1e-4).mass == close(0.0951625819640404, 1e-12)
    beta = theory.sufficient_beta(eps=1e-4, dimension=1, L=2, second_moment=2e-6)
    assert theory.AbsoluteValue(beta=beta, eps=1e-4).mass > 0.5
    assert theory.sufficient_beta(eps=1e3, dimension=1, L=2, second_moment=1) == 0.5


def test_the_sharp_bound_on_the_mean_is_exact_for_a_round_bowl():
    terms = {"beta": 7, "dimension": 5, "L": 3, "second_moment": 5 / 21}
    assert theory.sharp_mean_value_bound(s=1, **terms) == close(5 / 14, 1e-12)
    assert theory.mean_value_bound(**terms) > 5 / 14


@pytest.mark.parametrize(
    ("s", "dimension", "M", "expected"),
    [(0, 3, 2, 3.14159265358979), (0.5, 2, 3, 0.864506834356677), (1, 10, 0.5, 9792.62991312901)],
)
def test_lemma_26(s, dimension, M, expected):
    assert math.exp(theory.log_radial_integral(M, s=s, dimension=dimension)) == close(
        expected, 1e-12
    )


@pytest.mark.parametrize("s", [0, 0.5, 1])
def test_lemmas_24_25_and_27(s):
    w, minimizer, L = np.linspace(-20, 20, 400), 3, 2 ** (1 - s)
    distance = abs(w - minimizer)
    assert (distance**s <= theory.gradient_bound(abs(w), L=L, s=s, minimizer_norm=3)).all()
    sharp = theory.value_bound(distance, L=L, s=s, sharp=True)
    assert sharp == close(L * distance ** (1 + s) / (1 + s), 1e-12)
    assert (sharp <= theory.value_bound(distance, L=L, s=s)).all()
    assert (abs(w) ** (3 * s) + 1 <= theory.power_bound(abs(w), p=3 * s)).all()


# One step


@pytest.mark.parametrize(
    ("p", "value", "C"), [(0, 1.5, 1), (0.5, 1, 7), (1, 0.693147180559945, 15)]
)
def test_theta(p, value, C):
    theta = Theta(A=2, p=p)
    assert (theta(3), theta.C) == close((value, C), 1e-12)
    assert integrate.quad(theta.derivative, 0, 3)[0] == close(value, 1e-12)


def test_theta_of_any_degree():
    theta = Theta(A=1, p=2, any_degree=True)
    assert (theta(3), theta.derivative(3), theta.C) == close((3 / 8, 1 / 32, 13), 1e-12)


def test_lemma_16_holds_and_needs_all_of_c():
    w, u = np.random.default_rng(0).uniform(-3, 3, (2, 10_000))
    theta, phi = Theta(A=1, p=0), 2 + np.sin(w)
    terms = {"slope": np.cos(w) * u, "distance": abs(u)}
    after = theta(2 + np.sin(w + u))
    bound = theta.second_order_bound(phi, curvature=-np.sin(w) * u**2, **terms)
    assert (after <= bound + 1e-14).all()
    assert (after > bound - 0.05 * abs(u) ** 3 / 6).any()
    assert (after <= theta.first_order_bound(phi, **terms)).all()
    assert (abs(np.cos(w)) <= theta.gradient_bound(phi)).all()


def test_lemma_18():
    assert theory.noisy_gradient_moments(2, sigma=3) == (26, 248)
    assert theory.noisy_gradient_bound(2, sigma=3, steps=math.e**3, delta=1 / math.e) == close(
        8, 1e-12
    )
    assert theory.noise_level(second_moment=[4, 4], third_moment=[8, 54]) == close([2, 3], 1e-12)


@pytest.mark.parametrize(
    ("dimension", "expected"),
    [(1, 1.59576912160573), (2, 3.7599424119465), (10, 33.9276053577985), (100, 1007.47819559466)],
)
def test_the_gaussian_third_moment(dimension, expected):
    assert theory.gaussian_third_moment(dimension) == close(expected, 1e-12)


@pytest.mark.parametrize(
    ("k", "beta", "eta", "v", "expected"),
    [
        (1, 10, 0.1, 0, 0.10526315789474),
        (4, 2, 0.4, 0, 0.625),
        (1, 1, 1.9, 0, 20.0),
        (1, 10, 0.1, 2, 0.21052631578947),
    ],
)
def test_the_stationary_variance(k, beta, eta, v, expected):
    variance = theory.stationary_variance(curvature=k, step_size=eta, beta=beta, noise_variance=v)
    assert variance == close(expected, 1e-12)


# Theorem 15

BUDGETS = {
    "lipschitz": SimpleNamespace(
        constants=Constants(L=2, s=0, A=1, p=1),
        setting={"beta": 189.356006009231, "poincare": 0.000111558283156152, "phi0": 1.0006273234},
        rate=0.000330066108370246,
        moments=(2, 0, 0),
        limits=(1, 4.8214351208e-12, 4.8607984751e-11),
        log10=(-11.316823673, 16.338214657, 20.59174283),
    ),
    "holder": SimpleNamespace(
        constants=Constants(L=2**0.5, s=0.5, m=1, b=1, gamma=1.5, A=1, p=1),
        setting={"beta": 181.586611510751, "poincare": 0.00129399, "phi0": 1.0006051492},
        rate=0.000344188370937797,
        moments=(1.4142135624, 5.7325371102, 13.725251536),
        limits=(0.1178511302, 3.7606954398e-13, 1.3923147245e-12),
        log10=(-12.424731837, 17.427920619, 22.285086727),
    ),
    "smooth": SimpleNamespace(
        constants=SMOOTH,
        setting={"beta": 173.775804737196, "poincare": 0.00575454103931395, "phi0": 1.0005341536},
        rate=0.000359658814957122,
        moments=(1, 10.011509082, 80.423381809),
        limits=(0.16666666667, 6.8591634319e-12, 2.2853340507e-11),
        log10=(-11.163728849, 16.307040063, 20.485988684),
    ),
}


@pytest.mark.parametrize("name", BUDGETS)
def test_theorem_15(name):
    case = BUDGETS[name]
    beta = theory.sufficient_beta(eps=0.1, dimension=1, L=case.constants.L, second_moment=1)
    assert beta == close(case.setting["beta"], 1e-12)
    found = theory.budget(case.constants, **SETTING | case.setting)
    assert found.rate == close(case.rate, 1e-12)
    assert close(case.moments, 1e-9) == (found.moments.B, found.moments.L2, found.moments.L3)
    assert [10**limit for limit in found.log10_step_limits.values()] == close(case.limits, 1e-9)
    logarithms = found.log10_step_size, found.log10_steps, found.log10_steps_closed_form
    assert logarithms == close(case.log10, 1e-9)
    assert (found.step_size, found.steps) == close((min(case.limits), 10 ** case.log10[1]), 1e-8)
    assert found.certified


@pytest.mark.parametrize("seed", range(60))
def test_the_budget_closes_its_own_proof(seed):
    rng = np.random.default_rng(seed)
    L, m, b, sigma, beta, poincare = 10 ** rng.uniform(-3, 2, 6)
    s, p, A = rng.choice([0, rng.uniform(0.2, 1), 1]), rng.random(), rng.uniform(1, 5)
    constants = Constants(
        L=L, s=s, m=m, b=b, gamma=rng.uniform(2 * s, 1 + s), sigma=sigma, A=A, p=p
    )
    terms = {"beta": beta, "dimension": rng.integers(1, 100)}
    found = theory.budget(constants, **SETTING | terms | {"poincare": poincare})
    assert found.log10_steps <= found.log10_steps_closed_form + 1e-12  # They can be equal.

    # Summed over the run, Lemma 19 must leave a chance of failure below 1/10.
    eta, time, theta = found.step_size, found.step_size * found.steps, Theta(A=A, p=p)
    (second, third), B = found.moments.at(time), found.moments.B
    errors = (
        eta / 2 * (2 * sigma**2 + 4 * B**2 * (second + 1))
        + 2 * theta.C / 3 * eta**2 * (8 * sigma**3 + 16 * B**3 * (third + 1))
        + 2 * theta.C * eta**0.5 * (terms["dimension"] / beta) ** 1.5
    )
    assert 2 * A / found.rate * (theta(SETTING["phi0"]) / time + errors) < 0.1


def test_the_one_step_bound():
    terms = {"rate": 0.5, "step_size": 0.1, "beta": 5, "dimension": 2}
    bound = theory.one_step_bound(
        3, theta=Theta(A=2, p=0.5), second_moment=4, third_moment=9, **terms
    )
    assert bound == close(1 - 0.0375 + 0.02 + 0.042 + 0.112, 1e-12)


def test_a_budget_beyond_floats_has_a_logarithm():
    wells = theory.poincare_two_wells(beta=1e4, barrier=1, well_curvature=8, saddle_curvature=4)
    constants = Constants(L=1, s=0.001, m=1, b=10, gamma=0.002, A=1, p=0)
    found = theory.budget(constants, **SETTING | {"poincare": wells})
    assert found.steps == wells.value == math.inf
    assert found.log10_steps == pytest.approx(3e4 / math.log(10), rel=0.01)


def test_a_budget_says_what_it_rests_on():
    with_constant = lambda given: theory.budget(SMOOTH, **SETTING | {"poincare": given})
    solved = with_constant(SimpleNamespace(value=3, error=0.5, kind="solved"))
    assert solved == with_constant(3.5)
    assert solved.certified
    wells = theory.poincare_two_wells(beta=4, barrier=1, well_curvature=8, saddle_curvature=4)
    for found, doubt in (
        (with_constant(SimpleNamespace(value=3, error=0.5, kind="lower bound")), "lower bound"),
        (with_constant(wells), "estimate"),
        (theory.budget(replace(SMOOTH, estimated=True), **SETTING), "constants are estimates"),
    ):
        assert not found.certified
        assert "Uncertified" in str(found)
        assert doubt in str(found)


def test_repeats():
    deltas = 0.9, 0.2, 0.19, 0.2**3, 1e-6
    assert [theory.repeats(delta) for delta in deltas] == [1, 1, 2, 3, 9]


# Theorems 6 to 8, and Table 1


@pytest.mark.parametrize(
    ("s", "poincare", "eps", "expected"),
    [
        (0, 100, 1e-3, 12),
        (0.5, 100, 1e-3, 13.5),
        (1, 100, 1e-3, 12),
        (1, 1e5, 0.1, 18),
        (0, 1e-3, 0.01, 6),
    ],
)
def test_theorems_6_to_8(s, poincare, eps, expected):
    sizes = {"dimension": 10, "poincare": poincare, "eps": eps, "s": s}
    assert theory.log10_complexity(**sizes) == close(expected, 1e-12)
    assert theory.log10_complexity(**sizes, delta=math.exp(-10)) == close(expected + 1, 1e-12)


def test_table_1():
    def table(s, **options):
        rows = theory.complexity_table(dimension=10, poincare=100, eps=1e-3, s=s, **options)
        costs = [row.log10_evaluations for row in rows]
        assert costs == sorted(costs)
        assert costs == close([np.dot(row.exponents, [1, 2, 3]) for row in rows], 1e-12)
        return {(row.source.split()[0], row.route, row.exponents) for row in rows}

    ours = ("Theorem", "hitting time", (2, 2, 2))
    assert table(0, stochastic=True) == {ours}
    assert table(0) - {ours} == {
        ("Balasubramanian", "mean", (14, 3, 16)),
        ("Balasubramanian", "Remark 9", (9, 3, 6)),
    }
    assert table(0.5) > {
        ("Chewi", "mean", (8, 3, 8)),
        ("Chewi", "Remark 9", (5, 3, 4)),
        ("Balasubramanian", "Remark 9", (6, 3, 4)),
    }
    assert table(1, stochastic=True) > {
        ours,
        ("Zou", "mean", (8, 2, 4)),
        ("Zou", "Remark 9", (6, 2, 2)),
        ("Xu", "mean", (7, 5, 5)),
        ("Kinoshita", "mean", (3, 3, 3)),
    }


# Bad input


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: Constants(L=0, s=0), "L is 0"),
        (lambda: Constants(L=1, s=1.5), "s is 1.5.*from 0 to 1"),
        (lambda: Constants(L=1, s=0.5), "give m, b and gamma"),
        (lambda: replace(SMOOTH, gamma=1), "gamma.*from 2 to 2"),
        (lambda: replace(SMOOTH, A=0.5), "A is 0.5.*1 or more"),
        (lambda: replace(SMOOTH, p=2), "p is 2"),
        (lambda: replace(SMOOTH, G0=math.inf), "G0 is inf"),
        (lambda: Theta(A=1, p=1.5), "p is 1.5"),
        (lambda: Theta(A=1, p=1)(-0.5), "0 or more"),
        (lambda: theory.budget(Constants(L=1, s=0), **SETTING), "give A and p"),
        (lambda: theory.budget(SMOOTH, **SETTING | {"mass": 0}), "mass is 0"),
        (lambda: theory.budget(SMOOTH, **SETTING | {"phi0": 0.5}), "phi0 is 0.5"),
        (lambda: theory.budget(SMOOTH, **SETTING | {"poincare": math.nan}), "poincare is NaN"),
        (lambda: theory.budget(SMOOTH, **SETTING | {"dimension": 0}), "dimension is 0"),
        (lambda: theory.repeats(1), "delta is 1"),
        (lambda: bowl(1, 1, 0.5).potential(3, rate=2), "critical rate, 2"),
        (lambda: bowl(1, 1, 0.5).potential(3, rate=5), "critical rate, 2"),
        (lambda: bowl(1000, 1, 1).critical_rate, "mass is below"),
        (lambda: theory.AbsoluteValue(beta=4, eps=1).potential(3, rate=1), "critical rate, 1"),
        (lambda: theory.Quadratic(beta=1, eps=0), "eps is 0"),
        (lambda: theory.poincare_quadratic([1, 0], beta=1), "cannot be normalized"),
        (lambda: theory.mean_hitting_time(np.tanh, 2, edge=1, beta=5), "cannot be normalized"),
        (lambda: theory.gibbs_mass(lambda w: w**3, (0, 1), beta=1), "cannot be normalized"),
        (lambda: theory.gibbs_mass(np.abs, (1, 0), beta=1), "empty"),
        (lambda: theory.mean_hitting_time(np.sqrt, 2, edge=-1, beta=5), "not finite"),
        (lambda: theory.stationary_variance(curvature=4, step_size=0.5, beta=1), "diverge"),
        (lambda: theory.mean_value_bound(beta=0.1, dimension=1, L=1, second_moment=1), "Lemma 14"),
    ],
)
def test_values_out_of_range_are_refused(call, complaint):
    with pytest.raises(ValueError, match=complaint):
        call()


def test_the_wrong_kind_of_argument_is_refused():
    with pytest.raises(TypeError, match="one float64 for each element"):
        theory.mean_hitting_time(lambda w: np.sum(w**2), 2, edge=1, beta=1)
    with pytest.raises(TypeError, match=r"give theory\.Constants"):
        theory.budget({"L": 1}, **SETTING)
