"""Stochastic gradient Langevin dynamics as an optax gradient transformation."""

import hashlib
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from driftopt import checks
from driftopt.dynamics.langevin import langevin_step
from driftopt.dynamics.noise import gaussians_like, new_key

__all__ = ["SGLDState", "sgld"]


class SGLDState(NamedTuple):
    """The noise is a function of these two plain arrays, so any checkpoint resumes exactly."""

    count: jax.Array  # Steps taken, by the name that optax uses.
    noise_key: jax.Array


def sgld(
    learning_rate: optax.ScalarOrSchedule, beta: optax.ScalarOrSchedule, *, key: Any
) -> optax.GradientTransformationExtraArgs:
    """Give the updates `-learning_rate * grad + sqrt(2 * learning_rate / beta) * noise`.

    Put it last in a chain: whatever rescales its updates changes the temperature.

    >>> optimizer = sgld(0.1, beta=5, key=0)
    >>> w = jnp.zeros(100_000)
    >>> state = optimizer.init(w)
    >>> for _ in range(100):
    ...     updates, state = optimizer.update(w, state)  # The gradient of w**2 / 2 is w.
    ...     w = optax.apply_updates(w, updates)
    >>> print(f"{w.var():.2f}")
    0.21

    Args:
        learning_rate: The step size, 0 or more: a number, or a function of the step's index.
        beta: The inverse temperature, in the same forms. Infinity gives plain SGD.
        key: A JAX key, or a whole number, which gives the noise of `simulate(..., rng=key)`.
    """
    # `inject_hyperparams` calls this again at every step, with tracers: leave all work to `init`.
    _check_setting("learning_rate", learning_rate)
    _check_setting("beta", beta)
    _check_key(key)

    def init(params: optax.Params) -> SGLDState:
        _check_parameters(params)
        return SGLDState(jnp.zeros((), jnp.int32), _noise_key(key) ^ _mask_digest(params))

    def update(
        updates: optax.Updates, state: Any, params: Any = None, **_: Any
    ) -> tuple[optax.Updates, SGLDState]:
        step_size, coldness = (
            setting(state.count) if callable(setting) else setting
            for setting in (learning_rate, beta)
        )
        gradients, structure = jax.tree.flatten(updates)
        if any(map(_is_narrow, gradients)):  # The parameters may have been cast since `init`.
            _check_parameters(params)
        gradients, state = _step(gradients, state, _as_array(step_size), _as_array(coldness))
        return jax.tree.unflatten(structure, gradients), state

    return optax.GradientTransformationExtraArgs(init, update)


@jax.jit  # For callers who compile nothing. Inside their own `jit` it is inlined.
def _step(
    gradients: list[jax.Array], state: SGLDState, step_size: jax.Array, beta: jax.Array
) -> tuple[list[jax.Array], SGLDState]:
    count, key = state
    for gradient in gradients:
        _check_gradient(gradient, key)
    noises = gaussians_like(key, count, gradients)
    updates = []
    for gradient, noise in zip(gradients, noises, strict=True):
        dtype = jnp.float64 if gradient.dtype == jnp.float64 else jnp.float32
        terms = (jnp.asarray(term, dtype) for term in (0, gradient, noise, step_size, beta))
        updates.append(langevin_step(*terms))  # An update is a step from the origin.
    # An optax count stops at 2**31 - 1. From there on it is the key that moves.
    following = jnp.asarray(optax.safe_increment(count))
    return updates, SGLDState(following, key + (following == count).astype(jnp.uint32))


def _as_array(setting: Any) -> Any:
    """A Python number as JAX would take it, had it not been too large for 32 bits."""
    if isinstance(setting, jax.Array):
        return setting
    with np.errstate(over="ignore"):
        return np.asarray(setting, jax.dtypes.canonicalize_dtype(float))


