"""A coarse tensor mesh that follows the landscape. Grids come from dividing each of its cells."""

import bisect
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from driftopt.analysis.grid.energy import Energy, GridError
from driftopt.analysis.grid.survey import widths

# A cell is halved if the energy's second difference across it is greater than this,
_BEND = {1: 1.5, 2: 3.0, 3: 4.0}
# or if it climbs more than this, or in a deep landscape more than a share of the depth.
_CLIMB = 8.0
_CLIMB_SHARE = {1: 1 / 200, 2: 1 / 24, 3: 1 / 6}
# Neighbouring cells differ by at most this factor, and none is more than this share of its axis.
_GRADING = 2.5
_LONGEST = 0.3
# The share of an axis to which a wall of infinite values is located.
_WALL = {1: 1e-9, 2: 1 / 16, 3: 1 / 6}
_REACH = 16
_MOST_POINTS = {1: 200_000, 2: 1_500_000, 3: 1_500_000}
_MOST_ROUNDS = 200


@dataclass(frozen=True)
class Mesh:
    """It covers where the energy is below `level + margin`."""

    energy: Energy
    axes: list[np.ndarray]
    heights: np.ndarray  # At the corners of the cells, and halfway between.
    level: float  # The highest place that matters, or pass on the way to one.
    margin: float
    target: float

    @property
    def ceiling(self) -> float:
        return self.level + self.margin

    @property
    def reach(self) -> float:
        """Above this, a wall or a NaN is too seldom met to matter."""
        return min(self.level + _REACH, self.ceiling)

    @property
    def cells(self) -> np.ndarray:
        """The index of each cell that reaches below the ceiling."""
        touched = ndimage.maximum_filter(self.heights <= self.ceiling, 3)
        return np.argwhere(touched[(slice(1, None, 2),) * len(self.axes)])

    def nodes(self, parts: int) -> float:
        """About how many nodes a grid has that divides each side of a cell in `parts`."""
        return (self.heights <= self.ceiling).sum() * (parts / 2) ** len(self.axes)

    def coarsened(self) -> Mesh:
        """With every other tick of each axis, counting from the origin, and both ends."""
        axes = [np.union1d(a[np.abs(a).argmin() % 2 :: 2], a[[0, -1]]) for a in self.axes]
        return self.on(axes)

    def on(self, axes: list[np.ndarray]) -> Mesh:
        return replace(self, axes=axes, heights=_heights(self.energy, axes))


def fit_mesh(
    energy: Energy, places: np.ndarray, margin: float, *, level: float, target: float = -math.inf
) -> Mesh:
    """Resolve `places`, the passes between them, and `target`, up to `level` at least."""
    heights = energy(places)
    level = max(level, heights.max())
    width = widths(energy, places, np.where(heights < target, np.minimum(target - heights, 1), 1))
    axes = list(map(_first_axis, places.T, width.T, *energy.bounds, strict=True))
    for _ in range(_MOST_ROUNDS):
        halved = [divide(axis, 2) for axis in axes]
        if math.prod(map(len, halved)) > _MOST_POINTS[energy.dimension]:
            break
        heights = _heights(energy, axes)
        passes = _pass_level(heights, tuple(map(_nearest, halved, places.T, strict=True)), level)
        mesh = Mesh(energy, axes, heights, level if math.isinf(passes) else passes, margin, target)
        finer = [_improve(mesh, axis) for axis in range(energy.dimension)]
        if sum(map(len, finer)) > sum(map(len, axes)):
            axes = finer
        elif math.isinf(passes):
            raise ValueError(
                "NaN or infinite values cut the landscape into pieces, so the Poincaré constant is "
                "infinite. Give bounds that hold one piece."
            )
        else:
            return mesh
    corners = np.array([(axis[0], axis[-1]) for axis in axes]).T
    raise GridError(
        f"The grid is too large: from {energy.where(corners[0])} to {energy.where(corners[1])} the "
        f"landscape has more detail than {_MOST_POINTS[energy.dimension]:,} points resolve. "
        "Lower beta, give tighter bounds, or pass method='simulation'."
    )


def divide(axis: np.ndarray, parts: int) -> np.ndarray:
    """Cut each interval of `axis` into equal parts."""
    return np.interp(np.arange((len(axis) - 1) * parts + 1) / parts, np.arange(len(axis)), axis)


def graded(axis: np.ndarray) -> np.ndarray:
    """Halve intervals until none is much longer than a neighbour."""
    while True:
        lengths = np.diff(axis)
        long = lengths > _GRADING * ndimage.minimum_filter1d(lengths, 3, mode="nearest")
        axis, count = _halve(axis, long), len(axis)
        if len(axis) == count:
            return axis


