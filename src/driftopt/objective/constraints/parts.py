"""One constraint as the user gave it: its values, and their Jacobian in search coordinates."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from cachetools import FIFOCache

from driftopt.objective.audit import disagreement
from driftopt.objective.calls import as_compiled_calls
from driftopt.objective.convention import first_call, trace_if_possible
from driftopt.objective.differences import difference_gradient, difference_step, take_differences
from driftopt.objective.plain import Plain, Tally
from driftopt.objective.residuals import Residuals
from driftopt.objective.space import Space

_EPSILON, _FLOAT32_EPSILON = (float(np.finfo(kind).eps) for kind in (np.float64, np.float32))
# Larger values count as this, so that an infinite one can be compared with an infinite side.
_HUGE = 1e150
# Repeated calls that differ by less than this many roundings differ as threaded sums do.
_REPEATABLE = 1e3
# The share by which a slope and its difference quotient may differ.
_SLOPE_TOLERANCE = 0.1


@dataclass(frozen=True)
class Output(Residuals):
    """A constraint's function. It returns a vector as a fit's does, but of real numbers."""

    def settled(self, returned: Any) -> Output:
        return replace(self, length=self.output(returned).size)

    def rows(self, returned: Any, count: int, xp: Any = np) -> Any:
        if type(returned) is not np.ndarray or returned.dtype != float:
            if np.ma.isMaskedArray(returned):
                returned = returned.astype(float).filled(np.nan)
            returned = self._numbers(returned, self.name, xp)
            if returned.dtype.kind in "bc":
                raise TypeError(
                    f"{self.name} returned {returned.dtype} values; return real numbers that "
                    "show how far x is from the limit, such as 1 - x[0] for x[0] <= 1."
                )
        return super().rows(returned, count, xp)


class Linear:
    epsilon = _EPSILON

    def __init__(self, matrix: np.ndarray, space: Space) -> None:
        self._matrix, self._chart, self.length = matrix, space.chart, len(matrix)

    def values(self, x: np.ndarray) -> np.ndarray:
        return self._matrix @ x

    afresh = values

    def jacobian(self, z: np.ndarray, *, central: bool) -> np.ndarray:
        return self._chart.pull_back(self._chart.to_x(z), self._matrix)


class Nonlinear:
    """Its Jacobian is the user's, or JAX's, or else from differences."""

    def __init__(
        self,
        function: Output,
        space: Space,
        landmarks: np.ndarray,
        *,
        jit: bool | None,
        caller_x64: bool,
    ) -> None:
        points, plain = space.chart.to_x(landmarks), Plain(function, Tally())
        for _ in points:  # A lone NaN does not show how many rows there are.
            first_call(plain, points[0], caller_x64=caller_x64)
            if np.isfinite(function.output(plain.returned)).any():
                break
            plain.function, points = function, np.roll(points, -1, axis=0)
        else:
            first_call(plain, points[0], caller_x64=caller_x64)
        # jit=True insists on the objective only, which may well go with NumPy constraints.
        traced, _ = trace_if_possible(plain, points[0], jit and None, caller_x64=caller_x64)
        assert isinstance(plain.function, Output)
        self._original = plain.function
        self._function: Any = plain.function
        self._space, self.length = space, self._original.length
        # A difference of the objective and one of a constraint go to the same points.
        self._recent: FIFOCache[bytes, np.ndarray] = FIFOCache(2 * space.dimension + 16)

        first = self._original.output(plain.returned).clip(-_HUGE, _HUGE)  # A copy, too.
        seen = np.array([*map(self.values, points)])
        self.epsilon = traced.value.epsilon if traced else _precision(plain.returned, seen)
        self._rounding = _REPEATABLE * self.epsilon * np.fmax.reduce(np.abs(seen))
        self._check_repeat(first, seen[0])
        self._witness: tuple[np.ndarray, np.ndarray] | None = None
        if traced:
            self._function = as_compiled_calls(self._original, traced)
        elif function.jac and space.dimension:
            self._check_jacobian(landmarks[-1])
        # A row that has not changed may read what the objective leaves, once that has been called.
        if not traced and (seen == seen[0]).all(axis=0).any():
            self._witness = points[0], seen[0]

    def values(self, x: np.ndarray) -> np.ndarray:
        if (values := self._recent.get(key := x.tobytes())) is None:
            values = self._recent[key] = _values(self._function, x)
        return values

    def afresh(self, x: np.ndarray) -> np.ndarray:
        """From a new call of the user's own function."""
        return _values(self._original, x)

    def jacobian(self, z: np.ndarray, *, central: bool) -> np.ndarray:
        if self._witness:
            (point, values), self._witness = self._witness, None
            self._check_repeat(values, self.afresh(point))
        function, space = self._function, self._space
        x = space.chart.to_x(z)
        if function.jac:
            try:
                (jacobian,) = function.flat_gradient(_call(function, function.jac, x))
            except (TypeError, ValueError) as error:
                error.add_note(f"This is the jac of {function.name}.")
                raise
            return space.chart.pull_back(x, np.asarray(jacobian, dtype=float))
        step = difference_step(z, space.width, self.epsilon, central=central)
        request = difference_gradient(space, z, self.values(x), step, central=central)
        return take_differences(lambda rows: [*map(self.values, rows)], space, {0: request})[0]

    def _check_repeat(self, first: np.ndarray, second: np.ndarray) -> None:
        if (np.abs(first - second) > self._rounding).any():
            raise ValueError(
                f"{self._original.name} gave {first} and then {second} at one point, so no point "
                "can be said to meet it. Make it depend on x alone: seed its random numbers anew "
                "in each call, and look up by x any result that it shares with the objective."
            )

    def _check_jacobian(self, z: np.ndarray) -> None:
        space = self._space
        direction = np.random.default_rng(0).uniform(0.5, 1, len(z)) * space.width
        here = self.values(space.chart.to_x(z))[:, None]
        trial = space, z, here, self.jacobian(z, central=False), direction
        if fault := disagreement(
            self.values, *trial, epsilon=self.epsilon, tolerance=_SLOPE_TOLERANCE
        ):
            raise ValueError(f"The jac of {self._function.name} disagrees with its fun: {fault}")


def _values(function: Output, x: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(function.output(_call(function, function.fun, x)), -_HUGE), _HUGE)


def _call(function: Output, callable_: Any, x: np.ndarray) -> Any:
    with jax.enable_x64(function.x64):
        return callable_(function.argument(x.copy()), *function.args)


def _precision(returned: Any, seen: np.ndarray) -> float:
    """Judged by the type, or by the digits of values that have more than a round number's."""
    with np.errstate(over="ignore"):
        short = (seen.astype(np.float32) == seen) & (seen.astype(np.float16) != seen)
    short &= seen != seen.round()
    is_float32 = np.asarray(returned).dtype == np.float32 or short[1:].all(axis=0).any()
    return _FLOAT32_EPSILON if is_float32 else _EPSILON
