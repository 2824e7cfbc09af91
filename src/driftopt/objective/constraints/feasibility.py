"""Which points count as feasible, and how the others rank.

The rule is a fixed function of the problem, so a checkpoint need not hold anything about it.
"""

import math
from collections.abc import Sequence

import numpy as np

from driftopt.objective.constraints.parts import Linear, Nonlinear
from driftopt.objective.ledger import rank_of_violation
from driftopt.objective.space import Space

# A constraint may be broken by this much, or by this share of its size if that is below 1,
_TOLERANCE = 1e-9
# but by no more than a change of each coordinate by this share of itself could make up for,
_NUDGE = 1e-7
# or by this many roundings of its terms.
_ROUNDINGS = 32
# The terms are taken to be at most this many times what the landmarks suggest.
_SURPRISE = 100
_LANDMARKS = 3
# Near 0, a coordinate and a row count as this share of their size over the region.
_NEARLY_ZERO = 1e-6


def landmarks(space: Space) -> np.ndarray:
    """A few points of the region, always the same, at which to measure the constraints."""
    rng = np.random.default_rng(0)
    drawn = [space.draw(rng) for _ in range(_LANDMARKS)]
    return np.array([*space.starts[:1], *drawn])


def violations(values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """How far each value is outside its range. NaN is infinitely far."""
    return np.fmin(np.maximum(np.maximum(lower - values, values - upper), 0), math.inf)


class Constraints:
    """All the rows of `lower <= values(x) <= upper`, in the user's units."""

    def __init__(
        self,
        parts: Sequence[Linear | Nonlinear],
        lower: np.ndarray,
        upper: np.ndarray,
        space: Space,
        landmarks: np.ndarray,
    ) -> None:
        self._parts, self._space = parts, space
        self.lower, self.upper = lower, upper
        self.epsilon = max(part.epsilon for part in parts)
        self._rounding = _ROUNDINGS * np.repeat(
            [part.epsilon for part in parts], [part.length for part in parts]
        )
        seen = np.array([*map(self.values, space.chart.to_x(landmarks))])
        self._largest = np.nan_to_num(np.fmax.reduce(np.abs(seen)), nan=math.inf)
        spread = np.fmax.reduce(seen) - np.fmin.reduce(seen)
        #: How much each row varies over the region.
        self.spread = np.where(spread > 0, spread, np.where(self._largest > 0, self._largest, 1))
        self.spread[self.spread == math.inf] = 1
        sides = np.abs([lower, upper])
        size = np.minimum(self.spread, np.where(sides > 0, sides, 1).min(axis=0))
        self._usual_tolerance = _TOLERANCE * np.minimum(size, 1)
        logarithmic = space.chart.logarithmic
        self._logarithmic = np.zeros(space.dimension, bool) if logarithmic is None else logarithmic
        self._floor = _NEARLY_ZERO * self._usual_tolerance
        self._negligible = 0 if self._logarithmic.any() else self._floor
        self._direction = np.random.default_rng(0).uniform(-1, 1, space.dimension)

    def values(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([part.values(x) for part in self._parts])

    def jacobian(self, z: np.ndarray, *, central: bool = False) -> np.ndarray:
        """In search coordinates. What is not finite is 0."""
        jacobian = np.concatenate([part.jacobian(z, central=central) for part in self._parts])
        return np.where(np.isfinite(jacobian), jacobian, 0)

    def tolerance(self, z: np.ndarray, values: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
        """The violation of each row that counts as none, near `z`."""
        terms = np.minimum(np.abs(values) + np.abs(jacobian) @ np.abs(z), self._most_terms(z))
        # Far below the region's scale, the usual tolerance would let a point ignore the row.
        reach = np.abs(jacobian) @ self._nudge(z)
        may_depend = (jacobian != 0) | (reach == 0)[:, None]  # A slope can be lost in rounding.
        spans_decades = (may_depend & self._logarithmic).any(axis=1)
        floor = np.where(spans_decades, 0, self._floor)
        return np.fmax(reach.clip(floor, self._usual_tolerance), self._rounding * terms)

    def excess(self, x: np.ndarray, values: np.ndarray) -> float:
        """The greatest violation that is not tolerated, or 0 if `x` is feasible."""
        gaps = violations(values, self.lower, self.upper)
        if (gaps <= self._negligible).all():
            return 0.0
        space, broken = self._space, gaps > self._usual_tolerance
        z = space.to_z(x)
        # A Jacobian is dear, and mostly the answer is plain without one.
        if broken.any():
            worst = np.where(broken, gaps, 0).argmax()
            is_plain = gaps[worst] > self._rounding[worst] * self._most_terms(z)[worst]
        else:
            nearby = space.chart.to_x(space.clip(z + self._direction * self._nudge(z)))
            is_plain = (gaps <= np.abs(self.values(nearby) - values)).all()
        if space.dimension and not is_plain:
            broken = gaps > self.tolerance(z, values, self.jacobian(z))
        return float(gaps.max(where=broken, initial=0))

    def rank(self, x: np.ndarray, value: float) -> float:
        """`value` if `x` is feasible, and otherwise a number above any value."""
        excess = self.excess(x, self.values(x))
        return rank_of_violation(excess) if excess else value

    def maxcv(self, x: np.ndarray) -> float:
        """The greatest violation, by the user's own functions."""
        return float(violations(self._afresh(x), self.lower, self.upper).max())

    def hold(self, x: np.ndarray) -> bool:
        """Whether the user's own functions agree that `x` is feasible, as far as rounding lets."""
        values = self._afresh(x)
        nearest = values.clip(self.lower, self.upper)
        return not self.excess(x, (values + nearest) / 2)

    def _afresh(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([part.afresh(x) for part in self._parts])

    def _nudge(self, z: np.ndarray) -> np.ndarray:
        size = np.maximum(np.abs(z), _NEARLY_ZERO * self._space.width)
        return _NUDGE * np.where(self._logarithmic, 1, size)

    def _most_terms(self, z: np.ndarray) -> np.ndarray:
        return _SURPRISE * self._largest * np.abs(z / self._space.width).max(initial=1)
