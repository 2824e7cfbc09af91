"""An order in which to eliminate the nodes of a grid, so that little fills in.

Nested dissection: a plane of nodes cuts the grid in two, and so on within each half. All the cuts
at one depth are independent of one another, and are padded to one size to make a batch.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_LEAF_NODES = 6


class Fronts(NamedTuple):
    """One depth of the dissection. A front has its `own` nodes, and then those on its `rim`.

    Both have a row for each front, padded with the number of nodes. A place is a column of the
    two side by side.
    """

    own: np.ndarray
    rim: np.ndarray
    links: np.ndarray  # The links that enter here,
    link_places: tuple[np.ndarray, np.ndarray, np.ndarray]  # by front and the places of two ends.
    child_places: np.ndarray  # Where the rims of the depth below stand. Fronts 2i, 2i + 1 go to i.


def dissect(coordinates: np.ndarray, links: np.ndarray) -> Iterator[Fronts]:
    """The fronts, deepest first. Each row of `links` joins two nodes that are one step apart."""
    count = len(coordinates)
    deepest = max(0, math.ceil(math.log2(count / _LEAF_NODES)))
    depth, front = _cut(coordinates, deepest)
    first, second = links.T
    deeper = np.where(depth[first] >= depth[second], first, second)
    link_depth, link_front = depth[deeper], front[deeper]
    below = np.empty((0, 0), dtype=int)
    for level in range(deepest, -1, -1):
        nodes, entering = np.flatnonzero(depth == level), np.flatnonzero(link_depth == level)
        child, column = np.nonzero(below < count)
        fronts = np.concatenate([front[nodes], np.repeat(link_front[entering], 2), child // 2])
        members = np.concatenate([nodes, links[entering].ravel(), below[child, column]])
        own, rim, places = _arrange(fronts, members, depth[members] < level, 2**level, count)
        ends, inherited = np.split(places[len(nodes) :], [2 * len(entering)])
        child_places = np.zeros_like(below)  # Padding adds zeros, so any place will do for it.
        child_places[child, column] = inherited
        yield Fronts(
            own, rim, entering, (link_front[entering], ends[::2], ends[1::2]), child_places
        )
        below = rim


def _cut(coordinates: np.ndarray, deepest: int) -> tuple[np.ndarray, np.ndarray]:
    """For each node, the depth of the cut that holds it, and that cut's number at its depth."""
    # Diagonal planes stop every link too, and have fewer nodes than those along the axes.
    normals = [(1, *signs) for signs in itertools.product((1, -1), repeat=coordinates.shape[1] - 1)]
    heights = np.array(normals) @ coordinates.T
    heights -= heights.min(axis=1, keepdims=True)
    span = heights.max() + 1
    depth, front = np.full(len(coordinates), deepest), np.zeros(len(coordinates), dtype=int)
    left = np.arange(len(coordinates))
    for level in range(deepest):
        part, fronts = front[left], 2**level
        sizes = np.bincount(part, minlength=fronts)
        spreads = [
            np.bincount(part, row**2, fronts) * sizes - np.bincount(part, row, fronts) ** 2
            for row in heights[:, left]
        ]
        key = part * span + heights[np.argmax(spreads, axis=0)[part], left]
        median = np.sort(key)[(np.cumsum(sizes) - (sizes + 1) // 2)[part]]
        depth[left[key == median]] = level
        left, halves = left[key != median], (2 * part + (key > median))[key != median]
        front[left] = halves
        if not len(left):
            break
    return depth, front


def _arrange(
    fronts: np.ndarray, members: np.ndarray, on_rim: np.ndarray, rows: int, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The own nodes and the rim of each front, and the place of each of `members` in its front."""
    keys, inverse = np.unique((2 * fronts + on_rim) * count + members, return_inverse=True)
    part, nodes = np.divmod(keys, count)
    sizes = np.bincount(part, minlength=2 * rows)
    width = max(sizes[::2].max(), 1)
    places = np.arange(len(keys)) - (np.cumsum(sizes) - sizes)[part] + width * (part % 2)
    table = np.full((rows, width + sizes[1::2].max()), count)
    table[part // 2, places] = nodes
    return table[:, :width], table[:, width:], places[inverse]
