"""Noise that the user has added to the gradients, to stand for that of minibatches."""

from collections.abc import Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from driftopt.dynamics.noise import gaussian, threefry
from driftopt.objective.function import Function
from driftopt.objective.program import Program, trace

# Flipping these bits of the key gives a stream that has nothing to do with the thermal noise.
_OTHER_STREAM = np.uint32(0x9E3779B9)


class GradientNoise:
    """A standard deviation, or a function `(key, x) -> noise`."""

    def __init__(self, grad_noise: Any, function: Function) -> None:
        self._program = _trace(grad_noise, function) if callable(grad_noise) else None
        #: Equal where the same compiled code serves, given `constants`.
        self.key: Hashable = self._program.fingerprint if self._program else "gaussian"
        self.constants: list[Any] = (
            self._program.constants if self._program else [_deviations(grad_noise, function)]
        )

    def __call__(
        self, constants: list[Any], key: jax.Array, clock: jax.Array, index: jax.Array, w: jax.Array
    ) -> jax.Array:
        """Noise for the chains in the rows of `w`, whose places in the stream are in `index`."""
        key, program = key ^ _OTHER_STREAM, self._program
        if program is None:
            return constants[0] * gaussian(key, clock, index)
        keys = jnp.stack(threefry(key, clock, index[:, 0]), axis=1)
        return jax.vmap(lambda x, key: program.on(constants, x, key)[0])(w, keys)


def _deviations(grad_noise: Any, function: Function) -> np.ndarray:
    deviations = function.layout.broadcast(grad_noise, "grad_noise")
    if not ((deviations >= 0) & (deviations < np.inf)).all():
        raise ValueError(
            f"grad_noise is {grad_noise!r}; give a standard deviation of 0 or more, or a function "
            "(key, x) -> noise."
        )
    return deviations.astype(function.layout.dtype)


def _trace(grad_noise: Any, function: Function) -> Program:
    layout = function.layout

    def draw(x: jax.Array, bits: jax.Array) -> jax.Array:
        key = jax.random.wrap_key_data(bits, impl="threefry2x32")
        noise = grad_noise(key, layout.unflatten(x, narrow=function.narrow))
        return layout.flatten(noise, "What grad_noise returns", xp=jnp)

    with jax.enable_x64(function.x64):
        x = jax.ShapeDtypeStruct((layout.size,), jax.dtypes.canonicalize_dtype(layout.dtype))
        first, second = (trace(draw, x, np.zeros(2, np.uint32)) for _ in range(2))
    if first.identity != second.identity:
        raise ValueError("grad_noise must draw its noise from the key, with jax.random.")
    return first