def _noise_key(key: Any) -> jax.Array:
    def from_seed(seed: Any) -> np.ndarray:
        return new_key(checks.generator(int(seed)))

    if _is_typed(key) or np.ndim(key) == 1:
        return jax.random.bits(key, (2,), jnp.uint32)
    if isinstance(key, jax.core.Tracer):  # NumPy seeds `simulate`, so it has to seed this.
        like = jax.ShapeDtypeStruct((2,), jnp.uint32)
        return jax.pure_callback(from_seed, like, key, vmap_method="sequential")
    return jnp.asarray(from_seed(key))


def _mask_digest(params: optax.Params) -> np.ndarray:
    """Tells apart the parts of `optax.masked` and `optax.partition`, which may share a key."""

    def is_masked(node: Any) -> bool:
        return isinstance(node, optax.MaskedNode)

    leaves = jax.tree.leaves_with_path(params, is_leaf=is_masked)
    names = [jax.tree_util.keystr(path) for path, leaf in leaves if not is_masked(leaf)]
    if len(names) == len(leaves):
        return np.zeros(2, np.uint32)
    return np.frombuffer(hashlib.blake2s(repr(names).encode(), digest_size=8).digest(), "<u4")


def _is_typed(key: Any) -> bool:
    return isinstance(key, jax.Array) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)


def _is_narrow(leaf: Any) -> bool:
    dtype = getattr(leaf, "dtype", np.dtype(object))
    return dtype.itemsize < 4 and jnp.issubdtype(dtype, jnp.floating)


def _check_key(key: Any) -> None:
    array = key if isinstance(key, jax.Array) else np.asarray(key)
    is_seed = type(key) is int or (array.ndim == 0 and jnp.issubdtype(array.dtype, jnp.integer))
    is_old_key = array.ndim == 1 and array.dtype == np.uint32
    if not (is_seed or is_old_key or (_is_typed(key) and array.ndim == 0)):
        raise TypeError(
            f"key is {key!r}; give a whole number or one JAX key. For several chains, use jax.vmap."
        )
    if is_seed and not isinstance(key, jax.core.Tracer) and key < 0:
        raise ValueError(f"key is {key}; give a whole number, 0 or more, or a JAX key.")


def _check_setting(name: str, setting: Any) -> None:
    """Check what can be known now: a schedule's first value, and only the shape of a tracer."""
    is_beta = name == "beta"
    if callable(setting):
        name, setting = f"{name} at step 0", setting(jnp.zeros((), jnp.int32))
    if isinstance(setting, jax.Array):
        if setting.ndim:
            raise TypeError(f"{name} has shape {setting.shape}; give a number or a schedule.")
        if isinstance(setting, jax.core.Tracer):
            return
        setting = setting.item()
    if is_beta:
        checks.positive(name, setting, infinite=True)
    elif not 0 <= checks.real(name, setting) < np.inf:
        raise ValueError(f"{name} is {setting!r}; give a finite number, 0 or more.")


def _check_parameters(params: optax.Params) -> None:
    for path, leaf in jax.tree.leaves_with_path(params):
        if _is_narrow(leaf):
            dtype = leaf.dtype
            raise TypeError(
                f"params{jax.tree_util.keystr(path)} is {dtype}, whose rounding would swallow the "
                f"noise. Keep the parameters in float32, and cast them to {dtype} inside the loss."
            )


def _check_gradient(gradient: jax.Array, key: jax.Array) -> None:
    if not jnp.issubdtype(gradient.dtype, jnp.floating):
        raise TypeError(
            f"A gradient is {gradient.dtype}; give real floats. Split a complex parameter into its "
            "real and imaginary parts, and leave an integer one out with optax.masked."
        )
    varying = [jax.typeof(array).manual_axis_type.varying for array in (gradient, key)]
    if axes := varying[0] - varying[1]:
        raise ValueError(
            f"A gradient differs along {set(axes)} in shard_map, but every shard would get the "
            "same noise. Average the gradients first, or call update outside shard_map."
        )
