"""Landscapes on which a search could end too soon, or at the wrong place, and claim success."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from landscapes import noisy
from scipy.optimize import Bounds, rosen

from driftopt import Status, minimize

SEEDS = range(5)


def squares(x):
    return np.sum((x - 1) ** 2)


def test_a_well_that_no_slope_leads_to_is_found(xp):
    fun = lambda x: 0.01 * xp.sum(x**2) - 2 * xp.exp(-4 * xp.sum((x - 6) ** 2))
    for seed in SEEDS:
        result = minimize(fun, bounds=[(-10, 10)] * 2, rng=seed)
        assert result.success
        np.testing.assert_allclose(result.x, 6, atol=0.01)


def test_a_small_region_within_a_flat_penalty_is_found():
    fun = lambda x: squares(2 * x) if np.abs(x).sum() < 5 else 1e10
    for seed in SEEDS:
        assert minimize(fun, bounds=[(-10, 10)] * 5, max_evals=25_000, rng=seed).fun < 1e-10


@pytest.mark.parametrize("half_width", [10, 50])
def test_noise_does_not_lose_the_well_that_x0_is_in(half_width):
    well = lambda x: 1 - np.exp(-squares(x))
    x0, bounds = np.full(5, 1.1), Bounds(-half_width, half_width)
    for seed in SEEDS:
        result = minimize(noisy(well, 0.01), x0, bounds=bounds, max_evals=2000, rng=seed)
        assert well(result.x) < well(x0)


@pytest.mark.parametrize("target", [None, 0.02])
def test_noise_that_a_plateau_hides_at_the_start_is_noticed(target):
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        rate = lambda x, rng=rng: rng.binomial(20, 1 - 0.9 * np.exp(-squares(x))) / 20
        result = minimize(
            rate, [-4, -4], bounds=Bounds(-5, 5), target=target, max_evals=5000, rng=seed
        )
        assert result.status != Status.TARGET
        assert result.fun == pytest.approx(0.1, abs=0.06)  # Five standard errors.


def test_noise_that_a_penalty_hides_at_the_start_is_noticed():
    inside = noisy(squares, 0.1)
    fun = lambda x: 1e3 if x[0] < 0 else inside(x)
    result = minimize(fun, [-1, 0], bounds=Bounds(-5, 5), max_evals=5000, rng=0)
    assert result.noise > 0
    assert result.fun == pytest.approx(squares(result.x), abs=0.09)  # Five standard errors.


def test_a_simulator_that_fails_now_and_then_is_judged_on_its_other_calls():
    rng, simulator = np.random.default_rng(1), noisy(squares, 0.1)
    fun = lambda x: np.nan if rng.random() < 0.1 else simulator(x)
    result = minimize(fun, [0, 0], bounds=Bounds(-5, 5), max_evals=5000, rng=0)
    assert result.fun == pytest.approx(0, abs=0.1)


def test_passing_a_coordinate_through_is_not_taken_for_float32():
    fun = lambda x: x[0] + 1e3 * max(0, 0.123456789 - x[0])
    result = minimize(fun, [1.0], bounds=[(0, 2)], rng=0)
    assert result.precision == "float64"
    assert result.x[0] == pytest.approx(0.123456789, abs=1e-9)


def test_the_lowest_minima_are_minima_and_not_unfinished_descents():
    for seed in SEEDS:
        result = minimize(rosen, [1.3, 0.7, 0.8, 1.9, 1.2], rng=seed)
        values = [minimum.fun for minimum in result.minima]
        np.testing.assert_allclose(values, [0, 3.930839][: len(values)], atol=1e-5)


@pytest.mark.parametrize("bounds", [[(0, 2)] * 3, [[0, 2]] * 2, [(0, None), (1, 5)], Bounds(0, 2)])
def test_bounds_in_the_place_of_x0_are_refused(bounds):
    with pytest.raises(ValueError, match="looks like bounds; pass them as bounds="):
        minimize(squares, bounds)


@pytest.mark.parametrize("make", [jax.random.key, jax.random.PRNGKey])
def test_a_jax_key_is_a_seed(make):
    a, b, c = (minimize(squares, bounds=[(2, 3)], max_evals=1, rng=make(k)).x for k in (0, 0, 1))
    assert a == b != c


@pytest.mark.parametrize("rng", range(3))
def test_descents_that_stall_along_a_crease_do_not_agree(rng):
    bukin = lambda x: 100 * jnp.abs(x[1] - 0.01 * (x[0] - 10) ** 2) ** 0.5 + 0.01 * jnp.abs(x[0])
    result = minimize(bukin, bounds=[(-3, 3)] * 2, max_evals=15_000, rng=rng)
    assert not result.success or result.fun < 1e-4
