"""`driftopt.optax.sgld` against closed forms, `simulate`, and the libraries that it serves.

Every statistical bound is one that exact noise breaks less than once in a million tries.
"""

import itertools
import math
import os
import subprocess
import sys

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx, serialization
from flax.training.train_state import TrainState
from scipy import stats

import driftopt
from driftopt.dynamics.noise import gaussian, gaussians_like
from driftopt.optax import sgld

Z = stats.norm.isf(1e-6 / 2)
SIZE = 20_000


def bowl(tree):
    return sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(tree)) / 2


def wells(tree):
    return sum(jnp.sum((leaf**2 - 1) ** 2) for leaf in jax.tree.leaves(tree))


def train(optimizer, params, steps, loss=bowl, state=None):
    def step(carry, _):
        params, state = carry
        updates, state = optimizer.update(jax.grad(loss)(params), state, params)
        return (optax.apply_updates(params, updates), state), None

    state = optimizer.init(params) if state is None else state
    return jax.lax.scan(step, (params, state), length=steps)[0]


def noise_of(optimizer, params, state=None):
    """The update for a gradient of zero, and the next state."""
    state = optimizer.init(params) if state is None else state
    return optimizer.update(optax.tree.zeros_like(params), state, params)


def unit(key=0):
    """An optimizer whose noise has variance 1."""
    return sgld(0.5, 1.0, key=key)


def assert_variance(samples, expected):
    samples = np.asarray(samples, float)
    assert abs(np.mean(samples**2) / expected - 1) < Z * math.sqrt(2 / samples.size)


def assert_independent_units(*arrays):
    for array in arrays:
        assert_variance(array, 1)
    for a, b in itertools.combinations(arrays, 2):
        assert abs(np.mean(np.asarray(a) * np.asarray(b))) * math.sqrt(a.size) < Z


def assert_close(a, b, tolerance=1e-6):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, tolerance, tolerance), a, b)


def run_python(code, **environment):
    command = [sys.executable, "-W", "error", "-c", code]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("k", "beta", "rate", "gradient_variance", "expected"),
    [
        (1, 10, 0.1, 0, 0.10526315789474),
        (4, 2, 0.4, 0, 0.625),
        (1, 1, 1.9, 0, 20.0),
        (1, 10, 0.1, 2, 0.21052631578947),
    ],
)
def test_the_stationary_variance_is_the_closed_form(k, beta, rate, gradient_variance, expected):
    optimizer = sgld(rate, beta, key=0)

    def step(carry, key):
        w, state = carry
        gradient = k * w
        if gradient_variance:
            gradient += math.sqrt(gradient_variance) * jax.random.normal(key, w.shape)
        updates, state = optimizer.update(gradient, state)
        return (w + updates, state), None

    w = jnp.zeros(500_000)  # The bound is then 1%, and the bias of a finite step at least 5%.
    keys = jax.random.split(jax.random.key(0), 60)
    (w, _), _ = jax.lax.scan(step, (w, optimizer.init(w)), keys)
    assert_variance(w, expected)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-7)])
def test_a_seed_replays_simulate(dtype, tolerance):
    """The noise is float32 in either precision, and its last bit depends on XLA's fusions."""
    shapes = {"a": (3, 5), "b": (), "c": (130, 2, 65), "d": (7,), "e": (2, 2), "f": (20_000,)}
    rng = np.random.default_rng(0)
    x0 = {name: rng.uniform(-1, 1, shape).astype(dtype) for name, shape in shapes.items()}
    rate, beta = (lambda t: 0.5 ** (6 + (t > 4))), (lambda t: 4.0 + t)
    run = driftopt.simulate(wells, x0, step_size=rate, beta=beta, steps=10, rng=7)
    with jax.enable_x64(dtype == np.float64):
        ours, _ = train(sgld(rate, beta, key=7), x0, 10, wells)
    assert {leaf.dtype for leaf in ours.values()} == {np.dtype(dtype)}
    assert_close(ours, {name: x[0] for name, x in run.x.items()}, tolerance)


def test_several_arrays_get_the_noise_of_one_joined_array():
    shapes = [(), (0, 3), (4, 1, 5), (3, 70, 100), (0,), (2**14 + 1,), (9,), (2**14,)]
    key, step = jnp.array([1, 2], jnp.uint32), jnp.int32(3)
    arrays = jax.jit(lambda: gaussians_like(key, step, list(map(jnp.zeros, shapes))))()
    assert [array.shape for array in arrays] == shapes
    joined = np.concatenate([np.ravel(array) for array in arrays])
    assert_close(joined, jax.jit(gaussian)(key, step, jnp.arange(joined.size)))


