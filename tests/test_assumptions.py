"""`check_assumptions`, on functions whose constants are known."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.linalg import norm

import driftopt
from driftopt import check_assumptions, theory


def bowl(w):
    return jnp.sum(w**2) / 2


def rotated(eigenvalues):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(len(eigenvalues),) * 2))[0]
    return axes * eigenvalues @ axes.T


def statuses(found):
    """A letter for each assumption: supported, refuted or not checked."""
    return "".join(finding.status[0] for finding in found)


def gradient(fun, w):
    with jax.enable_x64(True):
        return np.asarray(jax.grad(fun)(w))


# Assumptions 2 and 3


@pytest.mark.parametrize("dimension", [2, 50])
def test_a_quadratic_has_its_extreme_eigenvalues(dimension):
    hessian = rotated(np.linspace(0.5, 4, dimension))
    found = check_assumptions(lambda w: jnp.dot(w, hessian @ w) / 2, np.ones(dimension))
    assert statuses(found) == "nssnn"
    assert found.holder.estimates == pytest.approx({"L": 4, "s": 1}, rel=0.02)
    assert found.dissipativity.estimates == pytest.approx(
        {"m": 0.5 / 2, "b": 0, "gamma": 2}, abs=1e-4
    )


@pytest.mark.parametrize(
    ("fun", "dimension", "L", "s", "gamma"),
    [
        (lambda w: jnp.abs(w).sum(), 1, 2, 0, None),
        (lambda w: jnp.abs(w).sum(), 50, 2 * 50**0.5, 0, None),
        (lambda w: jnp.log(jnp.cosh(w)).sum(), 1, 2, 0, None),  # It overflows far out.
        (lambda w: jnp.sum(w**2) ** 0.75 / 1.5, 5, 2**0.5, 0.5, 1.5),
    ],
)
def test_exponents_below_one(fun, dimension, L, s, gamma):
    found = check_assumptions(fun, np.ones(dimension))
    assert not found.refuted
    assert found.holder.estimates == pytest.approx({"L": L, "s": s}, rel=0.02)
    assert found.dissipativity.estimates.get("gamma") == gamma


@pytest.mark.parametrize("constant", [0, 1e6])
def test_ripples_and_a_constant(xp, constant):
    rastrigin = lambda w: xp.sum(w**2 - 10 * xp.cos(2 * math.pi * w)) + constant
    found = check_assumptions(rastrigin, bounds=[(-5, 5)])
    assert found.holder.estimates == pytest.approx({"L": 2 + 40 * math.pi**2, "s": 1}, rel=0.01)
    m, b, gamma = found.dissipativity.estimates.values()
    w = np.linspace(0, 200, 200_001)
    assert (gamma, m) == (2, pytest.approx(0.95, abs=0.05))
    assert b == pytest.approx(
        np.max((m - 2) * w**2 - 20 * math.pi * w * np.sin(2 * math.pi * w)), rel=0.02
    )


def test_a_constant_changes_nothing_at_all():
    first, second = (
        check_assumptions(lambda w, c: bowl(w) + c, 2.0, args=c, rng=1) for c in (0, 1e9)
    )
    assert first.constants == second.constants


def test_a_far_minimum_changes_only_b():
    m, b, gamma = check_assumptions(lambda w: bowl(w - 300), 0.0).dissipativity.estimates.values()
    assert gamma == 2
    assert 0.25 < m <= 0.5
    assert b == pytest.approx(300**2 / (4 * (1 - m)), rel=1e-3)


@pytest.mark.parametrize("dimension", [1, 50])
@pytest.mark.parametrize(
    ("fun", "cause"),
    [
        (lambda w: jnp.sum((w**2 - 1) ** 2), "rising"),
        (lambda w: bowl(w) + jnp.sin(w[0] ** 2) / 8, "L is"),
        (lambda w: bowl(w) + 0.01 * jnp.abs(w[0] - 0.3), "jump"),
        (lambda w: bowl(w - 0.3) + jnp.linalg.norm(w - 0.3), "jump"),
    ],
    ids=["quartic", "chirp", "crease", "cone"],
)
def test_assumption_2_is_refuted_by_a_pair_of_points(fun, cause, dimension):
    found = check_assumptions(fun, np.ones(dimension))
    assert statuses(found) == "nrsnn"
    assert cause in found.holder.reason
    u, v = found.holder.point, found.holder.partner
    ratio = norm(gradient(fun, u) - gradient(fun, v)) / norm(u - v)
    assert ratio == pytest.approx(found.holder.estimates["L"], rel=0.01)
    assert ratio > 1e6
    with pytest.raises(ValueError, match=r"do not apply.*Assumption 2"):
        _ = found.constants


def test_differences_find_a_kink():
    found = check_assumptions(lambda w: w**2 + abs(w - 0.3), 1.0).holder
    assert found.refuted
    assert found.point == pytest.approx(0.3, abs=1e-3)


def test_a_pole_is_no_lipschitz_function():
    assert check_assumptions(driftopt.problems.lennard_jones(4).fun, np.arange(12.0)).holder.refuted


@pytest.mark.parametrize("root", [jnp.sqrt, math.sqrt])
def test_a_function_that_is_not_defined_everywhere(root):
    found = check_assumptions(lambda w: w[0] - root(w[0]), bounds=[(0.1, 5)])
    assert statuses(found) == "nrnnn"
    assert found.holder.point[0] < 0


def test_one_flat_direction_among_fifty_refutes_assumption_3():
    hessian = rotated(np.linspace(0, 4, 50))
    found = check_assumptions(lambda w: jnp.dot(w, hessian @ w) / 2, np.ones(50))
    assert statuses(found) == "nsrnn"
    w = found.dissipativity.point
    assert w @ hessian @ w < 1e-9 * (w @ w)


def test_too_weak_a_pull_refutes_assumption_3():
    found = check_assumptions(lambda w: bowl(w[1:]) + jnp.sqrt(1 + w[0] ** 2), np.ones(10))
    assert statuses(found) == "nsrnn"
    assert found.dissipativity.estimates["gamma"] == pytest.approx(1, abs=0.05)


def test_pytrees_and_single_precision():
    x0 = {"a": np.ones((2, 2), np.float32), "b": np.float32(1)}
    found = check_assumptions(lambda w: 3 * bowl(w["a"].astype("float32")) + w["b"] ** 2, x0)
    assert found.holder.estimates == pytest.approx({"L": 3, "s": 1}, rel=0.01)
    assert found.holder.point["a"].shape == (2, 2)


# Assumptions 4 and 5


def uniform(key, w):
    return jax.random.uniform(key, w.shape, minval=-1, maxval=1)


def test_gaussian_noise_has_moments_but_no_bound():
    found = check_assumptions(bowl, np.ones(9), grad_noise=0.5)
    assert statuses(found) == "nsssr"
    assert found.noise.estimates["sigma"] == pytest.approx(0.5 * 3, rel=0.02)


def test_a_lipschitz_function_allows_gaussian_noise():
    found = check_assumptions(jnp.abs, 1.0, grad_noise=0.5)
    assert statuses(found) == "nsnsn"
    assert found.constants.sigma == pytest.approx(0.5, rel=0.05)


def test_bounded_noise():
    constants = check_assumptions(bowl, 1.0, grad_noise=uniform).constants
    assert (constants.sigma, constants.G0, constants.L) == pytest.approx((3**-0.5, 1, 1), rel=0.03)
    assert constants.b == pytest.approx(1 / (4 * (1 - constants.m)), rel=0.03)


def test_biased_noise_is_refuted():
    found = check_assumptions(jnp.abs, 1.0, grad_noise=lambda key, w: uniform(key, w) + 0.2).noise
    assert found.refuted
    assert "biased" in found.reason


def test_minibatches_of_a_mean():
    rows = np.random.default_rng(0).normal(size=(500, 3))
    loss = lambda w, batch: jnp.mean(jnp.sum((w - batch) ** 2, axis=1)) / 2
    found = check_assumptions(loss, np.ones(3), data=rows, batch_size=10)
    assert statuses(found) == "nssss"
    assert found.constants.sigma == pytest.approx((rows.var(axis=0).sum() / 10) ** 0.5, rel=0.06)
    assert pytest.approx((norm(rows, axis=1).max(), 1), rel=0.01) == (
        found.constants.G0,
        found.constants.L,
    )


def test_least_squares_breaks_both_assumptions_on_noise():
    x, y = np.split(np.random.default_rng(0).normal(size=(200, 3)), [2], axis=1)
    loss = lambda w, batch: jnp.mean((batch[0] @ w - batch[1][:, 0]) ** 2)
    assert statuses(check_assumptions(loss, np.ones(2), data=(x, y), batch_size=8)) == "nssrr"


def test_a_source_of_batches_and_a_plain_gradient():
    batches = [(np.array([[value]]),) for value in (-2.0, 2.0)]
    loss = lambda w, batch: (np.mean((w - batch[0]) ** 2) / 2, w - batch[0].mean(axis=0))
    found = check_assumptions(loss, np.ones(1), jac=True, data=batches)
    assert (found.constants.sigma, found.constants.G0) == pytest.approx((2, 2), rel=0.01)


# Assumption 1


@pytest.mark.parametrize(
    ("phi", "dimension", "A", "p"),
    [
        (lambda w: 2 + jnp.sin(2 * w[0]), 20, 8, 0),
        (lambda w: jnp.sum(w**2), 2, 2, 0.5),
        (lambda w: jnp.exp(2 * w[0]), 1, 8, 1),
    ],
)
def test_self_bounding_potentials(phi, dimension, A, p):
    found = check_assumptions(bowl, np.ones(dimension), phi=phi)
    assert found.self_bounding.estimates == pytest.approx({"A": A, "p": p}, rel=0.01)
    budget = theory.budget(found, dimension=1, beta=9, poincare=1, mass=0.5, phi0=2, start_norm=1)
    assert budget.caveats == ("the constants are estimates",)


@pytest.mark.parametrize(
    ("phi", "cause"),
    [
        (lambda w: jnp.exp(w**2 / 4), "rising"),
        (lambda w: jnp.maximum(w**2, 1), "jumps"),
        (lambda w: 1 + jnp.maximum(w - 1, 0) ** 2, "jumps"),
        (lambda w: w**2 - 1, "0 or more"),
    ],
)
def test_assumption_1_is_refuted(phi, cause):
    found = check_assumptions(bowl, 2.0, phi=phi).self_bounding
    assert found.refuted
    assert cause in found.reason


def test_a_solved_potential_is_checked_outside_its_target():
    phi = driftopt.lyapunov_potential(bowl, beta=10, target=0.1, rate=2, x0=2.0)
    found = check_assumptions(bowl, 2.0, phi=phi).self_bounding
    assert found.status == "supported"
    # It is 10 w**2 - 1, and its grid reaches the start at least.
    (A, p), w = found.estimates.values(), np.linspace(0.2**0.5, 2, 1000)
    assert np.max(20 * np.maximum(w, 1) / (10 * w**2) ** p) < 1.01 * A
    first = jax.grad(phi)
    with jax.enable_x64(True):
        sizes = [abs(f(found.point)) for f in (first, jax.grad(first), jax.grad(jax.grad(first)))]
        assert float(max(sizes)) / (1 + phi(found.point)) ** p == pytest.approx(A, rel=1e-6)
    assert "not checked" in found.reason


# Wording and bad input


def test_the_report_claims_no_proof():
    report = str(check_assumptions(bowl, 1.0))
    assert "supported, with L = 1, s = 1" in report
    assert report.endswith("Sampling can refute an assumption, and cannot prove one.")


@pytest.mark.parametrize(
    ("options", "error", "complaint"),
    [
        ({}, ValueError, "give x0, bounds, or both"),
        ({"bounds": [(0, 1), (2, 2)]}, ValueError, "fix a coordinate"),
        ({"x0": 1.0, "batch_size": 4}, ValueError, "there is no data"),
        ({"x0": 1.0, "grad_noise": -1}, ValueError, "standard deviation"),
        ({"x0": 1.0, "phi": math.cosh}, TypeError, "JAX can differentiate"),
    ],
)
def test_bad_input(options, error, complaint):
    with pytest.raises(error, match=complaint):
        check_assumptions(bowl, **options)


@pytest.mark.parametrize("x0", [1e-6, 1e-17])
def test_a_start_that_is_nearly_zero_does_not_shrink_the_search(x0):
    start = np.full(2, x0)
    assert check_assumptions(lambda w: bowl(w) + jnp.sum(w**4), start, rng=0).holder.refuted
    ripples = check_assumptions(lambda w: bowl(w) + jnp.cos(3 * w).sum(), start, rng=0)
    assert 9.9 < ripples.constants.L <= 10
