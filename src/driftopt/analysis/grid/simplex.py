"""Nelder-Mead from many points at once. It needs no derivative, and so it can end on a kink."""

from collections.abc import Callable

import numpy as np

# Reflection, expansion and the two contractions, from the centre of the other vertices.
_MOVES = np.array([1, 2, 0.5, -0.5])[:, None]
_ITERATIONS_PER_AXIS = 100
_MOST_RUNS = 4


def descend(
    height: Callable[[np.ndarray], np.ndarray],
    points: np.ndarray,
    sizes: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each point ends, its height there, and whether it came to rest.

    `height` takes points along a last axis. `sizes` are the first steps, shaped like `points`.
    """
    points, heights = points.copy(), height(points)
    moving = np.isfinite(heights)
    # A simplex can flatten against a kink, so it is at rest only if a fresh one gains nothing.
    for run in range(_MOST_RUNS):
        before = heights[moving]
        points[moving], heights[moving] = _run(
            height, points[moving], sizes[moving] * (-0.3) ** run, tolerance
        )
        moving[moving] = before - heights[moving] > tolerance
        if not moving.any():
            break
    return points, heights, ~moving & np.isfinite(heights)


def _run(
    height: Callable[[np.ndarray], np.ndarray],
    points: np.ndarray,
    sizes: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray]:
    count, dimension = points.shape
    simplex = points[:, None] + np.eye(dimension + 1, dimension) * sizes[:, None]
    heights = height(simplex)
    rows = np.arange(count)
    for _ in range(_ITERATIONS_PER_AXIS * dimension):
        if not len(rows):
            break
        order = rows[:, None], heights[rows].argsort(axis=1)
        vertices, known = simplex[order], heights[order]
        centre = vertices[:, :-1].sum(axis=1, keepdims=True) / dimension
        trials = centre + _MOVES * (centre - vertices[:, -1:])
        found = height(trials)
        spread = np.maximum(known[:, -1] - known[:, 0], np.abs(found[:, 3] - known[:, 0]))

        outward = np.where((found[:, 1] < found[:, 0]) & (found[:, 0] < known[:, 0]), 1, 0)
        inward = np.where(found[:, 0] < known[:, -1], 2, 3)
        move = np.arange(len(rows)), np.where(found[:, 0] < known[:, -2], outward, inward)
        better = found[move] < known[:, -1]
        vertices[better, -1], known[better, -1] = trials[move][better], found[move][better]
        if not better.all():
            vertices[~better] = (vertices[~better] + vertices[~better, :1]) / 2
            known[~better] = height(vertices[~better])
        simplex[rows], heights[rows] = vertices, known
        rows = rows[spread > tolerance + 1e-15 * np.abs(known[:, 0])]
    best = np.arange(count), heights.argmin(axis=1)
    return simplex[best], heights[best]
