"""Gradients by finite differences that stay within the bounds."""

from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from driftopt.objective.plain import in_one_call
from driftopt.objective.space import Space

# The most numbers in one batch of shifted points, so that memory stays linear in the dimension.
_BATCH_NUMBERS = 2**20
_LEAST_SHARE = 1e-3
# A coordinate nearer to zero than this share of its natural length is differenced as if that far.
_LEAST_SIZE = 1e-2


#: Yields points and gets back their values, so that several can share their calls.
type Differences = Generator[np.ndarray, np.ndarray, np.ndarray]


def take_differences(
    values: Callable[[np.ndarray], Any], space: Space, requests: dict[int, Differences]
) -> dict[int, np.ndarray]:
    """The gradient that each of `requests` comes to."""
    gradients: dict[int, np.ndarray] = {}
    replies: dict[int, Any] = dict.fromkeys(requests)
    while True:
        asked = {}
        for key, reply in replies.items():
            try:
                asked[key] = space.chart.to_x(requests[key].send(reply))
            except StopIteration as stop:
                gradients[key] = stop.value
        if not asked:
            return gradients
        replies = in_one_call(values, asked)


def difference_step(
    z: np.ndarray, metric: np.ndarray, granularity: float, *, central: bool
) -> np.ndarray:
    """Each step balances the error of rounding against that of curvature."""
    size = np.maximum(np.abs(z), _LEAST_SIZE * metric)
    step = np.minimum(size, metric) * granularity ** (1 / 3 if central else 1 / 2)
    return np.maximum(step, 16 * granularity * size)


def difference_gradient(
    space: Space, z: np.ndarray, value: Any, step: np.ndarray, *, central: bool
) -> Differences:
    """The gradient at `z`, from one more evaluation for each axis, or two if `central`.

    If each value is a vector, this is their Jacobian.
    """
    room_above, room_below = space.upper - z, z - space.lower
    upward = (room_above >= step) | (room_above >= room_below)
    near = space.clip(z + np.where(upward, step, -step))
    slope = yield from _slopes(z, value, near, np.arange(len(z)))

    # The other side serves a central difference, and any axis where the first side is undefined.
    undefined = ~np.isfinite(slope).reshape(-1, len(z)).all(axis=0)
    if not (central or undefined.any()):
        return slope
    opposite = space.clip(z - (near - z))
    # A bound may cut it so short that its quotient is all rounding.
    is_usable = np.abs(opposite - z) > _LEAST_SHARE * np.abs(near - z)
    axes = np.flatnonzero((central & is_usable) | (undefined & (opposite != z)))
    if len(axes):
        first, second = slope[..., axes], (yield from _slopes(z, value, opposite, axes))
        weight = (z - opposite)[axes] / (near - opposite)[axes]
        with np.errstate(invalid="ignore", over="ignore"):
            both = weight * first + (1 - weight) * second
        either = np.where(np.isfinite(first), first, second)
        slope[..., axes] = np.where(np.isfinite(both), both, either)
    return slope


def _slopes(z: np.ndarray, value: Any, shifted: np.ndarray, axes: np.ndarray) -> Differences:
    values = []
    rows = max(1, _BATCH_NUMBERS // len(z))
    for first in range(0, len(axes), rows):
        batch = axes[first : first + rows]
        points = np.empty((len(batch), len(z)))
        points[:] = z
        points[np.arange(len(batch)), batch] = shifted[batch]
        values.append((yield points))
    with np.errstate(all="ignore"):
        return (np.concatenate(values) - value).T / (shifted - z)[axes]