def _heights(energy: Energy, axes: list[np.ndarray]) -> np.ndarray:
    halved = [divide(axis, 2) for axis in axes]
    return energy.walled(np.stack(np.meshgrid(*halved, indexing="ij"), axis=-1))


def _halve(axis: np.ndarray, which: np.ndarray) -> np.ndarray:
    return np.union1d(axis, (axis[:-1] + axis[1:])[which] / 2)


def _first_axis(places: np.ndarray, widths: np.ndarray, lower: float, upper: float) -> np.ndarray:
    """Ticks around every place, no further apart than it is wide, and one at the origin."""
    reach = np.array([(places - widths).min(), (places + widths).max()])
    # In doublings of the first width, so that halving keeps cells alike.
    ends = np.sign(reach) * widths[0] * 2 ** np.ceil(np.log2(np.abs(reach) / widths[0]))
    beside_bound = min(-lower, upper) < widths[0] * 1e-6
    axis = np.unique(_snap(np.append(ends, [] if beside_bound else 0), lower, upper))
    while True:
        wide = np.zeros(len(axis) - 1, dtype=bool)
        for side in (-0.5, 0.5):
            cell = np.clip(np.searchsorted(axis, places + side * widths) - 1, 0, len(wide) - 1)
            wide[cell[np.diff(axis)[cell] > 2 * widths]] = True
        axis, count = _halve(axis, wide), len(axis)
        if len(axis) == count:
            return graded(axis)


def _snap(ticks: np.ndarray, lower: float, upper: float) -> np.ndarray:
    """Clip to the bounds, and move ticks that are near one on to it, so as to leave no sliver."""
    return np.where(ticks < 0.85 * lower, lower, np.where(ticks > 0.85 * upper, upper, ticks))


def _improve(mesh: Mesh, index: int) -> np.ndarray:
    """One axis, with its coarse cells halved, and longer if the region reaches an end."""
    axis, dimension = mesh.axes[index], len(mesh.axes)
    heights = np.moveaxis(mesh.heights, index, 0).reshape(2 * len(axis) - 1, -1)
    left, middle, right = heights[:-2:2], heights[1::2], heights[2::2]
    bend, climb = left - 2 * middle + right, np.abs(right - left)
    lowest = np.min([left, middle, right], axis=0)
    # A valley may run between the points, as deep as a parabola through them.
    dips = np.fmin(lowest, np.where(climb < 2 * bend, middle - climb**2 / (8 * bend), np.inf))
    slack = 1 + np.maximum(lowest - mesh.level, 0) / 2
    # A slow mode can live on a straight slope, and not on one that steepens, except just
    # outside the target.
    steep = climb - 8 * np.abs(bend) > max(_CLIMB, _CLIMB_SHARE[dimension] * mesh.ceiling)
    steep |= (climb > _CLIMB / 2) & (lowest < mesh.target + _CLIMB) & (lowest + climb > mesh.target)
    rough = (
        (dips <= mesh.ceiling)
        & np.isfinite(bend)
        & (steep | (np.abs(bend) > _BEND[dimension] * slack))
    )
    walled = ((lowest <= mesh.reach) & ~np.isfinite(bend)).any(axis=1)
    shares = np.diff(axis) / np.ptp(axis)
    coarse = rough.any(axis=1) & (shares > 1e-12)
    coarse |= walled & (shares > _WALL[dimension])

    lower, upper = (bound[index] for bound in mesh.energy.bounds)
    reached = (heights[[0, -1]] <= mesh.ceiling).any(axis=1)
    further = np.setdiff1d(_snap(2 * axis[[0, -1]], lower, upper)[reached], axis)
    coarse |= (shares > _LONGEST) & (len(further) == 0)
    return graded(np.union1d(_halve(axis, coarse), further))


def _nearest(axis: np.ndarray, places: np.ndarray) -> np.ndarray:
    return np.rint(np.interp(places, axis, np.arange(len(axis)))).astype(int)


def _pass_level(heights: np.ndarray, places: tuple[np.ndarray, ...], least: float) -> float:
    """The water level that joins all `places`, if higher than `least`. Infinity if none does."""

    places = tuple(np.array(places)[:, np.isfinite(heights[places])])  # Not those in a wall.
    if heights.ndim == 1:  # On a line there is no way around.
        highest = heights[places[0].min() : places[0].max() + 1].max()
        return max(least, float(highest))

    def joined(level: float) -> bool:
        lakes = ndimage.label(heights <= level)[0][places]
        return bool(lakes.all() and (lakes == lakes[:1]).all())

    levels = np.append(least, np.sort(heights[(heights > least) & np.isfinite(heights)]))
    first = bisect.bisect_left(levels, True, key=joined) if not joined(least) else 0
    return float(levels[first]) if first < len(levels) else math.inf
