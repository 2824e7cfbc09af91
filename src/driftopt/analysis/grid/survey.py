"""Finds the places that a grid must hold.

Weight is no guide to these. A well that the Gibbs measure all but ignores sets the Poincaré
constant if it is the hardest to leave, and so may a flat shoulder, where there is no well at all.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from driftopt.analysis.grid.energy import Energy, unnormalizable
from driftopt.analysis.grid.simplex import descend
from driftopt.analysis.grid.tails import Tails, read_tails
from driftopt.analysis.landscape import Landscape
from driftopt.dynamics.langevin import reflect

# Wells are sought this many times further away than the scale of the problem.
_REACH = 2.0**20
_MOST_BOXES = 48
# Points along each side of a box, by dimension. A plain Python objective gets half.
_SIDE = {1: 512, 2: 96, 3: 32}
_MOST_DESCENTS = 256
_MOST_PASSES = 4
# A descent is at rest when the energy changes by less than this.
_AT_REST = 1e-3
# The most of the energy that rounding may take.
_COARSEST = 0.5
# Axes follow the deepest well if, along the user's own, its coordinates are more correlated.
_OBLIQUE = 0.3


class Scan(NamedTuple):
    """The energy on nested boxes around the origin, which run along the first axis."""

    points: np.ndarray
    heights: np.ndarray
    steps: np.ndarray  # The spacing at each point.
    fresh: np.ndarray  # Where no finer box reaches, and the box's own edge is not a limit.

    def pits(self, field: np.ndarray) -> np.ndarray:
        """Which points are local minima of `field`."""
        size = (1,) + (3,) * (field.ndim - 1)
        lowest = ndimage.minimum_filter(field, size, mode="nearest")
        return self.fresh & np.isfinite(self.heights) & (field <= lowest)


@dataclass(frozen=True)
class Survey:
    """The energy, centred on its least value, and what was found on it."""

    energy: Energy
    wells: np.ndarray
    tails: Tails
    scan: Scan

    def shoulders(self, rate: float, above: float) -> np.ndarray:
        """Places higher than `above` that are flat enough to be left more slowly than at `rate`."""
        energy, scan = self.energy, self.scan
        slow = min(2 * rate, 0.9 * self.tails.rate)
        pace = _descent_slopes(scan) ** 2 / 4
        suspects = scan.pits(pace) & (scan.heights > above) & (pace < 100 * slow)
        if not suspects.any():
            return self.wells[:0]

        def log_pace(z: np.ndarray) -> np.ndarray:
            slopes = energy.gradients(_fold(energy, z).reshape(-1, energy.dimension))
            return np.fmin(np.log((slopes**2).sum(axis=1) / 4 / slow + 1), np.inf).reshape(
                z.shape[:-1]
            )

        chosen = _thin(scan.heights[suspects])
        points, steps = scan.points[suspects][chosen], scan.steps[suspects][chosen]
        points, paces, _ = descend(log_pace, points, steps / 4, 0.01)
        points = _fold(energy, points[paces < np.log(2)])
        heights = energy(points)
        return points[np.isfinite(heights) & (heights > above)]


def survey(landscape: Landscape, beta: float) -> Survey:
    """Scan around the start, and then around each deeper well that turns up."""
    domain = landscape.domain
    first, again = landscape.values(np.array([landscape.start] * 2))
    if abs(first - again) > 16 * landscape.epsilon * abs(first):
        raise ValueError(
            f"The objective gave {first:.6g} and then {again:.6g} at one point. A grid needs the "
            "same value each time; fix its random numbers."
        )
    axes = np.eye(landscape.dimension)[domain.lower < domain.upper]
    energy = Energy(landscape, beta, landscape.start, axes, axes @ landscape.scale)
    scan = _scan(energy, energy.scale / 16, _REACH * energy.scale.max(), growth=4)
    found = np.concatenate([landscape.start[None], domain.starts])
    for count in range(_MOST_PASSES):
        wells, heights = _wells(energy, scan, energy.to_z(found))
        found = energy.to_x(wells)
        if count and heights[0] > -1:
            break
        energy = energy.centred_on(wells[0])
        width = widths(energy, np.zeros((1, energy.dimension)), np.ones(1))[0]
        far = _REACH * max(energy.scale.max(), np.median(width))
        if not count:
            tails = read_tails(energy, far)
        scan = _scan(energy, 4 * width, far, growth=2)
    else:
        raise unnormalizable(f"The objective keeps falling towards {energy.where(0 * width)}")

    if energy.rounding > _COARSEST:
        raise ValueError(
            f"The objective is {energy.floor:.6g} at its lowest, so large that rounding hides "
            "changes of 1 / beta in it. Subtract that constant from it, or lower beta."
        )

    # The deepest well becomes a node, which matters if it is a kink, and what is below it is empty.
    (deepest,), _, _ = descend(
        lambda z: energy.walled(_fold(energy, z)), wells[:1], width[None] / 64, 1e-11
    )
    before, energy = energy, _turned(energy.centred_on(_fold(energy, deepest)))
    scan = scan._replace(points=energy.to_z(before.to_x(scan.points)))
    wells = energy.to_z(found)
    wells[0] = 0
    distinct = np.unique(np.round(wells / width.min()), axis=0, return_index=True)[1]
    return Survey(energy, wells[np.sort(distinct)], tails, scan)


def widths(energy: Energy, points: np.ndarray, rises: np.ndarray) -> np.ndarray:
    """How far each point can move both ways along each axis before it has climbed its `rise`."""
    # The scale may come from an x0 such as 1e-17, which stands for zero.
    doublings = np.log2(_REACH / min(energy.scale.min(), 1))
    distances = energy.scale[:, None] * 2.0 ** np.arange(-44, doublings + 1)
    moves = distances[:, :, None] * np.eye(energy.dimension)[:, None]
    probes = points[:, None, None, None] + np.array([moves, -moves])
    heights = energy(probes) - energy(points)[:, None, None, None]
    walls = ~np.isfinite(heights)  # Beside one, the other side decides.
    climbed = ((heights > rises[:, None, None, None]) & ~walls).any(axis=1) | walls.all(axis=1)
    last = np.where(climbed.any(axis=2), np.maximum(climbed.argmax(axis=2) - 1, 0), -1)
    lower, upper = energy.bounds
    return np.minimum(distances[np.arange(energy.dimension), last], upper - lower)


def _scan(energy: Energy, least: np.ndarray, far: float, growth: float) -> Scan:
    lower, upper = energy.bounds
    dimension = energy.dimension
    limit = np.minimum(np.maximum(-lower, upper), far)
    span = max((limit / least).max(), 1)
    count = min(int(np.ceil(np.log(span) / np.log(growth))), _MOST_BOXES)
    radii = np.minimum(np.geomspace(1, span, count + 1)[:, None] * least, limit)
    side = _SIDE[dimension] // (1 if energy.landscape.traced else 2)
    shape = (len(radii),) + (1,) * dimension + (dimension,)
    low, high = np.maximum(-radii, lower).reshape(shape), np.minimum(radii, upper).reshape(shape)
    index = np.moveaxis(np.indices((side,) * dimension), 0, -1)
    steps = (high - low) / (side - 1)
    points = low + index * steps
    edge = ((index == 0) & (low > lower)) | ((index == side - 1) & (high < upper))
    inner = np.roll(radii, 1, axis=0).reshape(shape) - 2 * steps
    inner[0] = 0
    fresh = ~edge.any(axis=-1) & (np.abs(points) >= inner).any(axis=-1)
    return Scan(points, energy.walled(points), np.broadcast_to(steps, points.shape), fresh)


def _wells(energy: Energy, scan: Scan, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Local minima and their heights, lowest first, from the scan's pits and the `known` points."""
    pits = scan.pits(scan.heights)
    pits.flat[scan.heights.argmin()] = True
    chosen = _thin(scan.heights[pits])
    points = np.concatenate([scan.points[pits][chosen], known])
    finest = np.broadcast_to(scan.steps.reshape(-1, energy.dimension)[0], known.shape)
    steps = np.concatenate([scan.steps[pits][chosen], finest])
    points, heights, at_rest = descend(
        lambda z: energy.walled(_fold(energy, z)), points, steps / 4, _AT_REST
    )
    if not np.isfinite(heights).any():
        raise ValueError(
            f"The objective is NaN or infinite at {energy.where(known[0])} and at every point "
            "tried around it. Give an x0 where it is finite."
        )
    at_rest[heights.argmin()] = True
    order = np.flatnonzero(at_rest)[heights[at_rest].argsort()]
    return _fold(energy, points[order]), heights[order]