def test_infinite_beta_is_sgd_and_a_rate_of_zero_stands_still():
    w = jnp.linspace(-1, 1, 5)
    for beta in (math.inf, 1e300, lambda _: jnp.inf):
        assert_close(train(sgld(0.1, beta, key=0), w, 3)[0], w * 0.9**3)
    for beta in (1, 10**12, math.inf):
        np.testing.assert_array_equal(train(sgld(0, beta, key=0), w, 3)[0], w)


def test_schedules_start_at_step_zero():
    optimizer = sgld(optax.linear_schedule(0, 1, 4), lambda t: 2.0**t, key=0)
    w = jnp.zeros(SIZE)
    updates, state = noise_of(optimizer, w)
    assert not updates.any()
    for t in (1, 2, 3):
        updates, state = noise_of(optimizer, w, state)
        assert_variance(updates, 2 * (t / 4) / 2**t)


def test_each_kind_of_key_gives_noise_of_its_own():
    w = jnp.zeros(SIZE)
    keys = [0, 1, 2**70, jax.random.key(0), jax.random.key(1), jax.random.key(0, impl="rbg")]
    assert_independent_units(*(noise_of(unit(key), w)[0] for key in keys))
    assert_close(noise_of(unit(jax.random.PRNGKey(3)), w), noise_of(unit(jax.random.key(3)), w))
    assert_close(noise_of(unit(np.int64(3)), w), noise_of(unit(3), w))


@pytest.mark.parametrize("make_key", [jnp.int32, jax.random.key, jax.random.PRNGKey])
def test_vmap_over_keys_and_settings_is_a_loop(make_key):
    def run(key, rate, beta):
        return train(sgld(rate, beta, key=key), {"a": jnp.ones(3), "b": jnp.ones(2)}, 4)[0]

    keys = jnp.stack([make_key(0), make_key(1)])
    rates, betas = jnp.array([0.1, 0.2]), jnp.array([3, 4])
    runs = map(run, keys, rates, betas, strict=True)
    looped = jax.tree.map(lambda *rows: jnp.stack(rows), *runs)
    assert_close(jax.jit(jax.vmap(run))(keys, rates, betas), looped)


@pytest.mark.parametrize("make_key", [int, jax.random.key, jax.random.PRNGKey])
def test_inject_hyperparams_changes_nothing_until_asked(make_key):
    w, rate = jnp.ones(5), optax.linear_schedule(0.1, 0.2, 4)
    injected = optax.inject_hyperparams(sgld)(rate, beta=10.0, key=make_key(5))
    w4, state = jax.jit(lambda: train(injected, w, 4))()
    assert_close(w4, train(sgld(rate, 10.0, key=make_key(5)), w, 4)[0])
    state = optax.tree.set(state, beta=jnp.float32(jnp.inf))
    assert_close(injected.update(w, state, w)[0], -0.2 * w)


def test_a_step_has_no_callback_to_python():
    injected, w = optax.inject_hyperparams(sgld)(0.1, 1.0, key=0), jnp.ones(3)
    assert "callback" not in str(jax.make_jaxpr(injected.update)(w, injected.init(w), w))


def test_clipping_ahead_in_a_chain_leaves_the_noise_alone():
    w = jnp.full(SIZE, 100.0)
    chain = optax.chain(optax.clip(2.0), unit())
    updates, _ = chain.update(w, chain.init(w), w, value=1.0)
    assert_close(updates, noise_of(unit(), w)[0] - 1)


def test_multisteps_adds_noise_once_for_each_real_step():
    w = jnp.ones(5)
    assert_close(train(optax.MultiSteps(unit(), 3), w, 6)[0], train(unit(), w, 2)[0])


def test_parts_that_share_a_key_do_not_share_noise():
    w = jnp.zeros(SIZE)
    params, optimizer = {"a": {"x": w, "y": w}, "b": w}, unit()
    labels = {"a": {"x": 0, "y": 1}, "b": 2}
    parts = optax.partition(dict.fromkeys(range(3), optimizer), labels)
    assert_independent_units(*jax.tree.leaves(noise_of(parts, params)[0]))
    # Either mask leaves the second node of its tree.
    masks = {"a": False, "b": True}, {"a": {"x": False, "y": True}, "b": False}
    updates, _ = noise_of(optax.chain(*(optax.masked(optimizer, mask) for mask in masks)), params)
    assert not updates["a"]["x"].any()
    assert_independent_units(updates["a"]["y"], updates["b"])


