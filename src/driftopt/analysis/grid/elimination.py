"""Gaussian elimination for a Markov chain that never subtracts.

Behind a barrier, the rate of escape is what is left of a diagonal entry after nearly all of it has
cancelled. Following Grassmann, Taksar and Heyman, no diagonal is stored: a pivot is the sum of the
rates that leave its node. Every number then keeps its relative precision, however small it is.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from driftopt.analysis.grid.dissection import Fronts

# Indices are built for this many entries at a time.
_CHUNK = 2**20


class Stage(NamedTuple):
    """The elimination of one batch of fronts."""

    own: np.ndarray
    rim: np.ndarray
    stay: np.ndarray  # From each own node, the time spent at each other before leaving them all.
    leave: np.ndarray  # From each own node, the chance of leaving by each node of the rim.
    enter: np.ndarray  # For a unit of time at a node of the rim, the time it adds at each own node.

    def symmetric(self) -> Stage:
        """The stage for vectors times the root of the chain's weights, which no float may hold."""
        stay, leave = np.sqrt(self.stay), np.sqrt(self.leave)
        leave *= np.sqrt(self.enter.mT)
        return Stage(self.own, self.rim, stay * stay.mT, leave, leave.mT)


def eliminate(plan: Iterable[Fronts], rates: np.ndarray, leaks: np.ndarray) -> Iterator[Stage]:
    """Factor minus the generator. `rates` has each link's two directions; `leaks` end the chain."""
    leaks = np.append(leaks, 1)  # Padding leaks, so that it has a pivot.
    passed = np.empty((0, 0, 0), leaks.dtype)
    for own, rim, links, (front, first, second), child_places in plan:
        width, size = own.shape[1], own.shape[1] + rim.shape[1]
        matrix = np.zeros((len(own), size, size), leaks.dtype)
        matrix[front, first, second], matrix[front, second, first] = rates[links].T
        _add_children(matrix, passed, child_places)
        del passed
        outward, inward = matrix[:, :width, width:], matrix[:, width:, :width]
        stay = _invert(matrix[:, :width, :width], leaks[own] + outward.sum(axis=2))
        leave, enter = stay @ outward, inward @ stay
        passed = inward @ leave
        passed += matrix[:, width:, width:]
        del matrix, outward, inward
        np.add.at(leaks, rim, np.matvec(enter, leaks[own]))
        yield Stage(own, rim, stay, leave, enter)


def solve(stages: list[Stage], source: np.ndarray) -> np.ndarray:
    """From each node, the integral of `source` along the chain until it leaks."""
    x = np.append(source, 0).astype(stages[0].stay.dtype)
    for stage in stages:
        np.add.at(x, stage.rim.ravel(), np.matvec(stage.enter, x[stage.own]).ravel())
    for stage in reversed(stages):
        x[stage.own] = np.matvec(stage.stay, x[stage.own]) + np.matvec(stage.leave, x[stage.rim])
    return x[:-1]


def _add_children(matrix: np.ndarray, passed: np.ndarray, places: np.ndarray) -> None:
    size, step = matrix.shape[1], max(1, _CHUNK // max(places.shape[1], 1))
    rows = (np.arange(len(places))[:, None] // 2 * size + places).ravel() * size
    entries = passed.reshape(len(rows), places.shape[1])
    for first in range(0, len(rows), step):
        part = np.arange(first, min(first + step, len(rows)))
        index = places[part // places.shape[1]]
        index += rows[part, None]
        np.add.at(matrix.reshape(-1), index.ravel(), entries[first : first + step].ravel())


def _invert(rates: np.ndarray, exits: np.ndarray) -> np.ndarray:
    """Invert `diag(exits + rates.sum(2)) - rates`, by halves. The diagonal of `rates` cancels."""
    half = rates.shape[1] // 2
    if not half:
        return 1 / exits[:, :, None]
    outward, inward = rates[:, :half, half:], rates[:, half:, :half]
    stay = _invert(rates[:, :half, :half], exits[:, :half] + outward.sum(axis=2))
    leave, enter = stay @ outward, inward @ stay
    inverse = np.empty_like(rates)
    inverse[:, half:, half:] = rest = _invert(
        rates[:, half:, half:] + inward @ leave, exits[:, half:] + np.matvec(enter, exits[:, :half])
    )
    inverse[:, :half, half:] = across = leave @ rest
    inverse[:, half:, :half] = rest @ enter
    inverse[:, :half, :half] = stay + across @ enter
    return inverse
