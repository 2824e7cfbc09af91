"""`simulate` against closed forms, and against the update written out in NumPy."""

import math
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from driftopt import simulate

START = np.array([1.0, -2.0])
SETTINGS = {"step_size": 0.01, "beta": 4.0, "steps": 50, "rng": 0}
# A correct sampler is this many standard errors off less than once in a million tries.
SIGMAS = 5


def bowl(w, k=1.0):
    return k * jnp.sum(w**2) / 2


def wells(w):
    return jnp.sum((w**2 - 1) ** 2)


def plain_wells(w):
    return float(np.sum((w**2 - 1) ** 2))


def slope(w):
    return 4 * w * (w**2 - 1)


def kicks(steps, rng=0):
    """The standard normals that a chain from `START` meets: the steps of a walk with no drift."""
    walk = simulate(
        bowl, START, args=(0.0,), step_size=1, beta=2, steps=steps, record_every=1, rng=rng
    )
    return np.diff(walk.path[:, 0], axis=0)


def by_hand(step_sizes, betas):
    path = [START]
    for step_size, beta, kick in zip(step_sizes, betas, kicks(len(betas)), strict=True):
        w = path[-1]
        path.append(w - step_size * slope(w) + math.sqrt(2 * step_size / beta) * kick)
    return np.array(path)


def assert_normal(sample, mean, variance):
    sample = sample.astype(float)
    assert abs(sample.mean() - mean) < SIGMAS * math.sqrt(variance / sample.size)
    assert sample.var() == pytest.approx(variance, rel=SIGMAS * math.sqrt(2 / sample.size))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("k", "beta", "step_size", "variance"),
    [(1.0, 10, 0.1, 0.10526315789474), (4.0, 2, 0.4, 0.625), (1.0, 1, 1.9, 20.0)],
)
def test_a_million_chains_reach_the_stationary_variance(k, beta, step_size, variance, dtype):
    assert variance == pytest.approx(2 / beta / (k * (2 - step_size * k)), rel=1e-12)
    run = simulate(
        bowl, dtype(0), args=(k,), step_size=step_size, beta=beta, steps=80, chains=10**6, rng=0
    )
    assert (run.x.shape, run.x.dtype) == ((10**6,), dtype)
    assert_normal(run.x, 0, variance)
    assert not run.diverged.any()


def test_chains_relax_at_the_exact_rate():
    run = simulate(bowl, 3.0, args=(1.0,), step_size=0.1, beta=10, steps=7, chains=10**6, rng=0)
    assert_normal(run.x, 3 * 0.9**7, 0.02 * (1 - 0.81**7) / (1 - 0.81))


def test_each_chain_coordinate_and_step_has_noise_of_its_own():
    walk = simulate(
        bowl, np.zeros(3), args=(0.0,), step_size=1, beta=2, steps=6000, chains=4, record_every=1
    )
    moves = np.diff(walk.path, axis=0).reshape(6000, 12)
    correlations = np.corrcoef(np.hstack([moves[1:], moves[:-1]]).T)[np.triu_indices(24, k=1)]
    assert np.abs(correlations).max() * math.sqrt(5999) < stats.norm.isf(5e-7 / correlations.size)
    assert_normal(moves, 0, 1)


def test_each_step_is_the_papers_update():
    run = simulate(wells, START, record_every=1, **SETTINGS)
    np.testing.assert_allclose(run.path[:, 0], by_hand([0.01] * 50, [4] * 50), atol=1e-12)


def test_infinite_beta_is_gradient_descent():
    run = simulate(bowl, START, step_size=0.1, beta=math.inf, steps=30)
    np.testing.assert_allclose(run.x[0], START * 0.9**30, rtol=1e-13)


def test_float32_follows_float64_to_its_own_precision():
    narrow = simulate(wells, START.astype(np.float32), record_every=1, **SETTINGS)
    assert narrow.x.dtype == narrow.path.dtype == np.float32
    np.testing.assert_allclose(narrow.path[:, 0], by_hand([0.01] * 50, [4] * 50), atol=50 * 2e-7)


@pytest.mark.parametrize("x64", [False, True])
def test_the_callers_precision_setting_neither_matters_nor_changes(x64):
    with jax.enable_x64(x64):
        x = simulate(wells, START, **SETTINGS).x
        assert jax.config.jax_enable_x64 == x64
    np.testing.assert_allclose(x[0], by_hand([0.01] * 50, [4] * 50)[-1], atol=1e-12)