@pytest.mark.parametrize("x64", [False, True])
def test_dtypes_stay_fixed_under_strict_promotion(x64):
    with (
        jax.enable_x64(x64),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
    ):
        params = [jnp.ones((2, 3), jnp.float32), None, jnp.ones((200, 100), float), jnp.ones(())]
        optimizer = sgld(np.float64(0.1), lambda t: t + 1, key=0)
        state = optimizer.init(params)
        updates, following = optimizer.update(params, state)
    types = lambda tree: jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype), tree)
    assert types((updates, following)) == types((params, state))


def test_an_empty_tree_takes_steps():
    updates, state = noise_of(unit(), {"frozen": None})
    assert (updates, state.count) == ({"frozen": None}, 1)


def test_half_precision_gradients_give_float32_updates():
    w = jnp.ones(SIZE)
    optimizer = sgld(1e-6, 100.0, key=0)
    updates, _ = optimizer.update(jnp.zeros(SIZE, jnp.bfloat16), optimizer.init(w), w)
    assert updates.dtype == jnp.float32
    assert_variance(optax.apply_updates(w, updates) - w, 2e-8)


def test_a_checkpoint_resumes_exactly():
    w = jnp.ones(5)
    saved = serialization.to_bytes(train(unit(0), w, 3))
    other = unit(1)  # The noise follows the state, and not the optimizer that reads it.
    halfway, state = serialization.from_bytes((w, other.init(w)), saved)
    resumed, _ = train(other, halfway, 3, state=state)
    np.testing.assert_array_equal(resumed, train(unit(0), w, 6)[0])


def test_the_noise_goes_on_when_the_count_stops():
    w, noises = jnp.zeros(SIZE), []
    state = unit().init(w)._replace(count=jnp.int32(2**31 - 2))
    for _ in range(4):
        noise, state = noise_of(unit(), w, state)
        noises.append(noise)
    assert state.count == 2**31 - 1
    assert_independent_units(*noises)


def test_noise_does_not_repeat_after_2_to_the_32_numbers():
    """XLA computes only the pieces that are returned, so the model is never in memory."""
    shapes = [(SIZE,), (2**16, 2**16), (SIZE,), (2**17, 2**16), (2**16, 2**16)]
    state = unit().init(())

    def piece(leaf, *row):
        def draw(state):
            return unit().update(list(map(jnp.zeros, shapes)), state)[0][leaf][*row, :SIZE]

        compiled = jax.jit(draw).lower(state).compile()
        assert compiled.memory_analysis().temp_size_in_bytes < 2**26
        return compiled(state)

    places = (0,), (1, 0), (1, 1), (2,), (3, 0), (3, 2**16), (4, 0)
    assert_independent_units(*itertools.starmap(piece, places))
    with pytest.raises(ValueError, match="second axis"):
        jax.eval_shape(unit().update, jax.ShapeDtypeStruct((2**32 + 1,), jnp.float32), state)


@pytest.fixture(scope="module")
def regression():
    x = jax.random.normal(jax.random.key(0), (64, 3))
    return x, x @ jnp.array([[1.0], [-2.0], [0.5]]) + 3


def assert_fitted(kernel, bias):
    """At beta = 10**4 the posterior's standard deviation is under 0.01."""
    error = np.append(kernel, bias) - [1, -2, 0.5, 3]
    assert 1e-4 < np.abs(error).max() < 0.01 * Z


def test_a_linen_model_trains(regression):
    (x, y), model = regression, nn.Dense(1)
    params = model.init(jax.random.key(0), x)
    state = TrainState.create(apply_fn=model.apply, params=params, tx=sgld(0.1, 1e4, key=0))
    gradient = jax.grad(lambda params: jnp.mean((model.apply(params, x) - y) ** 2))
    step = jax.jit(lambda state: state.apply_gradients(grads=gradient(state.params)))
    for _ in range(100):
        state = step(state)
    assert_fitted(**state.params["params"])


def test_an_nnx_model_trains(regression):
    (x, y), model = regression, nnx.Linear(3, 1, rngs=nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, sgld(0.1, 1e4, key=0), wrt=nnx.Param)

    @nnx.jit
    def step(model, optimizer):
        optimizer.update(model, nnx.grad(lambda model: jnp.mean((model(x) - y) ** 2))(model))

    for _ in range(100):
        step(model, optimizer)
    assert_fitted(model.kernel[...], model.bias[...])


