"""How fast the energy grows far away, which no box can tell."""

import itertools
import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from driftopt.analysis.grid.energy import Energy, unnormalizable
from driftopt.analysis.grid.simplex import descend

_RADII = np.array([1.0, 16.0, 256.0])
# Directions that are followed downhill, for each axis.
_FOLLOWED = 3
# The rise beyond which the end of a slope hardly matters.
_LONG_SLOPE = 400
# A slope that falls by more than this from one radius to the next is on its way to zero.
_STEADY = 0.98


class Tails(NamedTuple):
    """A tail of slope s has a continuous spectrum, which begins at s**2 / 4."""

    rate: float
    error: float  # Relative.


_STEEP = Tails(math.inf, 0.0)


def read_tails(energy: Energy, far: float) -> Tails:
    """Follow the lowest way out, beyond the distance `far`. Raises if it rises too slowly."""
    if np.isinf(_slopes(energy, far * _RADII[-1], _compass(energy.dimension))).all():
        return _before_wall(energy, far)
    points, heights = zip(*(_lowest_at(energy, far * radius) for radius in _RADII), strict=True)
    if not np.isfinite(heights).all():
        return _STEEP
    distances, rises = np.linalg.norm(points, axis=1), np.diff(heights)
    near, slope = rises / np.diff(distances)
    where = f"on the way to {energy.where(points[-1])}"
    if rises[-1] <= math.log(distances[-1] / distances[-2]) * (1 + 1e-6):
        raise unnormalizable(f"The objective grows too slowly, or not at all, {where}")
    if slope < _STEADY * near:
        raise ValueError(
            f"The objective grows less than linearly {where}, so the Poincaré constant is infinite "
            "and no rate above 0 has a potential. Give bounds, or add a term that grows."
        )
    return Tails(slope**2 / 4, 2 * abs(1 - near / slope))


def _before_wall(energy: Energy, far: float) -> Tails:
    """A long straight slope is as good as a tail, though it ends at a bound or in overflow."""
    compass, radii = _compass(energy.dimension), far * _RADII[-1] / 2.0 ** np.arange(64)
    rises = _slopes(energy, radii[:, None, None], compass).min(axis=1) * radii
    last = np.isfinite(rises).argmax()
    if not _LONG_SLOPE < rises[last] < math.inf:
        return _STEEP
    points, heights = zip(*(_lowest_at(energy, radii[last] / k) for k in (8, 4, 2)), strict=True)
    near, slope = np.diff(heights) / np.diff(np.linalg.norm(points, axis=1))
    change, shortness = abs(1 - near / slope), (2 * math.pi / heights[-1]) ** 2
    return Tails(slope**2 / 4, 2 * change + shortness) if change < 1e-3 else _STEEP


def _lowest_at(energy: Energy, radius: float) -> tuple[np.ndarray, float]:
    """The lowest point at about this distance, and its height."""
    slope, directions = partial(_slopes, energy, radius), _compass(energy.dimension)
    directions = directions[np.argsort(slope(directions))[: _FOLLOWED * energy.dimension]]
    slopes = slope(directions)
    if energy.dimension > 1:
        directions, slopes, _ = descend(slope, directions, np.full_like(directions, 0.1), 0.0)
    point = _place(energy, radius, directions[slopes.argmin()])
    return point, float(slopes.min() * np.linalg.norm(point)) if point.any() else math.inf


def _compass(dimension: int) -> np.ndarray:
    cube = np.array(list(itertools.product(np.linspace(-1, 1, 9), repeat=dimension)))
    return cube[np.abs(cube).max(axis=1) == 1]


def _place(energy: Energy, radius: Any, directions: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(directions, axis=-1, keepdims=True)
    return np.clip(radius * directions / np.fmax(lengths, 1e-300), *energy.bounds)


def _slopes(energy: Energy, radius: Any, directions: np.ndarray) -> np.ndarray:
    """The mean slope from the origin. It is infinite where a bound is in the way."""
    points = _place(energy, radius, directions)
    distances = np.linalg.norm(points, axis=-1, keepdims=True)
    return np.where(distances > radius / 2, energy.walled(points)[..., None] / distances, np.inf)[
        ..., 0
    ]