# Longer than the block in which a schedule is read.
LONG = 9000
COOLING = 4 + np.arange(LONG) / 100
SHRINKING = 0.01 / (1 + np.arange(LONG) / 1000)


@pytest.mark.parametrize(
    ("step_size", "beta"),
    [
        (SHRINKING, COOLING.tolist()),
        (lambda t: 0.01 / (1 + t / 1000), lambda t: 4 + t / 100),
        (lambda t: SHRINKING[t], lambda t: 4 + t / 100 if t else 4),
        (lambda t: 0.01 / jnp.add(1, t / 1000), lambda t: np.max([4 + t / 100, 2 + t / 100])),
    ],
    ids=["arrays", "formulas", "one step at a time", "jax and a reduction"],
)
def test_schedules_give_each_step_its_own_settings(step_size, beta):
    run = simulate(wells, START, step_size=step_size, beta=beta, steps=LONG, rng=0)
    np.testing.assert_allclose(run.x[0], by_hand(SHRINKING, COOLING)[-1], atol=1e-9)


def test_a_schedule_is_never_read_past_the_last_step():
    run = simulate(bowl, START, step_size=lambda t: 0.1 * (3 - t), beta=math.inf, steps=3)
    np.testing.assert_allclose(run.x[0], START * 0.7 * 0.8 * 0.9)


def test_a_bug_in_a_schedule_is_the_users_own_exception():
    with pytest.raises(KeyError):
        simulate(bowl, START, **SETTINGS | {"beta": lambda t: {}[t]})


@pytest.mark.parametrize("every", [7, 3000, LONG, LONG + 1])
def test_recording_keeps_every_so_many_steps_and_changes_nothing(every):
    settings = SETTINGS | {"steps": LONG, "beta": COOLING}
    run = simulate(wells, START, record_every=every, **settings)
    expected = by_hand([0.01] * LONG, COOLING)
    np.testing.assert_array_equal(run.path_steps, np.arange(LONG + 1)[::every])
    np.testing.assert_allclose(run.path[:, 0], expected[::every], atol=1e-9)
    np.testing.assert_allclose(run.x[0], expected[-1], atol=1e-9)


def test_a_path_of_many_chains_is_recorded_across_blocks():
    run = simulate(
        bowl, 1.0, step_size=0.1, beta=math.inf, steps=23, chains=400_000, record_every=3
    )
    assert run.path.shape == (8, 400_000)
    for extreme in (np.min, np.max):
        np.testing.assert_allclose(extreme(run.path, axis=1), 0.9**run.path_steps)


def test_no_path_is_kept_unless_asked_for():
    run = simulate(wells, START, **SETTINGS)
    assert run.path is None
    assert run.path_steps is None


def test_a_path_takes_no_more_memory_than_its_size():
    settings = {"step_size": 0.1, "beta": 1, "chains": 400_000, "record_every": 1}
    simulate(bowl, 1.0, steps=1, **settings)
    tracemalloc.start()
    try:
        path = simulate(bowl, 1.0, steps=40, **settings).path
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * path.nbytes


@pytest.mark.parametrize("beta", [1.0, [], lambda t: 1 / t])
def test_no_steps_give_back_the_start(beta):
    run = simulate(bowl, START, step_size=0.1, beta=beta, steps=0, record_every=1)
    np.testing.assert_array_equal(run.x, [START])
    np.testing.assert_array_equal(run.path, [[START]])


@pytest.mark.parametrize(
    ("fun", "keywords", "error"),
    [
        (plain_wells, {}, 1e-8),
        (plain_wells, {"jac": slope}, 1e-12),
        (lambda w: (plain_wells(w), slope(w)), {"jac": True}, 1e-12),
        (wells, {"jit": False}, 1e-8),
        (wells, {"jac": slope, "jit": True}, 1e-12),
        (lambda w: wells(w) if w[0] < 99 else 0.0, {}, 1e-8),
    ],
    ids=["differences", "jac", "jac=True", "jit=False", "compiled jac", "python if"],
)
def test_every_way_to_a_gradient_takes_the_same_steps(fun, keywords, error):
    run = simulate(fun, START, record_every=5, **keywords, **SETTINGS)
    np.testing.assert_allclose(run.path[:, 0], by_hand([0.01] * 50, [4] * 50)[::5], atol=error)


