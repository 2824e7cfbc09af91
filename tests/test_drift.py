"""`check_drift` on potentials whose best rate is known."""

import jax.numpy as jnp
import numpy as np
import pytest

from driftopt import check_drift, lyapunov_potential

SETTING = {"beta": 10, "target": 0.1}


def bowl(w):
    return jnp.sum(w**2) / 2


def tilted(w):
    return jnp.sum((w**2 - 1) ** 2 + 0.3 * w) + 0.30542848374391596


def test_the_best_rate_is_found_at_the_edge_of_the_target(xp):
    fun, phi = lambda w: xp.sum(w**2) / 2, lambda w: 1 + xp.sum(w**2)
    low, high = (check_drift(fun, phi, **SETTING, rate=rate, x0=1.0) for rate in (0.16, 0.17))
    assert (low.refuted, high.refuted) == (False, True)
    assert low.best_rate == pytest.approx(1 / 6, rel=1e-3)
    assert "no proof" in str(low)
    assert not len(low.violations)
    squares = high.violations**2
    assert ((squares > 0.2) & ((2 * squares - 0.2) / (1 + squares) < 0.17)).all()


def test_thirty_dimensions():
    phi = lambda w: 1 + 2 * bowl(w)
    drift = check_drift(bowl, phi, beta=100, target=0.5, rate=0.71, x0=np.ones(30))
    assert drift.refuted
    assert drift.best_rate == pytest.approx((2 - 0.6) / 2, rel=1e-3)


def test_an_exact_potential_stands_at_its_own_rate(xp):
    phi = lambda w: xp.exp(2 * (xp.abs(w) - 0.1))
    fun = lambda w: xp.abs(w)
    drift = check_drift(fun, phi, **SETTING, rate=1.6, x0=1.0)
    assert not drift.refuted
    assert drift.best_rate == pytest.approx(1.6, rel=1e-3)


def test_a_second_well_refutes_the_objective_itself():
    drift = check_drift(tilted, lambda w: 1 + tilted(w), **SETTING, rate=1e-3, x0=-np.ones(1))
    assert drift.refuted
    assert drift.best_rate < 0
    assert drift.point == pytest.approx(0.96, abs=0.1)
    assert "no rate" in str(drift)


def test_a_failure_far_away_is_found():
    drift = check_drift(jnp.abs, lambda w: 1 + w**2, beta=10, target=1, rate=1e-4, x0=1.0)
    assert drift.refuted
    assert (abs(drift.violations) > 1e4).all()


def test_a_potential_below_one_is_refuted():
    drift = check_drift(bowl, lambda w: bowl(w), **SETTING, rate=0.01, x0=1.0)
    assert drift.refuted
    assert drift.least_value == pytest.approx(0.1, rel=1e-3)
    assert "below 1" in str(drift)


def test_pytrees():
    fun = lambda p, k: k * (bowl(p["a"]) + bowl(p["b"]))
    x0 = {"a": np.ones(2), "b": 1.0}
    drift = check_drift(fun, lambda p: 1 + fun(p, 2), beta=10, target=1, rate=9, x0=x0, args=(1,))
    assert drift.best_rate == pytest.approx((4 - 0.6) / 3, rel=1e-3)
    assert drift.violations["a"].shape == (len(drift.violations["b"]), 2)


@pytest.mark.parametrize(
    ("fun", "beta", "x0"),
    [(bowl, 10, 0.0), (tilted, 4, 0.0), (tilted, 30, 0.0), (bowl, 10, np.zeros(2))],
)
def test_our_own_potential_stands_at_its_rate(fun, beta, x0):
    phi = lyapunov_potential(fun, beta=beta, target=0.1, x0=x0, max_nodes=30_000)
    own = check_drift(fun, phi, beta=beta, target=0.1, rate=phi.rate, samples=500)
    assert not own.refuted
    assert own.best_rate == pytest.approx(phi.rate, rel=0.05, abs=0)


def test_our_own_potential_fails_for_another_temperature():
    phi = lyapunov_potential(tilted, beta=4, target=0.1, x0=0.0)
    assert check_drift(tilted, phi, beta=5, target=0.1, rate=phi.rate / 2).refuted


def test_an_empty_target_is_reported():
    drift = check_drift(bowl, lambda w: 1 + bowl(w), beta=1, target=-1, rate=0.1, x0=1.0)
    assert drift.refuted
    assert "may be empty" in str(drift)


@pytest.mark.parametrize(
    ("phi", "keywords", "error", "message"),
    [
        (3.0, {}, TypeError, "phi is 3.0"),
        (bowl, {"rate": -1}, ValueError, "rate is -1"),
        (bowl, {"x0": None}, ValueError, "give x0"),
        (bowl, {"target": 9, "bounds": [(-2, 2)]}, ValueError, "No point was found outside"),
        (lambda w: w * jnp.nan, {}, ValueError, "finite derivatives"),
    ],
)
def test_bad_input(phi, keywords, error, message):
    with pytest.raises(error, match=message):
        check_drift(bowl, phi, **SETTING | {"rate": 1, "x0": 1.0} | keywords)


@pytest.mark.parametrize(("x0", "target"), [(1e-17, 0.5), (1e-3, 0.5), (0.0, 5000)])
def test_the_search_leaves_a_target_that_holds_all_that_is_near(x0, target):
    fun, phi = lambda w: jnp.sum(w**2) / 2, lambda w: jnp.sum(w**2)
    drift = check_drift(fun, phi, beta=10, rate=1, target=target, x0=np.full(4, x0), rng=0)
    assert drift.best_rate == pytest.approx(2 - 0.4 / target, rel=1e-2)
