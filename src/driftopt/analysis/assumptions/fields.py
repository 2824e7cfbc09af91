"""The vector fields that the assumptions are about, with the rounding errors that blur them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from driftopt.analysis.assumptions.shells import Probes, norm, unit
from driftopt.analysis.landscape import Landscape
from driftopt.dynamics.gradient_noise import GradientNoise
from driftopt.objective.compiler import compile_function, default_device, place
from driftopt.objective.oracle import Oracle

# `Landscape` compiles a second program for more rows than this.
_ROWS = 512
_COMPILED_ROWS = 256


@dataclass(frozen=True)
class Field:
    """A vector for each probe, such as a gradient."""

    vectors: Callable[[Probes], np.ndarray]
    epsilon: float  # The relative rounding of the function behind it.
    scale: float  # The size of the region of interest, along its shortest side.
    values: Callable[[Probes], np.ndarray] | None = None  # Given if it comes from differences.
    draws: int = 1

    def __call__(self, probes: Probes) -> tuple[np.ndarray, np.ndarray]:
        """The vectors, and a bound on the length of the error in each."""
        vectors = self.vectors(probes)
        errors = 4 * self.epsilon * norm(vectors)
        if self.values:
            steps = self.epsilon ** (1 / 3) * np.maximum(np.abs(probes.points), self.scale)
            errors += 4 * self.epsilon * np.abs(self.values(probes)) * norm(1 / steps)
        return vectors, errors

    def at(self, points: np.ndarray, draw: Any = 0) -> tuple[np.ndarray, np.ndarray]:
        return self(Probes(points, np.zeros_like(points), np.broadcast_to(draw, len(points))))

    def resolution(self, points: np.ndarray) -> np.ndarray:
        """The least distance from each point over which a change in the field means anything."""
        relative = 2 * self.epsilon ** (1 / 3) if self.values else 1e3 * self.epsilon
        return relative * np.abs(points).max(axis=-1) + max(relative, 1e-9) * self.scale

    def resolved(self, probes: Probes, margin: float = 1) -> Probes:
        """The probes, with no span shorter than `margin` times the resolution."""
        lengths = np.maximum(norm(probes.spans), margin * self.resolution(probes.points))
        return probes._replace(spans=unit(probes.spans) * lengths[..., None])


def exact_gradient(landscape: Landscape, scale: float, *, differenced: bool) -> Field:
    def rows(method: Callable[[np.ndarray], np.ndarray], *shape: int) -> Callable[[Probes], Any]:
        return lambda probes: _where_defined(method, probes.points, shape)

    gradients = rows(landscape.gradients, landscape.dimension)
    return Field(
        gradients, landscape.epsilon, scale, rows(landscape.values) if differenced else None
    )


def batch_gradient(oracle: Oracle, batches: Any, scale: float) -> Field:
    """The gradient on each of `batches`, which are stacked along a first axis."""
    draws = len(jax.tree.leaves(batches)[0])

    def batch(stack: Any, draw: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf[draw], stack)

    if (traced := oracle.traced(batch(batches, 0))) and (program := traced.gradient):

        def gradient(x: jax.Array, span: jax.Array, draw: jax.Array, operands: Any) -> jax.Array:
            return program.on(operands[0], x, batch(operands[1], draw))[-1]

        vectors = _compiled(("batch", traced.key), gradient, (program.constants, batches))
        return Field(vectors, program.epsilon, scale, draws=draws)

    def each(method: Callable[[np.ndarray, Any], Any]) -> Callable[[Probes], np.ndarray]:
        return lambda probes: np.array(
            [method(x, batch(batches, draw)) for x, _, draw in zip(*probes, strict=True)]
        )

    vectors = each(lambda x, batch: oracle.evaluate(x, batch)[1])
    values = None if oracle.has_gradient else each(oracle.value)
    return Field(vectors, float(np.finfo(oracle.dtype).eps), scale, values, draws)


def added_noise(
    noise: GradientNoise, key: np.ndarray, dtype: np.dtype
) -> Callable[[Probes], np.ndarray]:
    """What `simulate` adds to a gradient. A draw is the same noise at every point."""

    def draw(x: jax.Array, span: jax.Array, number: jax.Array, operands: Any) -> jax.Array:
        index = jnp.arange(len(x), dtype=jnp.uint32)[None]
        constants, key = operands
        return noise(constants, key, number.astype(jnp.uint32), index, x.astype(dtype)[None])[0]

    return _compiled(("noise", noise.key, dtype), draw, (noise.constants, key))


def derivatives(landscape: Landscape) -> Callable[[Probes], np.ndarray]:
    """A value, repeated to fill a row, and a row for each of three orders of derivative.

    The second and third are taken along the span, leaving one direction free.
    """
    assert landscape.traced
    assert landscape.traced.gradient
    program = landscape.traced.gradient

    def rows(x: jax.Array, span: jax.Array, draw: jax.Array, constants: Any) -> jax.Array:
        def along(function: Callable[[jax.Array], Any]) -> Callable[[jax.Array], Any]:
            return lambda x: jax.jvp(function, (x,), (span / jnp.linalg.norm(span),))

        (((value, first), (_, second)), (_, (_, third))) = along(
            along(lambda x: program(constants, x))
        )(x)
        return jnp.stack([jnp.broadcast_to(value, x.shape), first, second, third])

    return _compiled(("derivatives", landscape.traced.key), rows, program.constants)


def _compiled(
    key: Hashable, function: Callable[..., jax.Array], operands: Any
) -> Callable[[Probes], np.ndarray]:
    """`function(point, span, draw, operands)`, for any number of probes and compiled once."""
    device, mapped = default_device(), jax.vmap(function, in_axes=(0, 0, 0, None))
    with jax.enable_x64(True):
        operands = place(operands, device)

    def evaluate(probes: Probes) -> np.ndarray:
        count = len(probes.points)
        padded = np.resize(np.arange(count), (-(-count // _COMPILED_ROWS), _COMPILED_ROWS))
        with jax.enable_x64(True):
            first = *probes.take(padded[0]), operands
            call = compile_function(("probes", key), mapped, *first, device=device, small=False)
            parts = [np.asarray(call(*probes.take(rows), operands), float) for rows in padded]
        return np.concatenate(parts)[:count]

    return evaluate


def _where_defined(
    method: Callable[[np.ndarray], np.ndarray], points: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """NaN stands for the error that `math.log` and its like raise outside their domains."""
    if len(points) <= _ROWS:
        try:
            return method(points)
        except ValueError:
            if len(points) == 1:
                return np.full((1, *shape), np.nan)
    halves = np.array_split(points, 2)
    return np.concatenate([_where_defined(method, half, shape) for half in halves])
