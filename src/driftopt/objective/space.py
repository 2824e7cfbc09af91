"""The coordinates that a search moves in, and their natural lengths.

Search coordinates `z` are the user's coordinates `x` without the fixed ones, and with logarithms
in place of those whose range spans decades.
"""

from typing import Any, NamedTuple

import numpy as np

from driftopt.objective.domain import Domain

# A positive range with this ratio or more is searched in logarithms.
_DECADES_RATIO = 1e3
# A box this many times wider than x0 suggests is a guard rail, and says nothing about scale.
_LOOSE_RATIO = 1e3
# The standard deviation of log|x0| above which the entries of x0 are taken to have different
# units. Random normal entries give 1.1.
_MIXED_UNITS_SPREAD = 2.0
# How much further than x0 suggests to look, at times, when nothing else says how far.
_UNBOUNDED_REACH = 30.0
# An x0 this small may stand for zero, so searches at times begin as far away as they would from 0.
_NEARLY_ZERO = 1e-7
# An entry of x0 smaller than any constant of physics does stand for zero.
_ZERO = 1e-45
# A bound beyond this, such as the largest float, stands for none. Its square would overflow.
_NEARLY_INFINITE = 1e150


class Chart(NamedTuple):
    """The map from `z` to `x`. It runs in NumPy and in JAX; a part that is not needed is None."""

    lower: Any
    upper: Any
    logarithmic: Any  # Which of z are logarithms.
    faces: Any  # The bounds of the free coordinates, as x.
    fixed: Any  # The values of the fixed coordinates.
    order: Any  # Where each of x stands in the free coordinates followed by the fixed.
    free: Any  # Which of x are free.

    def to_x(self, z: Any, xp: Any = np) -> Any:
        """The user's coordinates of `z`, with bounds met exactly."""
        if self.logarithmic is not None:
            low, high = self.faces
            x = xp.where(self.logarithmic, xp.exp(xp.where(self.logarithmic, z, 0)), z)
            z = xp.where(z <= self.lower, low, xp.where(z >= self.upper, high, x.clip(low, high)))
        if self.fixed is not None:
            fixed = xp.broadcast_to(self.fixed, z.shape[:-1] + self.fixed.shape)
            z = xp.concatenate([z, fixed], axis=-1)[..., self.order]
        return z

    def pull_back(self, x: Any, gradient: Any, xp: Any = np) -> Any:
        """The gradient in `z`, from the gradient in `x`."""
        if self.fixed is not None:
            x, gradient = x[..., self.free], gradient[..., self.free]
        if self.logarithmic is not None:
            gradient = gradient * xp.where(self.logarithmic, x, 1)
        return gradient


