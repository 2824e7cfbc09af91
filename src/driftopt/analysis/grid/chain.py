"""The diffusion as a reversible Markov chain on the nodes of a grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import exprel, softmax

from driftopt.analysis.grid.dissection import Fronts, dissect
from driftopt.analysis.grid.mesh import Mesh, divide


@dataclass(frozen=True)
class Chain:
    """Finite volumes with Scharfetter and Gummel's fluxes, which stay positive on any slope.

    A link that is missing reflects. The error is a series in the square of the spacing.
    """

    axes: list[np.ndarray]
    coordinates: np.ndarray  # Of each node, as indices into the axes, in lexical order.
    heights: np.ndarray
    links: np.ndarray  # Pairs of nodes, the second one step further along an axis.
    walled: np.ndarray  # The nodes that are next to an infinite value.

    @cached_property
    def points(self) -> np.ndarray:
        return self._lookup(self.axes)

    @cached_property
    def sides(self) -> np.ndarray:
        """The lengths of the cell around each node."""
        return self._lookup([np.convolve(np.diff(axis), [0.5, 0.5]) for axis in self.axes])

    @cached_property
    def log_weights(self) -> np.ndarray:
        return np.log(self.sides).sum(axis=1) - self.heights

    @cached_property
    def directions(self) -> np.ndarray:
        """The axis that each link runs along."""
        first, second = self.coordinates[self.links.T]
        return (second - first).argmax(axis=1)

    @cached_property
    def lengths(self) -> np.ndarray:
        first, second = self.points[self.links.T, self.directions]
        return second - first

    @cached_property
    def tick(self) -> float:
        """The unit of time. It keeps the user's units of length from costing any range."""
        return float(np.median(np.diff(self.axes[0]))) ** 2

    @cached_property
    def rates(self) -> np.ndarray:
        """Jumps in a tick, from each end of each link to the other."""
        heights = self.heights[self.links]
        sides = self.sides[self.links, self.directions[:, None]]
        return self.rate(heights[:, ::-1] - heights, self.lengths[:, None], sides)

    @cached_property
    def plan(self) -> list[Fronts]:
        return list(dissect(self.coordinates, self.links))

    @property
    def wall_error(self) -> float:
        """A wall is only known to within a cell, which no extrapolation mends."""
        return 4 * float(softmax(self.log_weights)[self.walled].sum()) if self.walled.any() else 0

    def rate(self, climb: np.ndarray, length: np.ndarray, side: np.ndarray) -> np.ndarray:
        return self.tick / (exprel(climb) * length * side)

    def locate(self, points: np.ndarray) -> np.ndarray:
        """The coordinates of any points, with fractions."""
        indices = (np.arange(len(axis)) for axis in self.axes)
        return np.stack(list(map(np.interp, points.T, self.axes, indices, strict=True)), axis=1)

    def find(self, coordinates: np.ndarray) -> np.ndarray:
        """The node at each of `coordinates`, or -1 if there is none."""
        shape = tuple(map(len, self.axes))
        keys = np.ravel_multi_index(tuple(np.moveaxis(coordinates, -1, 0)), shape, mode="clip")
        nodes = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return np.where((self.coordinates[nodes] == coordinates).all(axis=-1), nodes, -1)

    def leaving(self, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The links with just one end in `kept`, that end, and the other."""
        links = np.flatnonzero(kept[self.links[:, 0]] != kept[self.links[:, 1]])
        first, second = self.links[links].T
        return links, np.where(kept[first], first, second), np.where(kept[first], second, first)

    def only(self, kept: np.ndarray) -> Chain:
        """The chain on some of its nodes."""
        links = (np.cumsum(kept) - 1)[self.links[kept[self.links].all(axis=1)]]
        return Chain(
            self.axes, self.coordinates[kept], self.heights[kept], links, self.walled[kept]
        )

    def below(self, ceiling: float) -> Chain:
        """The chain on the nodes that can be reached from the lowest without passing `ceiling`."""
        chain = self.only(self.heights <= ceiling)
        count = len(chain.heights)
        graph = sparse.coo_array((np.ones(len(chain.links)), chain.links.T), (count, count))
        pieces, piece = sparse.csgraph.connected_components(graph, directed=False)
        return chain if pieces == 1 else chain.only(piece == piece[chain.heights.argmin()])

    @cached_property
    def _keys(self) -> np.ndarray:
        return np.ravel_multi_index(tuple(self.coordinates.T), tuple(map(len, self.axes)))

    def _lookup(self, tables: list[np.ndarray]) -> np.ndarray:
        return np.stack(list(map(np.take, tables, self.coordinates.T, strict=True)), axis=1)


def make_chain(mesh: Mesh, parts: int) -> Chain:
    """Divide each side of each cell in `parts`, and keep the nodes below the ceiling."""
    axes = [divide(axis, parts) for axis in mesh.axes]
    shape = tuple(len(axis) + 1 for axis in axes)  # So that no step wraps around to the next row.
    strides = np.cumprod((1, *shape[:0:-1]))[::-1]
    offsets = strides @ np.indices((parts + 1,) * len(axes)).reshape(len(axes), -1)
    keys = np.sort((mesh.cells @ strides * parts)[:, None] + offsets, axis=None)
    keys = keys[np.append(True, np.diff(keys) > 0)]
    pairs = []
    for stride in strides:
        beyond = np.minimum(np.searchsorted(keys, keys + stride), len(keys) - 1)
        first = np.flatnonzero(keys[beyond] == keys + stride)
        pairs.append(np.stack([first, beyond[first]], axis=1))
    links, coordinates = np.concatenate(pairs), np.stack(np.unravel_index(keys, shape), axis=1)
    walled = np.zeros(len(keys), dtype=bool)
    points = Chain(axes, coordinates, np.empty(0), links, walled).points
    heights = mesh.energy(points)

    ends = heights[links]
    beside = ends[:, ::-1] <= mesh.reach
    if len(undefined := links[beside & np.isnan(ends)]):
        raise ValueError(
            f"The objective is NaN at {mesh.energy.where(points[undefined[0]])}, where the "
            "dynamics can go. Give bounds that leave it out, or return inf for a wall."
        )
    walled[links[:, ::-1][beside & np.isinf(ends)]] = True
    return Chain(axes, coordinates, heights, links, walled).below(mesh.ceiling)
