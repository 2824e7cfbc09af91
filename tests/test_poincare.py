"""`poincare_constant` against closed forms and values from high-precision shooting."""

import itertools
import math
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from driftopt import poincare_constant, theory
from driftopt.analysis.grid.dissection import dissect
from driftopt.analysis.grid.elimination import eliminate, solve

PLANE = np.zeros(2)
TICKS = itertools.count()
WELLS_AT_4 = 8.3950105497503
WELLS_AT_30 = 200406433006.136


def bowl(w):
    return jnp.sum(w**2) / 2


def wells(w):
    return jnp.sum((w**2 - 1) ** 2)


def tilted(w):
    return wells(w) + 0.3 * w


def absolute(w):
    return jnp.abs(w).sum()


def assert_solved(constant, truth, rtol):
    assert constant.kind == "solved"
    assert constant.value == pytest.approx(truth, rel=rtol)
    assert abs(constant.value - truth) <= constant.error


@pytest.mark.parametrize(
    ("fun", "beta", "truth"),
    [
        (bowl, 1, 1),
        (bowl, 10, 0.1),
        (wells, 1, 1.33568115386516),
        (wells, 4, WELLS_AT_4),
        (wells, 10, 1276.20866789411),
        (wells, 30, WELLS_AT_30),
        (tilted, 4, 5.32501051366935),
        (tilted, 10, 163.371791245126),
        (tilted, 30, 89061457.6211939),
    ],
)
def test_line(fun, beta, truth):
    constant = poincare_constant(fun, beta=beta, x0=0.0)
    assert_solved(constant, truth, 1e-6)
    assert constant.relative_error < 2e-6


@pytest.mark.parametrize(
    ("fun", "beta", "bounds", "truth"),
    [
        (absolute, 1, (None, None), 4),
        (absolute, 5, (None, None), 0.16),
        (absolute, 1, (-20, 20), 3.69701255982101),
        (lambda w: absolute(w - 37.123), 1, (-1e7, 1e7), 4),
        (lambda w: jnp.log(jnp.cosh(w)).sum(), 1, (None, None), 4),  # It overflows at 710.
        (lambda w: jnp.logaddexp(w, -w).sum(), 4, (None, None), 1 / 3),  # A mode below the tail's.
        (lambda w: jnp.sum(w - 4 * jnp.log(w)), 1, (0, None), 36 / 5),
        (lambda w: jnp.where(w[0] < 0, jnp.inf, w[0]), 2, (None, None), 1),
    ],
)
def test_linear_tails(fun, beta, bounds, truth):
    assert_solved(poincare_constant(fun, beta=beta, x0=[1.0], bounds=[bounds]), truth, 1e-6)


@pytest.mark.parametrize(
    ("fun", "beta", "truth"),
    [
        (lambda w: (0.5 * w[0] ** 2 + 4 * w[1] ** 2) / 2, 3, 2 / 3),
        (lambda w: wells(w[0]) + bowl(w[1]), 4, WELLS_AT_4),
        (lambda w: wells(w[0]) + 0.02 * bowl(w[1]), 4, 12.5),
        (lambda w: wells(w[0]) + (w[1] - w[0] ** 2 / 2) ** 2, 4, 8.716321119),
        (lambda w: wells(0.8 * w[0] + 0.6 * w[1]) + bowl(0.6 * w[0] - 0.8 * w[1]), 30, WELLS_AT_30),
        (lambda w: 2e4 * bowl(w[0] + w[1]) + bowl(w[0] - w[1]) / 2, 1, 1),
    ],
)
def test_plane(fun, beta, truth):
    assert_solved(poincare_constant(fun, beta=beta, x0=PLANE), truth, 1e-3)


def test_space():
    fun = lambda w: wells(w[0]) + 3 * bowl(w[1:])
    constant = poincare_constant(fun, beta=4, x0=np.zeros(3), max_nodes=30_000)
    assert_solved(constant, WELLS_AT_4, 1e-2)


def test_bounds_reflect():
    flat = poincare_constant(lambda w: 0.0, beta=1, bounds=[(0, 2), (5, 6)])
    assert_solved(flat, 4 / math.pi**2, 1e-3)


def test_a_curved_wall_is_in_the_error():
    disc = lambda w: jnp.where(bowl(w) < 0.5, 0, jnp.inf)
    constant = poincare_constant(disc, beta=1, x0=PLANE, max_nodes=20_000)
    assert_solved(constant, 1 / 1.8411837813**2, 0.02)  # The first zero of the slope of J_1.


@pytest.mark.parametrize("seed", range(5))
def test_offsets_shifts_and_units_change_nothing(seed):
    rng = np.random.default_rng(seed)
    unit = 10 ** rng.uniform(-6, 6)
    shift, offset = 300 * unit * rng.normal(), 1e4 * rng.normal()
    fun = lambda w, *a: wells((w - a[0]) / a[1]) + a[2]
    constant = poincare_constant(fun, beta=30, x0=0.0, args=(shift, unit, offset))
    assert_solved(constant, WELLS_AT_30 * unit**2, 1e-6)


