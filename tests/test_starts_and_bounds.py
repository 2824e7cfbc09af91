"""`x0`, `bounds`, `starts` and `scale`, in the forms that users write them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from landscapes import BOX, CENTRE, DEEP, SHALLOW, bowl, watched, wells
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds

from driftopt import Status, minimize


@pytest.mark.parametrize(
    "x0",
    [[1, 2], (1, 2.0), np.array([1, 2]), np.float32([1, 2]), jnp.array([1.0, 2.0])],
    ids=["list", "tuple", "integers", "float32", "jax"],
)
def test_any_vector_is_searched_as_floats(xp, x0):
    result = minimize(bowl(xp), x0, target=1e-20)
    assert type(result.x) is np.ndarray
    assert result.x.dtype == np.float64
    assert_allclose(result.x, CENTRE, atol=1e-10)


@pytest.mark.parametrize("shape", [(), (2, 1)], ids=["scalar", "matrix"])
def test_x_keeps_the_shape_of_x0(xp, shape):
    def fun(x):
        assert x.shape == shape
        return bowl(xp)(x, 0.3)

    result = minimize(fun, np.ones(shape, int).tolist(), target=1e-12)
    assert_allclose(result.x, np.full(shape, 0.3), atol=1e-6, strict=True)


def test_the_callers_array_is_left_alone(xp):
    writable, frozen = np.ones(2), np.ones(2)
    frozen.flags.writeable = False
    for x0 in (writable, frozen):
        for target in (1e-12, 100.0):
            result = minimize(bowl(xp), x0, target=target)
            assert result.success
            result.x[:] = 7
            assert_array_equal(x0, 1)


def test_a_dict_comes_back_as_a_dict_and_takes_bounds_like_itself(xp):
    def fun(p):
        assert p["name"] == "fit"
        return xp.sum((p["slope"] - 3) ** 2) + (p["offset"] + 0.5) ** 2

    x0 = {"slope": np.zeros((1, 1)), "offset": 1, "name": "fit", "unused": None}
    free = minimize(fun, x0, target=1e-12)
    assert free.x.keys() == x0.keys()
    assert (free.x["name"], free.x["unused"]) == ("fit", None)
    assert_allclose(free.x["slope"], [[3.0]], atol=1e-6, strict=True)

    bounds = Bounds(x0 | {"slope": None, "offset": 0}, x0 | {"slope": 2, "offset": None})
    held = minimize(fun, x0, bounds=bounds)
    assert (held.x["slope"].item(), held.x["offset"]) == (2, 0)


def test_an_equinox_model_is_fitted_and_comes_back_as_a_model():
    import equinox as eqx

    model = eqx.nn.MLP(1, 1, width_size=1, depth=0, activation=jnp.tanh, key=jax.random.key(0))
    t = np.linspace(-1, 1, 5)[:, None]
    result = minimize(lambda m: jnp.sum((jax.vmap(m)(t) - (2 * t - 1)) ** 2), model, target=1e-12)
    assert result.path == "compiled"
    assert result.x.activation is jnp.tanh
    assert_allclose(result.x(jnp.array([3.0])), [5.0], atol=1e-5)


def test_flax_parameters_of_a_convolution_are_fitted():
    from flax import linen

    layer, signal = linen.Conv(1, (1,)), jnp.arange(4.0)[:, None]
    x0 = {"params": {"kernel": jnp.ones((1, 1, 1)), "bias": jnp.zeros(1)}}
    wanted = 2 * signal - 1
    result = minimize(lambda p: jnp.sum((layer.apply(p, signal) - wanted) ** 2), x0, target=1e-9)
    assert result.path == "compiled"
    assert_allclose(jax.tree.leaves(jax.tree.map(np.ravel, result.x)), [[-1], [2]], atol=1e-4)


@pytest.mark.parametrize(
    ("x0", "bounds", "lower", "upper"),
    [
        (None, BOX, -2, 2),
        ([1, 1], None, -np.inf, np.inf),
        ([1, 1], [(0, None)] * 2, 0, np.inf),
        (None, [(0, None)] * 2, 0, np.inf),
        ([1, 1], (0, None), 0, np.inf),
        ([-3, -3], [(-np.inf, 3), (-np.inf, -1)], -np.inf, [3, -1]),
        ([1, 1], Bounds(0, 1), 0, 1),
        (None, Bounds([0.5, -1], [1, 0]), [0.5, -1], [1, 0]),
        (None, np.array([[0.5, 1], [0, 2]]), [0.5, 0], [1, 2]),
    ],
    ids=[
        "box",
        "x0",
        "open",
        "open-alone",
        "one-pair",
        "infinite",
        "scalar-Bounds",
        "Bounds",
        "corner",
    ],
)
def test_every_form_of_bounds_gives_the_nearest_point_within_them(xp, x0, bounds, lower, upper):
    fun, points = watched(bowl(xp))
    result = minimize(fun, x0, bounds=bounds)
    nearest = np.clip(CENTRE, lower, upper)
    assert result.status == Status.EVIDENCE
    assert_allclose(result.x, nearest, atol=1e-7)
    on_a_face = nearest != CENTRE
    assert_array_equal(result.x[on_a_face], nearest[on_a_face])
    assert_array_equal(np.clip(points, lower, upper), points)


@st.composite
def axes(draw):
    """The bounds of one coordinate, and a start within them."""
    lower = draw(st.sampled_from([0.0, 1e-9, 0.1]) | st.floats(-1e6, 1e6, allow_subnormal=False))
    upper = lower + max(abs(lower), 1e-3) * 10.0 ** draw(st.integers(-15, 8))
    start = draw(st.sampled_from([lower, upper, (lower + upper) / 2]))
    return *draw(st.sampled_from([(lower, upper), (lower, np.inf), (-np.inf, upper)])), start


@pytest.mark.parametrize("xp", [jnp, np], ids=["jax", "numpy"])
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(axes(), axes(), st.floats(-1e7, 1e7), st.booleans(), st.integers(0, 99))
def test_no_point_outside_the_bounds_is_ever_evaluated(xp, first, second, centre, begin, seed):
    lower, upper, x0 = np.transpose([first, second])
    fun, points = watched(bowl(xp))
    minimize(
        fun,
        x0 if begin else None,
        bounds=Bounds(lower, upper),
        args=np.array([centre, -centre]),
        max_evals=150,
        rng=seed,
    )
    assert len(points) > 100
    assert np.isfinite(points).all()
    assert_array_equal(np.clip(points, lower, upper), points)


def test_a_fixed_coordinate_stays_exactly_there(xp):
    fun, points = watched(wells(xp))
    result = minimize(fun, bounds=[(-2, 2), (0.1, 0.1), (-2, 2)])
    assert_allclose(result.x, [DEEP, 0.1, DEEP], atol=1e-6)
    assert {point[1] for point in [*points, result.x]} == {0.1}


def test_fixed_coordinates_cost_no_evaluations():
    fun = lambda x: wells(np)(x[:2])
    padded = minimize(fun, bounds=BOX + [(1, 1)] * 50, rng=0)
    assert padded.nfev == minimize(fun, bounds=BOX, rng=0).nfev


def test_bounds_that_leave_one_point_give_that_point(xp):
    result = minimize(bowl(xp), bounds=[(1, 1), (2, 2)])
    assert result.success
    assert_array_equal(result.x, [1, 2])
    assert result.nfev <= 3

    unmet = minimize(bowl(xp), bounds=[(1, 1), (2, 2)], target=0)
    assert (unmet.success, unmet.status) == (False, Status.MAX_EVALS)
    assert "only this point" in unmet.message

    undefined = minimize(bowl(xp), bounds=[(1, 1), (2, 2)], args=np.nan)
    assert undefined.status == Status.NO_FINITE_VALUE


def test_ranges_of_very_different_sizes_are_solved(xp):
    truth = np.array([3e-8, 7000])
    result = minimize(lambda x: xp.sum((x / truth - 1) ** 2), bounds=[(1e-9, 1e-6), (500, 20000)])
    assert result.success
    assert_allclose(result.x, truth, rtol=1e-6)


def test_a_huge_box_does_not_lose_the_narrow_well_that_x0_is_in(xp):
    fun = lambda x: -xp.exp(-bowl(xp)(x))
    result = minimize(fun, [0.5, -0.5], bounds=[(-1e6, 1e6)] * 2, max_evals=2000)
    assert_allclose(result.x, CENTRE, atol=1e-6)


def test_every_decade_of_a_wide_positive_range_is_explored(xp):
    fun, points = watched(bowl(xp))
    minimize(fun, bounds=[(1e-5, 1e3)] * 2, args=np.ones(2), target=-1, max_evals=3000)
    assert set(np.floor(np.log10(points)).ravel()) >= set(range(-5, 3))


@pytest.mark.parametrize("bounds", [None, [(-np.finfo(float).max, np.finfo(float).max)] * 2])
@pytest.mark.parametrize("x0", [[1e-20, 1e-20], [1e10, 1e10]], ids=["tiny", "huge"])
def test_stand_ins_for_zero_and_infinity_do_not_mislead(xp, x0, bounds):
    result = minimize(bowl(xp), x0, bounds=bounds, max_evals=10_000)
    assert_allclose(result.x, CENTRE, atol=1e-4)


def test_scale_says_how_far_to_look(xp):
    # Flat at x0, and as far around it as its own size would suggest.
    fun = lambda x: xp.minimum(bowl(xp)(x / 1e6, 0.5), 0.2)
    result = minimize(fun, [0.0, 0.0], scale=1e6, target=1e-12)
    assert_allclose(result.x, 5e5, rtol=1e-5)


@pytest.mark.parametrize("x0", [None, [0.0, 0.0]])
def test_every_start_is_evaluated_before_the_search_goes_on(xp, x0):
    starts = [[SHALLOW, SHALLOW], [2.0, -2.0], [DEEP, DEEP], [0.5, 0.5]]
    fun, points = watched(wells(xp))
    result = minimize(fun, x0, starts=starts, max_evals=12)
    assert all(start in np.array(points).tolist() for start in starts)
    assert_allclose(result.x, DEEP, atol=1e-6)


def test_starts_may_be_a_pytree_with_a_leading_axis():
    fun = lambda p: float((p["a"], p["b"][0]) != (3, 6))
    result = minimize(fun, starts={"a": [1, 2, 3], "b": np.array([[4], [5], [6]])}, target=0)
    assert result.success
    assert (result.x["a"].shape, result.x["b"].shape) == ((), (1,))


@pytest.mark.parametrize("dimension", [1, 127, 128, 129, 1000, 1001, 5000])
def test_sizes_on_both_sides_of_the_compilers_limits_work(xp, dimension):
    centre = np.linspace(-0.5, 0.5, dimension)
    result = minimize(
        bowl(xp),
        np.ones(dimension),
        args=centre,
        jac=None if xp is jnp else lambda x, centre: 2 * (x - centre),
        target=1e-12,
        max_evals=100,
    )
    assert_allclose(result.x, centre, atol=1e-6)


def test_finite_differences_cover_every_axis_of_a_long_vector():
    centre = np.linspace(-0.5, 0.5, 1500)  # Too long for one batch of shifted points.
    result = minimize(bowl(np), np.ones(1500), args=centre, target=1e-8, max_evals=30_000)
    assert_allclose(result.x, centre, atol=1e-4)
