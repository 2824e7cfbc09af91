"""How fast the energy grows far away, which no box can tell."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from driftopt.analysis.grid.energy import Energy, unnormalizable
from driftopt.analysis.grid.simplex import descend

_RADII = np.array([1.0, 16.0, 256.0])
_DIRECTIONS_FOLLOWED = 3
# A slope that falls by more than this from one radius to the next is on its way to zero.
_STEADY = 0.98


class Tails(NamedTuple):
    """A tail of slope s has a continuous spectrum, which begins at s**2 / 4."""

    rate: float
    error: float  # Relative.


def read_tails(energy: Energy, far: float) -> Tails:
    """Follow the lowest way out, beyond the distance `far`. Raises if it rises too slowly."""
    if np.abs(energy.bounds).max() < far * _RADII[-1]:
        return Tails(math.inf, 0.0)
    points, heights = zip(*(_lowest_at(energy, far * radius) for radius in _RADII), strict=True)
    if not np.isfinite(heights).all():
        return Tails(math.inf, 0.0)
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


def _lowest_at(energy: Energy, radius: float) -> tuple[np.ndarray, float]:
    def place(directions: np.ndarray) -> np.ndarray:
        lengths = np.linalg.norm(directions, axis=-1, keepdims=True)
        return np.clip(radius * directions / np.fmax(lengths, 1e-300), *energy.bounds)

    def slope(directions: np.ndarray) -> np.ndarray:
        points = place(directions)
        distances = np.linalg.norm(points, axis=-1)
        return np.where(distances > radius / 2, energy.walled(points) / distances, np.inf)

    ticks = np.linspace(-1, 1, 9)
    cube = np.array(list(itertools.product(ticks, repeat=energy.dimension)))
    directions = cube[np.abs(cube).max(axis=1) == 1]
    directions = directions[
        np.argsort(slope(directions))[: _DIRECTIONS_FOLLOWED * energy.dimension]
    ]
    slopes = slope(directions)
    if energy.dimension > 1:
        directions, slopes, _ = descend(slope, directions, np.full_like(directions, 0.1), 0.0)
    point = place(directions[slopes.argmin()])
    return point, float(slopes.min() * np.linalg.norm(point)) if point.any() else math.inf