@pytest.mark.parametrize("beta", [240, 1000])
def test_huge_constants_follow_kramers(beta):
    if beta > 700 and np.finfo(np.longdouble).maxexp <= 1024:
        pytest.skip("This platform has no float wider than 64 bits.")
    constant = poincare_constant(wells, beta=beta, x0=0.0, rtol=1e-4)
    # Laplace's method, with its first correction. The next is of order 1 / beta**2.
    expected = beta + math.log(math.pi / (beta * math.sqrt(32))) + 3 / (8 * beta)
    assert constant.log_value == pytest.approx(expected, abs=1 / beta**2)
    assert ("e+101" if beta == 240 else "e+431") in str(constant)


def test_a_huge_constant_in_the_plane_is_that_of_its_slow_axis():
    line = poincare_constant(wells, beta=240, x0=0.0)
    fun = lambda w: wells(w[0]) + 20 * bowl(w[1])
    assert_solved(poincare_constant(fun, beta=240, x0=PLANE, max_nodes=60_000), line.value, 1e-3)


def test_a_distant_well_of_no_weight_sets_the_constant():
    fun = lambda w: jnp.minimum(bowl(w), bowl((w - 1e4) / 500) + 60)
    near = lambda w: jnp.minimum(bowl(w), bowl(w - 40) + 100)
    # It is left over a cusp 17.5 from its bottom, with a slope of 22.5 on the other side.
    cusp = math.sqrt(2 * math.pi) * math.exp(17.5**2 / 2) * (1 / 17.5 + 1 / 22.5)
    assert poincare_constant(near, beta=1, x0=0.0, rtol=1e-3).value == pytest.approx(cusp, rel=0.01)
    assert poincare_constant(fun, beta=1, x0=0.0, rtol=1e-3).value > 1e80


def test_a_high_shoulder_sets_the_constant():
    shoulder = lambda w: jnp.sum(3 * w**4 - 16 * w**3 + 24 * w**2)  # It is flat at 2, 16 up.
    alone = poincare_constant(shoulder, beta=30, bounds=[(1.2, 2.8)])
    whole = poincare_constant(shoulder, beta=30, x0=0.0)
    assert whole.value == pytest.approx(alone.value, rel=1e-5)
    assert whole.value > 10 / (30 * 48)


def test_conventions(xp):
    fun = lambda p, k: k * xp.sum((p["a"] ** 2 - 1) ** 2) + p["b"] ** 2
    x0 = {"a": np.zeros(1, np.float32), "b": 0.5}
    constant = poincare_constant(fun, beta=2, x0=x0, args=(2,), bounds=[(None, None), (0.5, 0.5)])
    assert_solved(constant, WELLS_AT_4, 1e-6)
    assert not jax.enable_x64.value


def test_vectorized():
    fun = lambda w: ((w**2 - 1) ** 2).sum(axis=0)
    assert_solved(poincare_constant(fun, beta=4, x0=PLANE, vectorized=True), WELLS_AT_4, 1e-3)


def test_a_warm_call_compiles_nothing(compilations):
    poincare_constant(wells, beta=4, x0=0.0)
    compilations.clear()
    poincare_constant(wells, beta=5, x0=0.5)
    assert not compilations


@pytest.mark.parametrize("shape", [(40,), (9, 8), (5, 4, 4)])
def test_elimination_keeps_every_digit(shape):
    rng = np.random.default_rng(0)
    pieces = ndimage.label(rng.random(shape) < (1 if len(shape) == 1 else 0.8))[0]
    nodes = np.argwhere(pieces == np.bincount(pieces[pieces > 0]).argmax())[:30]
    links = np.argwhere(np.triu(np.abs(nodes[:, None] - nodes).sum(axis=2) == 1))
    rates = 2.0 ** rng.integers(-40, 40, links.shape)
    leaks = 2.0 ** rng.integers(-200, -100, len(nodes))
    times = solve(list(eliminate(dissect(nodes, links), rates, leaks)), np.ones(len(nodes)))

    exact = np.diag([*map(Fraction, leaks)])
    for (i, j), (there, back) in zip(links, rates, strict=True):
        exact[i, [i, j]] += [Fraction(there), -Fraction(there)]
        exact[j, [j, i]] += [Fraction(back), -Fraction(back)]
    exact = np.c_[exact, [Fraction(1)] * len(nodes)]
    for k in range(len(nodes)):
        exact[k] /= exact[k, k]
        for i in np.flatnonzero(exact[:, k]):
            exact[i] -= (i != k) * exact[i, k] * exact[k]
    np.testing.assert_allclose(times, exact[:, -1].astype(float), rtol=1e-13)