def test_a_python_function_serves_several_chains():
    plain = simulate(plain_wells, START, jac=slope, chains=3, **SETTINGS)
    np.testing.assert_allclose(plain.x, simulate(wells, START, chains=3, **SETTINGS).x, atol=1e-12)


def test_a_function_that_changes_its_argument_does_no_harm():
    def careless(w):
        value, gradient = plain_wells(w), slope(w)
        w[:] = 0
        return value, gradient

    x0 = START.copy()
    x = simulate(careless, x0, jac=True, **SETTINGS).x
    np.testing.assert_allclose(x[0], by_hand([0.01] * 50, [4] * 50)[-1], atol=1e-12)
    np.testing.assert_array_equal(x0, START)


@pytest.mark.parametrize("value", [-math.inf, math.inf])
def test_an_infinite_value_does_not_end_the_run(value):
    x = simulate(lambda w: value, START, jac=slope, **SETTINGS).x
    np.testing.assert_allclose(x[0], by_hand([0.01] * 50, [4] * 50)[-1], atol=1e-12)


def test_a_pytree_keeps_its_structure_and_dtypes():
    x0 = {"a": np.ones((2, 3), np.float32), "b": (2.0, np.ones(4)), "name": "model"}
    fun = lambda p: bowl(p["a"]) + bowl(p["b"][0], 2) + bowl(p["b"][1], 3)
    run = simulate(fun, x0, step_size=0.1, beta=math.inf, steps=4, chains=5, record_every=2)
    assert run.x["name"] == "model"
    assert (run.x["a"].shape, run.x["a"].dtype) == ((5, 2, 3), np.float32)
    assert (run.path["b"][1].shape, run.path["b"][1].dtype) == ((3, 5, 4), np.float64)
    np.testing.assert_allclose(run.x["a"], 0.9**4, rtol=1e-6)
    np.testing.assert_allclose(run.x["b"][0], 2 * 0.8**4)
    np.testing.assert_allclose(run.path["b"][1][1], 0.7**2)


@pytest.mark.parametrize(
    ("x0", "dtype"),
    [
        ([1, -2], np.float64),
        (jnp.array([1.0, -2.0]), np.float32),
        (np.float16([1, -2]), np.float16),
    ],
)
def test_the_result_is_numpy_in_the_float_type_of_x0(x0, dtype):
    x = simulate(bowl, x0, step_size=0.5, beta=math.inf, steps=2).x
    assert (type(x), x.dtype) == (np.ndarray, dtype)
    np.testing.assert_array_equal(x, [[0.25, -0.5]])


@pytest.mark.parametrize(("chains", "order"), [(None, [0, 1, 2]), (5, [0, 1, 2, 0, 1])])
def test_chains_take_the_starts_in_turn(chains, order):
    starts = np.arange(6.0).reshape(3, 2)
    x = simulate(bowl, starts=starts, chains=chains, step_size=0.5, beta=math.inf, steps=1).x
    np.testing.assert_array_equal(x, starts[order] / 2)


def test_starts_may_be_a_pytree_with_a_leading_axis():
    starts = {"a": np.arange(3.0), "b": np.arange(3.0) + 3}
    fun = lambda p: bowl(p["a"]) + bowl(p["b"])
    x = simulate(fun, starts=starts, step_size=0.5, beta=math.inf, steps=1).x
    np.testing.assert_array_equal([x["a"], x["b"]], [starts["a"] / 2, starts["b"] / 2])


def test_a_seed_repeats_a_run_and_nothing_else_does():
    def end(rng):
        return simulate(wells, START, **SETTINGS | {"rng": rng}).x.tobytes()

    assert end(0) == end(0)
    assert end(np.random.default_rng(5)) == end(np.random.default_rng(5))
    shared = np.random.default_rng(5)
    assert len({end(0), end(1), end(None), end(None), end(shared), end(shared)}) == 6


def test_more_chains_leave_the_first_ones_as_they_were():
    many = simulate(wells, START, chains=3, **SETTINGS).x
    np.testing.assert_allclose(many[:1], simulate(wells, START, **SETTINGS).x, atol=1e-12)