class Space:
    """A chart, the region in which searches begin, and that region's `width` along each axis."""

    def __init__(self, domain: Domain, *, logarithms: bool = False) -> None:
        free = domain.lower < domain.upper
        self.layout = domain.layout
        self.domain, self._free = domain, free
        self._faces = low, high = domain.lower[free], domain.upper[free]
        boxed = (low > -_NEARLY_INFINITE) & (high < _NEARLY_INFINITE)
        self._logarithmic = logarithms & boxed & (low > 0) & (high / _DECADES_RATIO >= low)
        self.lower, self.upper = self._free_to_z(low), self._free_to_z(high)
        self.dimension = len(low)
        self.starts = self.to_z(domain.starts)

        x0 = domain.starts[0] if len(domain.starts) else _plain_point(domain)
        scale = (_scale_of(x0, domain) if domain.scale is None else domain.scale)[free]
        if domain.scale is None and not len(domain.starts):  # A bound of 1e-9 means "positive".
            scale = np.maximum(scale, 1)
        half_box = np.where(boxed, self.upper / 2 - self.lower / 2, np.inf)
        informed = len(domain.starts) > 0 or domain.scale is not None
        local = ~boxed | (informed & ~self._logarithmic & (half_box / _LOOSE_RATIO > scale))
        # Searches begin within `_near` of the centre, and at times as far away as `_far`.
        self._near = np.where(local, scale, half_box)
        reach = scale
        if domain.scale is None:
            reach = np.where(scale < _NEARLY_ZERO, 1, _UNBOUNDED_REACH * scale)
        self._far = np.where(boxed, np.where(local, 2 * half_box, half_box), reach)
        self._centre = np.where(local, x0[free], np.where(boxed, self.lower, 0) + self._near)
        self.width = 2 * self._near

        fixed, curved = not free.all(), self._logarithmic.any()
        self.chart = Chart(
            self.lower,
            self.upper,
            self._logarithmic if curved else None,
            self._faces if curved else None,
            domain.lower[~free] if fixed else None,
            np.argsort(np.argsort(~free, kind="stable")) if fixed else None,
            np.flatnonzero(free) if fixed else None,
        )
        self._widens = bool((self._far > self._near).any())
        self._region = low, span = self._within(self._near)
        # The middle of a box, or without one, as near to the origin as searches begin.
        self.middle = np.where(local, np.clip(0, low, low + span), self._centre)

    def to_z(self, x: np.ndarray) -> np.ndarray:
        """The search coordinates of `x`."""
        return self._free_to_z(self.free(x))

    def free(self, x: np.ndarray) -> np.ndarray:
        """Of numbers for the user's coordinates, those for the ones that are not fixed."""
        return x[..., self._free]

    def spread(self, free: np.ndarray) -> np.ndarray:
        """One number for each of the user's coordinates, with 0 for the fixed ones."""
        spread = np.zeros(self.layout.size)
        spread[self._free] = free
        return spread

    def allows(self, x: np.ndarray) -> np.ndarray:
        """Which of the user's coordinates `x` are finite and within their bounds."""
        return (self.domain.lower <= x) & (x <= self.domain.upper) & np.isfinite(x)

    def clip(self, z: np.ndarray, axis: int | slice = slice(None)) -> np.ndarray:
        """The nearest point within the bounds, or within those of one axis."""
        return np.minimum(np.maximum(z, self.lower[axis]), self.upper[axis])

    def inward(self, z: np.ndarray) -> np.ndarray:
        """For each axis, 1 or -1: the side of `z` with more room."""
        return np.where(self.upper - z > z - self.lower, 1, -1)

    def draw(
        self,
        rng: np.random.Generator,
        quantiles: np.ndarray | None = None,
        axis: int | slice = slice(None),
    ) -> np.ndarray:
        """A random point to begin from, or the given quantiles along one axis."""
        quantiles = rng.random(self.dimension) if quantiles is None else quantiles
        low, span = self._region
        if self._widens and (widening := 3 * rng.random() - 1) > 0:
            # A third near, a third far, and a third spread over the scales between.
            low, span = self._within(self._near * (self._far / self._near) ** min(widening, 1))
        z = low[axis] + span[axis] * quantiles
        if self.chart.logarithmic is not None and rng.random() < 0.25:
            # A bound such as 1e-9 often just means "positive", so the top decade gets extra draws.
            z = np.where(self._logarithmic[axis], self.upper[axis] + np.log(quantiles + 1e-300), z)
        return self.clip(z, axis)

    def _within(self, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low = self.clip(self._centre - radius)
        return low, self.clip(self._centre + radius) - low

    def _free_to_z(self, x: np.ndarray) -> np.ndarray:
        return np.log(x, where=self._logarithmic, out=np.array(x))


def _plain_point(domain: Domain) -> np.ndarray:
    """Stands in for a missing x0 along open axes."""
    return np.clip(0.0, domain.lower, domain.upper)


def _scale_of(x0: np.ndarray, domain: Domain) -> np.ndarray:
    """How far to look along each axis, judging by the size of `x0`."""
    scale = np.ones_like(x0)
    for slot in domain.layout.slots:
        sizes = np.abs(x0[slot.span])
        known = sizes[sizes > _ZERO]
        if len(known) and np.log(known).std() > _MIXED_UNITS_SPREAD:
            scale[slot.span] = np.where(sizes > _ZERO, sizes, 1)
        elif len(known):
            scale[slot.span] = known.max() * np.sqrt(np.mean((known / known.max()) ** 2))
    return scale
