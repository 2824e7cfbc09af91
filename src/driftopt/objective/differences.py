"""Gradients by finite differences that stay within the bounds."""

import numpy as np

from driftopt.objective.plain import Plain
from driftopt.objective.space import Space

# The most numbers in one batch of shifted points, so that memory stays linear in the dimension.
_BATCH_NUMBERS = 2**20


def difference_gradient(
    plain: Plain, space: Space, z: np.ndarray, value: float, step: np.ndarray, *, central: bool
) -> np.ndarray:
    """The gradient at `z`, from one more evaluation for each axis, or two if `central`."""
    room_above, room_below = space.upper - z, z - space.lower
    upward = (room_above >= step) | (room_above >= room_below)
    near = space.clip(z + np.where(upward, step, -step))
    slope = _slopes(plain, space, z, value, near, np.arange(len(z)))

    # The other side serves a central difference, and any axis where the first side is undefined.
    opposite = space.clip(z - (near - z))
    axes = np.flatnonzero((central | ~np.isfinite(slope)) & (opposite != z))
    if len(axes):
        first, second = slope[axes], _slopes(plain, space, z, value, opposite, axes)
        weight = (z - opposite)[axes] / (near - opposite)[axes]
        with np.errstate(invalid="ignore", over="ignore"):
            both = weight * first + (1 - weight) * second
        slope[axes] = np.where(np.isfinite(both), both, np.where(np.isfinite(first), first, second))
    return slope


def _slopes(
    plain: Plain, space: Space, z: np.ndarray, value: float, shifted: np.ndarray, axes: np.ndarray
) -> np.ndarray:
    values: list[float] = []
    rows = max(1, _BATCH_NUMBERS // len(z))
    for first in range(0, len(axes), rows):
        batch = axes[first : first + rows]
        points = np.empty((len(batch), len(z)))
        points[:] = z
        points[np.arange(len(batch)), batch] = shifted[batch]
        values += plain.values(space.chart.to_x(points))
    with np.errstate(all="ignore"):
        return (np.array(values) - value) / (shifted - z)[axes]