@pytest.mark.parametrize(
    ("fun", "keywords", "truth", "share"),
    [
        (bowl, {"beta": 20, "x0": np.full(10, 3.0)}, 0.05, 0.8),
        (wells, {"beta": 4, "x0": np.ones(5)}, WELLS_AT_4, 0.4),
        (wells, {"beta": 4, "x0": 1.0, "method": "simulation"}, WELLS_AT_4, 0.4),
        (absolute, {"beta": 1, "x0": np.ones(4)}, 4, 0.3),
        (lambda w: 0 * bowl(w), {"beta": 1, "bounds": [(0, 2)] * 4}, 4 / math.pi**2, 0.7),
        (lambda w: float(w @ w) / 2, {"beta": 1, "x0": np.ones(4), "steps": 100}, 1, 0.5),
    ],
)
def test_simulation_gives_a_useful_lower_bound(fun, keywords, truth, share):
    bound = poincare_constant(fun, **keywords)
    assert bound.kind == "lower bound"
    assert str(bound).startswith("at least")
    assert share * truth < bound.value <= truth


def test_theory_takes_the_result():
    constant = poincare_constant(wells, beta=4, x0=0.0)
    rate = theory.lyapunov_rate(beta=4, poincare=constant, mass=1)
    assert 1 - 1e-5 < rate * 16 * WELLS_AT_4 <= 1


@pytest.mark.parametrize(
    ("fun", "keywords", "message"),
    [
        (lambda w: w**3 - w, {}, "cannot be normalized"),
        (lambda w: -jnp.exp(-bowl(w)), {"x0": PLANE}, "cannot be normalized"),
        (lambda w: bowl(w[0] - 0.7 * w[1]), {"x0": PLANE}, "cannot be normalized"),
        (jnp.sum, {"x0": np.zeros(4)}, "cannot be normalized"),
        (lambda w: 0 * bowl(w), {"x0": np.zeros(4)}, "cannot be normalized"),
        (lambda w: jnp.log1p(w**2), {}, "constant is infinite"),
        (lambda w: jnp.where(abs(w) < 0.2, jnp.inf, wells(w)), {}, "into pieces"),
        (lambda w: w**2 + jnp.sqrt(w + 1), {}, r"NaN at \[-1"),
        (lambda w: bowl(w) + 1e17, {}, "Subtract that constant"),
        (lambda w: jnp.where(bowl(w) < 1, bowl(w), jnp.inf), {"x0": np.zeros(4)}, "no walls but"),
        (lambda w: w * jnp.nan, {}, "where it is finite"),
        (lambda w: w**2 + next(TICKS), {}, "same value each time"),
        (lambda w: bowl(w) - 9 * jnp.cos(7 * w).sum(), {"x0": np.ones(3)}, "too large"),
        (wells, {"x0": PLANE, "max_nodes": 100}, "too large"),
        (wells, {"x0": np.zeros(4), "method": "grid"}, "too large"),
        (wells, {"beta": 20_000}, "out of range"),
        (wells, {"method": "exact"}, "method is 'exact'"),
        (wells, {"beta": math.inf}, "beta is inf"),
        (wells, {"rtol": 0}, "rtol is 0"),
        (wells, {"x0": None}, "give x0, bounds, or both"),
        (wells, {"bounds": [(1, 1)]}, "fix every coordinate"),
    ],
)
def test_bad_input(fun, keywords, message):
    with pytest.raises(ValueError, match=message):
        poincare_constant(fun, **{"beta": 5, "x0": 1.0} | keywords)


@pytest.mark.parametrize("x0", [1e-12, 1e-17, 1e-30])
def test_a_start_that_is_nearly_zero_does_not_shrink_the_survey(x0):
    assert poincare_constant(wells, beta=4, x0=x0).value == pytest.approx(WELLS_AT_4, rel=1e-6)


@pytest.mark.parametrize(
    "use",
    [
        lambda bound: theory.critical_rate_lower_bound(beta=30, poincare=bound, mass=1),
        lambda bound: theory.lyapunov_rate(beta=30, poincare=bound, mass=1),
        lambda bound: theory.lyapunov_rate_range(beta=30, poincare=bound),
        lambda bound: theory.poincare_separable([1.0, bound]),
    ],
)
def test_theory_makes_no_bare_number_from_a_lower_bound(use):
    """No chain crosses, so this bound is 1e13 times too low."""
    bound = poincare_constant(wells, beta=30, x0=np.ones(4), steps=100)
    with pytest.raises(ValueError, match="only a lower bound"):
        use(bound)


def test_solved_constants_combine():
    parts = [poincare_constant(fun, beta=4, x0=0.0) for fun in (wells, bowl)]
    assert theory.poincare_separable(parts) == pytest.approx(WELLS_AT_4, rel=1e-5)
    with pytest.raises(ValueError, match="empty"):
        theory.poincare_separable([])
