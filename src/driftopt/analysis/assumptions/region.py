"""Where to search: about the region of interest and its minima, and out to where all is finite."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from driftopt.analysis.assumptions.fields import Field
from driftopt.analysis.assumptions.shells import REACH, Shells, norm, unit

_DESCENT_STEPS = 120
#: With less reach than this, growth from shell to shell says nothing about infinity.
LEAST_REACH = 2


def lay_shells(
    gradient: Field, centre: np.ndarray, half: np.ndarray, width: int, rng: np.random.Generator
) -> Shells:
    """Shells about the box `centre +- half`, widened to hold the minima to which it drains."""
    samples = centre + half * rng.uniform(-1, 1, (2 * width, len(centre)))
    minima, settled = _descend(gradient, samples[: -(-width // 2)], float(norm(half)))
    radius = float(max([norm(half), *norm(minima[settled] - centre)]))
    # Kinks lie at minima, and at the origin. A gradient exactly on one may be NaN.
    corners = np.array([0 * centre, centre]) + 1e-12 * (samples[:2] - centre)
    marks = np.r_[minima[settled], corners]
    seeds = np.r_[marks, samples, centre + (samples - centre) * rng.random((2 * width, 1))]
    # The size of the region may come from an x0 such as 1e-17, which stands for zero.
    return Shells(centre, radius, REACH / min(radius, 1), seeds, width, rng)


def while_finite(
    shells: Shells, evaluate: Callable[[np.ndarray], np.ndarray]
) -> tuple[Shells, np.ndarray | None]:
    """The shells, cut short of overflow and of the domain's edge, and the point that cut them."""
    factors = np.repeat(2.0 ** np.arange(-2, np.log2(2 * shells.reach) + 1), 2 * shells.width)
    directions = unit(shells.rng.normal(size=(len(factors), len(shells.centre))))
    directions[1::2] = -directions[::2]
    points = shells.centre + shells.radius * factors[:, None] * directions
    broken = np.flatnonzero(~np.isfinite(norm(evaluate(points))))
    if not broken.size:
        return shells, None
    return replace(shells, reach=max(factors[broken[0]] / 2, 1)), points[broken[0]]


def _descend(gradient: Field, points: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Where steepest descent ends, and whether it came to rest. It closes in on kinks too."""
    steps, last = np.full((len(points), 1), size / 10), np.zeros_like(points)
    for _ in range(_DESCENT_STEPS):
        slope = unit(np.nan_to_num(gradient.at(points)[0], posinf=0, neginf=0))
        steps *= np.where(np.vecdot(slope, last) > 0, 1.3, 0.5)[:, None]
        points, last = points - steps * slope, slope
        if (steps[:, 0] < gradient.resolution(points) / 100).all():
            break
    # Where the gradient only underflowed, there is no minimum.
    return points, (steps[:, 0] < size / 10) & (norm(last) > 0)
