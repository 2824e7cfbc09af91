"""The default method, against known optima."""

import jax.numpy as jnp
import numpy as np
import pytest
from landscapes import DEEP, SHALLOW, wells

from driftopt import Hopping, Status, minimize, problems

SEEDS = range(3)


@pytest.mark.parametrize(
    "name",
    [
        "lennard-jones:13",
        "lennard-jones:26",
        "thomson:32",
        "rastrigin:10",
        "ackley:10",
        "levy:10",
        "schwefel:10",
        "phase-retrieval:16",
        "teacher-network:4",
    ],
)
def test_defaults_reach_the_known_optimum(name):
    problem = problems.get(name)
    for seed in SEEDS:
        result = minimize(problem.fun, **problem.region, target=problem.target, rng=seed)
        assert result.status == Status.TARGET
        assert result.fun == pytest.approx(problem.optimum, abs=problem.tolerance)


@pytest.mark.parametrize("name", ["lennard-jones:13", "rastrigin:5", "styblinski-tang:6"])
def test_without_a_target_it_stops_on_evidence_at_the_known_optimum(name):
    problem = problems.get(name)
    for seed in SEEDS:
        result = minimize(problem.fun, **problem.region, rng=seed)
        assert result.status == Status.EVIDENCE
        assert result.fun == pytest.approx(problem.optimum, abs=1e-6)


@pytest.mark.parametrize("condition", [1, 1e2, 1e4])
@pytest.mark.parametrize("where", [{"x0": np.ones(10)}, {"bounds": [(-5, 5)] * 10}])
def test_a_quadratic_ends_by_itself_soon(xp, where, condition):
    rng = np.random.default_rng(0)
    rotation, centre = np.linalg.qr(rng.standard_normal((10, 10)))[0], rng.uniform(-2, 2, 10)
    matrix = np.geomspace(1, condition, 10)[:, None] ** 0.5 * rotation
    result = minimize(lambda x: xp.sum((matrix @ (x - centre)) ** 2), **where, rng=0)
    assert result.status == Status.EVIDENCE
    assert result.nfev <= (2000 if xp is jnp else 20_000)
    np.testing.assert_allclose(result.x, centre, atol=1e-6)
    assert len(result.minima) == 1


def test_keep_finds_and_polishes_the_lowest_minima(xp):
    # The value depends only on how many coordinates are in the shallow well.
    fun = wells(xp)
    expected = [float(wells(np)(np.array([SHALLOW] * k + [DEEP] * (4 - k)))) for k in range(4)]
    result = minimize(fun, bounds=[(-2, 2)] * 4, method=Hopping(keep=4), rng=0)
    np.testing.assert_allclose([m.fun for m in result.minima[:4]], expected, atol=1e-9)
    assert all(minimum.converged for minimum in result.minima[:4])


def test_keep_finds_all_four_isomers_of_seven_atoms():
    problem = problems.get("lennard-jones:7")
    result = minimize(problem.fun, **problem.region, method=Hopping(keep=4), rng=0)
    isomers = [-16.505384, -15.935043, -15.593211, -15.533060]  # Hoare and Pal.
    np.testing.assert_allclose([m.fun for m in result.minima[:4]], isomers, atol=1e-5)


def test_ripples_on_plateaus_are_solved_without_a_gradient():
    rng = np.random.default_rng(0)
    rotation, centre = np.linalg.qr(rng.standard_normal((5, 5)))[0], rng.uniform(-3, 3, 5)
    steps = lambda x: float(np.sum(np.round(10 * rotation @ (x - centre)) ** 2))
    for seed in SEEDS:
        assert minimize(steps, bounds=[(-5, 5)] * 5, target=0, rng=seed).success


def test_an_ill_conditioned_valley_is_polished_to_full_precision(xp):
    rosenbrock = lambda x: xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
    result = minimize(rosenbrock, np.full(6, -1.2), rng=0)
    assert result.success
    np.testing.assert_allclose(result.x, 1, atol=1e-6 if xp is jnp else 1e-4)


@pytest.mark.parametrize("keep", [0, -1, 1.5, "3"])
def test_keep_must_be_a_count(keep):
    with pytest.raises((TypeError, ValueError), match="keep"):
        Hopping(keep=keep)
