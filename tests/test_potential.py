"""`lyapunov_potential` against closed forms and values from high-precision shooting."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from driftopt import lyapunov_potential, theory

UPPER_WELL = 0.9601495555191055


def bowl(w):
    return jnp.sum(w**2) / 2


def tilted(w):
    return jnp.sum((w**2 - 1) ** 2 + 0.3 * w) + 0.30542848374391596


@functools.cache
def on_line(fun, beta, target, rate=None):
    return lyapunov_potential(fun, beta=beta, target=target, rate=rate, x0=0.0)


def assert_close(value, error, truth, rtol):
    assert value == pytest.approx(truth, rel=rtol)
    assert np.all(abs(value - truth) <= error)


@pytest.mark.parametrize(
    ("fun", "beta", "target", "start", "mean", "critical"),
    [
        (bowl, 10, 0.1, 2.0, 1.34444998527109, 2.53719553080394),
        (bowl, 1, 0.5, 3.0, 0.880444819972425, 2.0),
        (jnp.abs, 5, 0.2, 2.0, 1.8, 1.25),
        (tilted, 4, 0.1, UPPER_WELL, 24.5287398891738, 0.0422922299431605),
        (tilted, 10, 0.1, UPPER_WELL, 1639.62656952423, 0.000610371728301281),
        (tilted, 30, 0.1, UPPER_WELL, 2671843776.68552, 3.74273379812267e-10),
    ],
)
def test_mean_hitting_time_and_critical_rate(fun, beta, target, start, mean, critical):
    phi = on_line(fun, beta, target)
    assert phi.kind == "solved"
    assert_close(phi.mean_hitting_time(start), phi.mean_hitting_time_error(start), mean, 1e-6)
    assert_close(phi.critical_rate, phi.critical_rate_error, critical, 1e-6)


@pytest.mark.parametrize(
    ("fun", "beta", "target", "mass", "rate"),
    [
        (bowl, 10, 0.1, 0.842700792949715, 0.0105337599118714),
        (bowl, 1, 0.5, 0.682689492137086, 0.0853361865171357),
        (tilted, 4, 0.1, 0.546190955134437, 0.00641067930444),
        (tilted, 10, 0.1, 0.833317545123604, 0.000127518578754),
        (tilted, 30, 0.1, 0.985178056876074, 9.21814818656e-11),
    ],
)
def test_mass_and_default_rate(fun, beta, target, mass, rate):
    phi = on_line(fun, beta, target)
    assert_close(phi.mass, phi.mass_error, mass, 1e-6)
    assert phi.rate == pytest.approx(rate, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("fun", "beta", "target", "start", "rate", "truth"),
    [
        (bowl, 10, 0.1, 2.0, 0.0105338, 1.01427641261179),
        (bowl, 10, 0.1, 2.0, 0.5, 2.02515967715244),
        (bowl, 10, 0.1, 2.0, 2.0, 39.0),
        (bowl, 1, 0.5, 3.0, 0.0853362, 1.07921088011185),
        (bowl, 1, 0.5, 3.0, 0.5, 1.62205729749565),
        (bowl, 1, 0.5, 3.0, 1.6, 9.8696641867902),
        (jnp.abs, 5, 0.2, 2.0, 0.1, 1.2017173143186),
        (jnp.abs, 5, 0.2, 2.0, 1.0, 12.0316276519714),
        (tilted, 4, 0.1, UPPER_WELL, 0.006411, 1.18537298299971),
        (tilted, 4, 0.1, UPPER_WELL, 0.034, 5.25621043337442),
        (tilted, 10, 0.1, UPPER_WELL, 0.0001275, 1.26425170205184),
        (tilted, 10, 0.1, UPPER_WELL, 0.00049, 5.07390650196706),
        (tilted, 30, 0.1, UPPER_WELL, 9.218e-11, 1.32677122773835),
        (tilted, 30, 0.1, UPPER_WELL, 3e-10, 5.03913220251206),
    ],
)
def test_potential(fun, beta, target, start, rate, truth):
    phi = on_line(fun, beta, target, rate)
    assert_close(phi(start), phi.error(start), truth, 1e-6)


@pytest.mark.parametrize(("size", "rtol", "max_nodes"), [(2, 1e-3, 120_000), (3, 0.03, 50_000)])
def test_a_moved_bowl(size, rtol, max_nodes):
    truth, rng = theory.Quadratic(beta=10, eps=0.1, dimension=size), np.random.default_rng(0)
    centre, rate = 5 * rng.normal(size=size), truth.critical_rate / 3
    fun = lambda w: bowl(w - centre) - 7
    phi = lyapunov_potential(fun, beta=10, target=-6.9, rate=rate, x0=centre, max_nodes=max_nodes)
    assert_close(phi.critical_rate, phi.critical_rate_error, truth.critical_rate, rtol)
    assert_close(phi.mass, phi.mass_error, truth.mass, rtol)
    radii, directions = np.linspace(0.46, 1, 20), rng.normal(size=(20, size))
    points = centre + directions * (radii / np.linalg.norm(directions, axis=1))[:, None]
    assert_close(phi(points), phi.error(points), truth.potential(radii, rate=rate), rtol)


def test_an_oblique_bowl_has_its_mass_and_solves_its_equation():
    hessian = np.array([[3.0, 2.5], [2.5, 4.0]])
    fun = lambda w: jnp.sum(w @ hessian @ w) / 2
    phi = lyapunov_potential(fun, beta=10, target=0.1, x0=np.zeros(2), max_nodes=30_000)
    assert_close(phi.mass, phi.mass_error, 0.632120558828558, 1e-3)
    points = np.array([[0.5, 0.1], [-0.9, 0.5], [0.1, -0.6]])
    drift = np.vecdot(points @ hessian, phi.gradient(points))
    laplacian = np.trace(phi.hessian(points), axis1=1, axis2=2)
    assert drift - laplacian / 10 == pytest.approx(phi.rate * phi(points), rel=0.02)


def test_a_plane_behind_a_barrier_has_the_time_of_its_line():
    """A stiff second axis, and a wide target, leave only the crossing."""
    fun = lambda w: tilted(w[0]) + 4 * bowl(w[1])
    phi = lyapunov_potential(fun, beta=30, target=0.4, x0=np.zeros(2), max_nodes=50_000)
    assert phi.mean_hitting_time([UPPER_WELL, 0]) == pytest.approx(2671843776.68552, rel=1e-3)


def test_a_barrier_of_a_hundred_digits_spoils_nothing_near_the_target():
    phi = on_line(tilted, 330, 0.1)
    for start in (-1.3, -0.8, 0.0, UPPER_WELL):
        edge = -1.17646588303256 if start < -1 else -0.873098281234947
        sign = np.sign(start - edge)
        truth = quadrature(
            lambda x, sign=sign: (x**2 - 1) ** 2 + 0.3 * sign * x, 330, sign * edge, sign * start
        )
        assert phi.mean_hitting_time(start) == pytest.approx(truth, rel=1e-5)
    assert phi.critical_rate < 1e-100


def quadrature(fun, beta, edge, start):
    """The double integral for the mean time, from `start` down to `edge`."""
    x = np.r_[np.linspace(edge, start, 400_001), np.linspace(start, 2, 400_001)[1:]]
    energy = beta * fun(x)
    cells = np.logaddexp(-energy[1:], -energy[:-1]) + np.log(np.diff(x) / 2)
    beyond = np.logaddexp.accumulate(cells[::-1])[::-1]
    return beta * np.trapezoid(np.exp(energy[:-1] + beyond)[:400_001], x[:400_001])


def test_derivatives():
    # It is exactly 10 * w**2 - 1.
    phi = lyapunov_potential(bowl, beta=10, target=0.1, rate=2.0, x0=0.0, rtol=1e-8)
    assert phi.gradient(-1.5) == pytest.approx(-30, rel=1e-6)
    assert phi.hessian(0.45) == pytest.approx(20, rel=1e-4)
    with jax.enable_x64(True):
        slope, bend = jax.grad(phi), jax.grad(jax.grad(phi))
        orders = jax.jit(jax.vmap(lambda w: (phi(w), slope(w), bend(w), jax.grad(bend)(w))))
        found = np.array(orders(jnp.array([1.5, 0.1, 1e6]))).T
    np.testing.assert_allclose(found[:2], [[21.5, 30, 20, 0], [1, 0, 0, 0]], atol=1e-3)
    assert np.isnan(found[2]).all()  # Beyond the grid.


def test_the_third_derivative_has_no_spikes_where_the_spacing_changes():
    phi = lyapunov_potential(bowl, beta=10, target=0.1, rate=2.0, x0=2.0)
    with jax.enable_x64(True):
        third = jax.vmap(jax.grad(jax.grad(jax.grad(phi))))(np.linspace(1, 2.4, 2001))
    assert np.abs(third).max() < 5e-3  # The truth is 0, and the second derivative is 20.


def test_a_far_point_widens_the_grid():
    phi = lyapunov_potential(bowl, beta=10, target=0.1, rate=2.0, x0=0.0)
    assert_close(phi(12.0), phi.error(12.0), 1439, 1e-5)


def test_the_target_and_batches(xp):
    fun = lambda p: xp.sum(p["w"] ** 2) / 2
    phi = lyapunov_potential(fun, beta=10, target=0.1, rate=2.0, x0={"w": np.ones(1)})
    points = {"w": np.array([[0.3], [-1.0]])}
    assert phi(points) == pytest.approx([1, 9])
    assert phi.gradient(points)["w"].ravel() == pytest.approx([0, -20])
    assert phi.mean_hitting_time({"w": [0.0]}) == 0


def test_a_bound_reflects():
    phi = lyapunov_potential(jnp.sum, beta=2, target=0.25, bounds=[(0, 1)])
    starts = np.array([0.5, 1.0])
    truth = starts - 0.25 - (np.exp(2 * (starts - 1)) - np.exp(-1.5)) / 2
    assert_close(phi.mean_hitting_time(starts), phi.mean_hitting_time_error(starts), truth, 1e-6)
    with pytest.raises(ValueError, match="within the bounds"):
        phi(1.5)


def test_simulation_in_ten_dimensions():
    start = 3 * np.eye(10)[0]
    phi = lyapunov_potential(bowl, beta=20, target=0.5, rate=0.5, x0=start)
    assert phi.kind == "estimated"
    # These errors are intervals of 95% and more, so twice them is beyond chance.
    assert_close(phi(start), 2 * phi.error(start), 1.9470016041538, 0.05)
    mean, error = phi.mean_hitting_time(start), phi.mean_hitting_time_error(start)
    assert_close(mean, 2 * error, 1.31031416338233, 0.05)
    assert_close(phi.mass, 2 * phi.mass_error, 0.970747311923039, 0.05)
    assert abs(phi.critical_rate - 4.90414578947659) < 2 * phi.critical_rate_error
    assert phi(0 * start) == 1


def test_a_simulation_shortens_its_steps_for_cold_chains_and_near_the_target():
    truth, axis = theory.Quadratic(beta=400, eps=0.5, dimension=4), np.eye(4)[0]
    phi = lyapunov_potential(bowl, beta=400, target=0.5, x0=6 * axis, rng=0)
    for radius in (6, 1.001):
        mean, error = (
            f(radius * axis) for f in (phi.mean_hitting_time, phi.mean_hitting_time_error)
        )
        assert abs(mean - truth.mean_hitting_time(radius)) < 2 * error < mean
    assert abs(phi.critical_rate - truth.critical_rate) < phi.critical_rate_error


SIMULATED = {"x0": np.ones(4), "target": 0.3}


@pytest.mark.parametrize(
    ("fun", "keywords", "message"),
    [
        (bowl, {"rate": 3}, "above the critical rate, 2.537"),
        (bowl, {"beta": 1, "target": 0.5, "rate": 2}, "too near the critical rate"),
        (jnp.abs, {"rate": 2.6}, "above the critical rate, 2.5"),
        (bowl, {"rate": 3, "x0": np.zeros(2), "rtol": 0.1}, "above the critical rate"),
        (bowl, {"rate": 0}, "rate is 0"),
        (bowl, {"target": -1}, "target set is empty"),
        (bowl, {"target": 0}, "target set is empty"),
        (bowl, {"target": 9, "bounds": [(-1, 1)]}, "holds every point"),
        (jnp.sin, {}, "cannot be normalized|constant is infinite"),
        (tilted, {"beta": 1500}, "beyond the range of a float"),
        (bowl, SIMULATED | {"target": -1}, "target set is empty"),
        (bowl, SIMULATED | {"rate": 30}, "critical rate is about"),
        (bowl, SIMULATED | {"max_steps": 5}, "Raise max_steps"),
    ],
)
def test_bad_input(fun, keywords, message):
    with pytest.raises(ValueError, match=message):
        lyapunov_potential(fun, **{"beta": 10, "target": 0.1, "x0": 0.0} | keywords)