def test_a_second_call_compiles_nothing(compilations):
    def call(centre, **settings):
        return simulate(lambda w, c: jnp.sum((w - c) ** 2), np.zeros(7), args=centre, **settings)

    call(np.zeros(7), step_size=0.1, beta=1, steps=10, record_every=2, rng=0)
    assert compilations
    compilations.clear()
    run = call(np.ones(7), step_size=0.5, beta=math.inf, steps=500, record_every=9, rng=1)
    assert not compilations
    np.testing.assert_array_equal(run.x, np.ones((1, 7)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("compiled", [True, False])
def test_diverging_chains_are_flagged_and_the_others_go_on(compiled, dtype):
    def quiet(w):
        with np.errstate(all="ignore"):
            return plain_wells(w), slope(w.astype(float))

    fun, jac = (wells, None) if compiled else (quiet, True)
    starts = np.array([[1.0, 1.0], [100.0, 1.0], [-1.0, 1.0]], dtype)
    with pytest.warns(RuntimeWarning, match="1 of 3 chains .* step_size") as caught:
        run = simulate(fun, starts=starts, jac=jac, **SETTINGS)
    assert [warning.filename for warning in caught] == [__file__]
    assert run.diverged.tolist() == [False, True, False]
    assert np.abs(run.x[[0, 2]]).max() < 2


def test_a_path_too_large_for_memory_is_refused_before_any_work():
    calls = []
    with pytest.raises(MemoryError, match=r"needs 16,000,0\d\d\.\d GB.*Raise record_every"):
        simulate(calls.append, START, step_size=1, beta=1, steps=1e9, chains=1e6, record_every=1)
    assert not calls


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"step_size": 0}, ValueError, "step_size is 0; give a finite number above 0"),
        ({"step_size": math.inf}, ValueError, "step_size is inf"),
        ({"step_size": "0.1"}, TypeError, "step_size must be a number"),
        ({"step_size": None}, TypeError, "step_size must be a number"),
        ({"beta": -1}, ValueError, "beta is -1"),
        ({"beta": math.nan}, ValueError, "beta is NaN"),
        ({"beta": [1, 2]}, ValueError, r"beta has shape \(2,\); give one for each of 50 steps"),
        ({"beta": np.r_[np.ones(8000), 0], "steps": 8001}, ValueError, "beta at step 8000 is 0"),
        ({"beta": lambda t: t}, ValueError, "beta at step 0 is 0"),
        ({"step_size": lambda t: 1 / t}, ValueError, "step_size at step 0 is inf"),
        ({"steps": -1}, ValueError, "steps is -1"),
        ({"steps": 2.5}, ValueError, "steps is 2.5"),
        ({"steps": 2**32}, ValueError, "The noise repeats"),
        ({"chains": 2**31}, ValueError, "The noise repeats"),
        ({"chains": 0}, ValueError, "chains is 0"),
        ({"record_every": 0}, ValueError, "record_every is 0"),
        ({"rng": -1}, TypeError, "rng is -1"),
        ({"x0": None}, ValueError, "either x0"),
        ({"starts": [START]}, ValueError, "either x0"),
        ({"x0": None, "starts": [START] * 3, "chains": 2}, ValueError, "there are 3 starts"),
        ({"x0": [1, math.nan]}, ValueError, "x0 is nan"),
        ({"fun": lambda w: w}, ValueError, r"shape \(2,\)"),
        ({"fun": plain_wells, "jit": True}, TypeError, "cannot be compiled"),
        ({"temperature": 1}, TypeError, "temperature"),
    ],
)
def test_a_bad_setting_is_named(keywords, error, message):
    with pytest.raises(error, match=message):
        simulate(**{"fun": wells, "x0": START} | SETTINGS | keywords)


@pytest.mark.parametrize("steps", [1, 255, 256, 257, 1000])
def test_few_coordinates_get_the_same_noise_as_many(steps):
    flat = lambda w: 0.0 * jnp.sum(w)
    settings = {"step_size": 0.5, "beta": 1.0, "steps": steps, "record_every": 1, "rng": 0}
    few, many = (simulate(flat, np.zeros(d), **settings).path for d in (3, 100))
    assert np.abs(np.diff(few, axis=0)).min() > 0
    np.testing.assert_allclose(few, many[..., :3], rtol=0, atol=1e-4)