def test_an_equinox_model_trains(regression):
    (x, y), optimizer = regression, sgld(0.1, 1e4, key=0)
    model = eqx.nn.MLP(3, 1, width_size=1, depth=0, key=jax.random.key(0))

    @eqx.filter_jit
    def step(model, state):
        gradient = eqx.filter_grad(lambda model: jnp.mean((jax.vmap(model)(x) - y) ** 2))(model)
        updates, state = optimizer.update(gradient, state, model)
        return eqx.apply_updates(model, updates), state

    state = optimizer.init(eqx.filter(model, eqx.is_array))
    for _ in range(100):
        model, state = step(model, state)
    assert_fitted(model.layers[0].weight, model.layers[0].bias)


def test_a_model_may_hold_keys_and_counters_that_get_no_gradient():
    params = {"count": jnp.int8(0), "key": jax.random.key(0), "w": jnp.ones(2)}
    updates, _ = unit().update({"count": None, "key": None, "w": jnp.zeros(2)}, unit().init(params))
    assert_close(updates["w"], noise_of(unit(), params["w"])[0])


SHARDED = """
import jax, jax.numpy as jnp, numpy as np, pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
from driftopt.optax import sgld

optimizer = sgld(0.5, 1.0, key=0)
whole = [np.ones((256, 512), np.float32), np.ones(8, np.float32), np.ones(4, np.float32)]
specs = [P(None, "x"), P("x"), P()]
update = lambda gradients, state: optimizer.update(gradients, state)[0]
expected = update(whole, optimizer.init(whole))
for kind in AxisType.Auto, AxisType.Explicit:
    mesh = jax.make_mesh((2,), ("x",), (kind,))
    with jax.set_mesh(mesh):
        split = jax.device_put(whole, specs)
        state = jax.jit(optimizer.init)(split)
        compiled = jax.jit(update).lower(split, state).compile()
        assert "all-" not in compiled.as_text()  # The devices exchange nothing,
        assert compiled.memory_analysis().temp_size_in_bytes < 1000  # and none draws the whole.
        for got, wanted, given in zip(compiled(split, state), expected, split, strict=True):
            assert got.sharding.is_equivalent_to(given.sharding, got.ndim)
            np.testing.assert_allclose(got, wanted, atol=1e-6)

with jax.set_mesh(mesh):
    manual = lambda f, out: jax.jit(jax.shard_map(f, in_specs=(P("x"), P()), out_specs=out))
    with pytest.raises(ValueError, match="same noise"):
        manual(update, P("x"))(split[1], state)
    replicas = manual(lambda g, state: update(jax.lax.pmean(g, "x"), state), P())(split[1], state)
    np.testing.assert_allclose(replicas, np.asarray(expected[0])[0, :4], atol=1e-6)
"""


def test_sharding_changes_nothing():
    run_python(SHARDED, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")


def test_the_module_loads_on_first_use():
    run_python(
        "import sys, driftopt; assert not {'jax', 'optax'} & set(sys.modules); driftopt.optax.sgld"
    )


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"learning_rate": -0.1}, ValueError, "learning_rate is -0.1"),
        ({"learning_rate": math.inf}, ValueError, "finite"),
        ({"learning_rate": "0.1"}, TypeError, "learning_rate must be a number"),
        ({"learning_rate": jnp.ones(2)}, TypeError, r"learning_rate has shape \(2,\)"),
        ({"learning_rate": lambda t: 1 / t}, ValueError, "learning_rate at step 0 is inf"),
        ({"beta": 0}, ValueError, "beta is 0"),
        ({"beta": math.nan}, ValueError, "beta is NaN"),
        ({"beta": optax.linear_schedule(0, 9, 9)}, ValueError, "beta at step 0 is 0"),
        ({"key": None}, TypeError, "key is None"),
        ({"key": 0.5}, TypeError, "key is 0.5"),
        ({"key": -1}, ValueError, "key is -1"),
        ({"key": jax.random.split(jax.random.key(0))}, TypeError, "vmap"),
        ({"key": jax.random.split(jax.random.PRNGKey(0))}, TypeError, "vmap"),
    ],
)
def test_bad_arguments_are_named(changes, error, message):
    with pytest.raises(error, match=message):
        sgld(**{"learning_rate": 0.1, "beta": 1.0, "key": 0} | changes)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_half_precision_parameters_are_refused(dtype):
    params = {"w": jnp.ones(2, dtype)}
    with pytest.raises(TypeError, match=r"params\['w'\] is b?float16.*inside the loss"):
        unit().init(params)
    with pytest.raises(TypeError, match="inside the loss"):
        noise_of(unit(), params, unit().init({"w": jnp.ones(2)}))


@pytest.mark.parametrize("dtype", [jnp.complex64, jnp.int32])
def test_gradients_that_are_not_real_floats_are_refused(dtype):
    with pytest.raises(TypeError, match="give real floats"):
        noise_of(unit(), jnp.ones(2, dtype))