def _thin(heights: np.ndarray) -> np.ndarray:
    """Indices of not too many heights. The lowest centre the grid, and the highest bound it."""
    order, half = heights.argsort(), _MOST_DESCENTS // 2
    return order if len(order) <= 2 * half else np.concatenate([order[:half], order[-half:]])


def _fold(energy: Energy, z: np.ndarray) -> np.ndarray:
    """Reflect at the bounds. Clipping would leave a plateau for a descent to rest on."""
    return reflect(z, *energy.bounds, np)


def _descent_slopes(scan: Scan) -> np.ndarray:
    """The steepest way down from each point of the scan."""
    squares = np.zeros_like(scan.heights)
    for axis in range(1, squares.ndim):
        lowest = ndimage.minimum_filter1d(scan.heights, 3, axis, mode="nearest")
        squares += ((scan.heights - lowest) / scan.steps[..., axis - 1]) ** 2
    return np.fmin(np.sqrt(squares), np.inf)


def _turned(energy: Energy) -> Energy:
    """Along the principal axes of the deepest well, where a narrow valley takes few nodes."""
    if energy.dimension == 1 or np.isfinite(np.stack(energy.bounds)).any():
        return energy
    hessian = energy.axes @ energy.landscape.hessians(energy.origin[None])[0] @ energy.axes.T
    diagonal = np.abs(np.diag(hessian))
    oblique = np.abs(np.triu(hessian, 1)) > _OBLIQUE * np.sqrt(np.outer(diagonal, diagonal))
    if not (np.isfinite(hessian).all() and oblique.any()):
        return energy
    turn = np.linalg.eigh(hessian).eigenvectors.T
    return replace(energy, axes=turn @ energy.axes, scale=np.abs(turn) @ energy.scale)
