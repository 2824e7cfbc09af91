"""The user's function as values and derivatives, for many flat points at once."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from driftopt.objective.compiler import compile_function, default_device, place
from driftopt.objective.convention import first_call, trace_if_possible
from driftopt.objective.domain import Domain
from driftopt.objective.function import read_function
from driftopt.objective.plain import Plain, Tally
from driftopt.objective.program import Program
from driftopt.objective.space import Space

# A compiled call takes one of two numbers of rows, so that any number of points compiles twice.
_FEW_ROWS, _MANY_ROWS = 64, 8192
# The most numbers in any one array of such a call.
_BATCH_NUMBERS = 2**21


class Landscape:
    """Each method takes points as the rows of a matrix, and returns float64 NumPy arrays.

    A `jax.numpy` function is compiled and differentiated. Any other is called as it is, and
    differenced within the bounds. NaN and infinity come back as they are, without a warning.
    """

    def __init__(
        self,
        fun: Callable[..., Any],
        domain: Domain,
        *,
        args: Any = (),
        jac: Callable[..., Any] | bool | None = None,
        jit: bool | None = None,
        vectorized: bool = False,
    ) -> None:
        self.domain, self.layout, self.dimension = domain, domain.layout, domain.layout.size
        #: `x0`, or else the middle of the bounds, or else as near to the origin as they allow.
        self.start: np.ndarray = domain.starts[0] if len(domain.starts) else _middle(domain)
        function = read_function(fun, self.layout, args, jac, vectorized=vectorized)
        self._plain = Plain(function, Tally())
        caller_x64 = bool(jax.enable_x64.value)
        with np.errstate(all="ignore"):
            first_call(self._plain, self.start, caller_x64=caller_x64)
            returned = getattr(self._plain.returned, "dtype", np.dtype(float))
            self.traced, _ = trace_if_possible(self._plain, self.start, jit, caller_x64=caller_x64)
        #: The relative rounding of the values.
        self.epsilon = float(jnp.finfo(returned if returned.kind == "f" else float).eps)
        if self.traced:
            self.epsilon = self.traced.value.epsilon
        #: Whether derivatives come from JAX. If not, the second ones have half the digits.
        self.differentiable = bool(self.traced and self.traced.gradient)
        self._calls: dict[tuple[str, int], Callable[[np.ndarray], Any]] = {}
        self._widest = max(self.traced.value.sizes) if self.traced else 1

    def values(self, points: np.ndarray) -> np.ndarray:
        """Of shape `(n,)`."""
        if self.traced:
            return self._compiled("value", self.traced.value, lambda f: f, points, ())
        return self._plain_values(points)

    def gradients(self, points: np.ndarray) -> np.ndarray:
        """Of shape `(n, d)`."""
        if self.traced and self.traced.gradient:
            shape = (self.dimension,)
            return self._compiled("gradient", self.traced.gradient, lambda g: g, points, shape)
        if not self._plain.function.jac or not len(points):
            return self._differences(self.values, points, self.epsilon ** (1 / 3))
        with np.errstate(all="ignore"):
            _, given = self._plain.evaluate(points, [math.inf] * len(points))
        return np.array([np.full(self.dimension, np.nan) if g is None else g for g in given])

    def hessians(self, points: np.ndarray) -> np.ndarray:
        """Of shape `(n, d, d)`."""
        if self.traced and self.traced.gradient:
            shape = (self.dimension, self.dimension)
            return self._compiled("hessian", self.traced.gradient, jax.jacfwd, points, shape)
        step = self.epsilon ** (1 / 3 if self._plain.function.jac else 1 / 4)
        rough = self._differences(self.gradients, points, step)
        with np.errstate(all="ignore"):
            return (rough + rough.swapaxes(1, 2)) / 2

    def laplacians(self, points: np.ndarray) -> np.ndarray:
        """Of shape `(n,)`. It never holds more than a few Hessians."""
        rows = max(1, _BATCH_NUMBERS // self.dimension**2)
        parts = np.split(points, range(rows, len(points), rows))
        return np.concatenate([np.einsum("nii->n", self.hessians(part)) for part in parts])

    def lengths(self, points: np.ndarray) -> np.ndarray:
        """For each coordinate, the length that a difference's step is a share of."""
        unit = self.scale if self.domain.scale is not None else np.minimum(self.scale, 1)
        return np.maximum(np.abs(points), unit * (self.domain.lower < self.domain.upper))

    @cached_property
    def scale(self) -> np.ndarray:
        """How far to look along each axis. Along a fixed one it is 1, which means nothing."""
        scale = np.ones(self.dimension)
        scale[self.domain.lower < self.domain.upper] = Space(self.domain).width / 2
        return scale

    def _plain_values(self, points: np.ndarray) -> np.ndarray:
        try:
            with np.errstate(all="ignore"):
                return np.array(self._plain.values(points) if len(points) else [], dtype=float)
        except ArithmeticError:  # `math.exp` raises where NumPy gives infinity.
            if len(points) == 1:
                return np.array([math.nan])
        return np.concatenate([self._plain_values(half) for half in np.array_split(points, 2)])

    def _compiled(
        self,
        name: str,
        program: Program,
        transform: Callable[[Any], Any],
        points: np.ndarray,
        shape: tuple[int, ...],
    ) -> np.ndarray:
        """`transform` of the program's last output, at each point."""
        most = max(1, _BATCH_NUMBERS // (self._widest * math.prod(shape[1:])))
        rows = min(most, _FEW_ROWS if len(points) <= 8 * _FEW_ROWS else _MANY_ROWS)
        batch = np.empty((rows, self.dimension))
        results = np.empty((len(points), *shape))
        with jax.enable_x64(True):
            if (name, rows) not in self._calls:
                self._calls[name, rows] = self._compile(name, program, transform, batch)
            for first in range(0, len(points), rows):
                part = points[first : first + rows]
                batch[: len(part)], batch[len(part) :] = part, part[0]
                results[first : first + rows] = np.asarray(self._calls[name, rows](batch))[
                    : len(part)
                ]
        return results

    def _compile(
        self, name: str, program: Program, transform: Callable[[Any], Any], batch: np.ndarray
    ) -> Callable[[np.ndarray], Any]:
        def mapped(points: jax.Array, constants: list[Any]) -> jax.Array:
            return jax.vmap(transform(lambda x: program(constants, x)[-1]))(points)

        assert self.traced
        device = default_device()
        constants = place(program.constants, device)
        key = ("landscape", name, self.traced.key)
        call = compile_function(key, mapped, batch, constants, device=device, small=False)
        return lambda points: call(points, constants)

    def _differences(
        self, evaluate: Callable[[np.ndarray], np.ndarray], points: np.ndarray, step: float
    ) -> np.ndarray:
        """Central differences along a new last axis. A bound cuts the step on its side."""
        lower, upper = self.domain.lower, self.domain.upper
        steps = step * self.lengths(points)
        slopes = []
        with np.errstate(all="ignore"):
            for axis in range(self.dimension):
                above, below = points.copy(), points.copy()
                above[:, axis] = np.minimum(points[:, axis] + steps[:, axis], upper[axis])
                below[:, axis] = np.maximum(points[:, axis] - steps[:, axis], lower[axis])
                rise = evaluate(above) - evaluate(below)
                run = (above - below)[:, axis] if lower[axis] < upper[axis] else 1
                slopes.append((rise.T / run).T)
        return np.stack(slopes, axis=-1)


def _middle(domain: Domain) -> np.ndarray:
    boxed = np.isfinite(domain.lower) & np.isfinite(domain.upper)
    middle = np.where(boxed, domain.lower, 0) / 2 + np.where(boxed, domain.upper, 0) / 2
    return np.clip(middle, domain.lower, domain.upper)
