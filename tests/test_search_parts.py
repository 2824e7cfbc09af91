"""The numerical parts of the search, each against an independent answer."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import LbfgsInvHessProduct

from driftopt import Hopping, Status, minimize
from driftopt.objective.differences import difference_gradient, take_differences
from driftopt.objective.domain import read_domain
from driftopt.objective.space import Space
from driftopt.search.descent import quench_leg
from driftopt.search.hopping.cloud import Cloud
from driftopt.search.hopping.trend import trend_step
from driftopt.search.legs.memory import Memory
from driftopt.search.minima import Bottom, Minima


@pytest.mark.parametrize("pairs", [1, 5, 32, 45])
def test_the_memory_is_scipys_inverse_hessian_of_its_latest_pairs(pairs):
    rng, dimension = np.random.default_rng(pairs), 60
    steps = rng.standard_normal((pairs, dimension))
    changes, gradient = steps * rng.uniform(0.5, 5, dimension), rng.standard_normal(dimension)
    with jax.enable_x64(True):
        memory = Memory(*(jnp.array(part[0]) for part in Memory.blank(1, dimension)))
        for count in range(pairs):
            entry = jax.jit(Memory.entry)(memory, count, steps[count], changes[count], True)
            product = np.asarray(memory.solve(entry, gradient, 1.0))
            memory = memory.store(entry)
    slots = len(memory.steps)
    expected = LbfgsInvHessProduct(steps[-slots:], changes[-slots:]).matvec(gradient)
    np.testing.assert_allclose(product, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("dimension", [1, 4, 30])
def test_the_trend_of_a_round_bowl_leads_to_its_bottom(dimension):
    rng = np.random.default_rng(dimension)
    bottom, offsets = rng.standard_normal(dimension), rng.standard_normal((80, dimension))
    rises = np.sum((offsets - bottom) ** 2, axis=1) - bottom @ bottom
    np.testing.assert_allclose(trend_step(offsets, rises, reach=100), bottom, atol=0.01)


def test_the_trend_of_a_slope_goes_downhill_as_far_as_it_may():
    offsets = np.array([[1.0, 0], [0, 1], [-1, 0], [0, -1], [0, 0]])
    step = trend_step(offsets, offsets @ [3.0, -4.0], reach=2)
    np.testing.assert_allclose(step, [-1.2, 1.6], atol=1e-3)


def test_a_cloud_takes_the_shape_of_the_inverse_hessian():
    rng, curvatures = np.random.default_rng(0), np.geomspace(1, 1e4, 4)
    cloud = Cloud(np.ones(4), size=40)
    for _ in range(100):
        points = cloud.sample(rng)
        cloud.learn(points[(points**2 @ curvatures).argsort()])
    assert np.abs(cloud.mean).max() < 1e-6
    shape = cloud.scales[::-1] * np.sqrt(curvatures)
    assert shape.max() / shape.min() < 3


@pytest.mark.parametrize("softness", [1e-30, 1e-12, 1.0, 1e12])
def test_a_quench_reaches_the_minimum_whatever_curvature_it_was_told(softness, monkeypatch):
    ends = []

    def one_quench(_method, run):
        def chain():
            ends.append((yield quench_leg(run.objective, np.ones(3), softness=softness)))

        run.perform(chain())
        run.stop(Status.EVIDENCE)

    monkeypatch.setattr(Hopping, "search", one_quench)
    minimize(lambda x: jnp.sum((x - 2) ** 2), bounds=[(-5, 5)] * 3)
    np.testing.assert_allclose(ends[0].z, 2, atol=1e-6)


def test_a_rough_descent_far_above_a_minimum_is_not_one_of_its_positions():
    minima = Minima(np.ones(1), tol=0.0)
    for z, value, uncertainty in [(0, 0.0, 1e-12), (1, 1e-13, 1e-12), (2, 1.3, 5.0)]:
        minima.add(Bottom(np.array([z]), value, uncertainty))
    assert [z.tolist() for z in minima.entries[0].elsewhere] == [[1]]


def test_a_central_difference_within_rounding_of_a_bound_keeps_its_slope():
    space = Space(read_domain([0.5], [(0, 1)]))
    request = difference_gradient(space, np.array([1e-24]), 1.0, np.array([1e-6]), central=True)
    assert take_differences(lambda x: 1 + 3 * x[:, 0], space, {0: request})[0] == pytest.approx([3])
