"""A look at the whole region, for basins that no slope leads to."""

import math

import numpy as np

from driftopt.objective.objective import Objective
from driftopt.search.hopping import constants
from driftopt.search.run import Chain

# Where to look for a hill, on the way from a point to its nearest better one.
_WAYPOINTS = np.array([0.1, 0.3, 0.6])[:, None, None]


def sweep(objective: Objective, rng: np.random.Generator) -> Chain[np.ndarray]:
    """The lowest of evenly spread points, then those that a hill parts from the nearest better."""
    space = objective.space
    count = constants.SWEEP_POINTS * min(objective.gradient_cost, constants.SWEEP_WIDENING)
    points = space.draw(rng, _even_quantiles(rng, count, space.dimension))
    values = yield points
    order = values.argsort()[: max(np.count_nonzero(values < math.inf), 1)]
    points, values = points[order], values[order]

    unit = (points - points[0]) / space.width
    squares = np.einsum("ij,ij->i", unit, unit)
    distances = squares[:, None] + squares - 2 * unit @ unit.T
    distances[values[:, None] <= values] = math.inf
    lonely = np.flatnonzero(values > values[0])
    lonely = lonely[(-distances.min(axis=1)[lonely]).argsort()[: constants.SWEEP_SUSPECTS]]
    if not len(lonely):
        return points[:1]
    suspects, better = points[lonely], points[distances[lonely].argmin(axis=1)]
    between = suspects + _WAYPOINTS * (better - suspects)
    heights = yield space.clip(between.reshape(-1, space.dimension))
    parted = (heights.reshape(len(_WAYPOINTS), -1) > values[lonely]).any(axis=0)
    return np.concatenate([points[:1], suspects[parted]])[: constants.SWEEP_DESCENTS]


def _even_quantiles(rng: np.random.Generator, count: int, dimension: int) -> np.ndarray:
    """A shifted Kronecker sequence on the powers of the root of x^(d+1) = x + 1."""
    root = 1.0
    for _ in range(40):
        root = (1 + root) ** (1 / (dimension + 1))
    strides = root ** -np.arange(1.0, dimension + 1)
    return (rng.random(dimension) + np.arange(count)[:, None] * strides) % 1
