"""A leg is a burst of Langevin steps, or a quench.

Lengths are in units of `metric`, and gradients are per such unit. Both records hold only floats,
because a compiled call pays for each array that it takes, and so they travel as one vector.
"""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

ANY_FINITE_VALUE = sys.float_info.max


class Leg(NamedTuple):
    """What a method asks for."""

    start: Any
    metric: Any
    anchor: Any
    spring: Any = 0.0  # The stiffness of a pull towards `anchor`, which is added to the objective.
    steps: Any = 0  # The most points that it may evaluate.
    # For a burst.
    step_size: Any = 0.0
    beta: Any = math.inf
    max_drift: Any = math.inf
    reflects: Any = True  # Otherwise a step that leaves the bounds ends on them.
    key_high: Any = 0
    key_low: Any = 0
    clock: Any = 0  # The noise stream's step at `start`.
    stream: Any = 0  # The noise stream's index of the first coordinate.
    # For a quench.
    radius: Any = 1.0  # Its longest first step.
    softness: Any = math.inf  # A guess at one over the curvature.
    noise: Any = 0.0  # The absolute error of a value.
    epsilon: Any = 0.0  # The relative error of a value.
    precision: Any = 0.0  # It ends when its steps are shorter than this,
    tolerance: Any = 0.0  # or when less than this is left to gain,
    bar: Any = math.inf  # or when it cannot get below this,
    goal: Any = -math.inf  # but it goes on while it might get below this.
    patience: Any = 1.0  # How many times its own forecast it might yet gain.
    calm: Any = 2  # For how many steps in a row a reason to end must hold.
    central: Any = False  # Whether finite differences are two-sided.


class Lane(NamedTuple):
    """A leg under way. Its last state is the report that the method gets."""

    point: Any  # To be evaluated next.
    z: Any  # The last point that was accepted.
    gradient: Any
    value: Any = math.inf
    threshold: Any = ANY_FINITE_VALUE  # What `point` must reach to be accepted.
    ticks: Any = 0
    ended: Any = False
    radius: Any = 0.0
    fraction: Any = 0.0  # How much of the quasi-Newton step leads to `point`.
    softness: Any = math.inf
    stiffness: Any = 0.0  # The greatest curvature of late.
    remaining: Any = math.inf  # The forecast of what is left to gain.
    pairs: Any = 0  # How many curvature pairs the memory has been given.
    calm: Any = 0


_VECTORS = 3  # Both records begin with this many vectors.


def pack(record: Leg | Lane, xp: Any = np) -> Any:
    """The record as one vector."""
    return xp.concatenate([*record[:_VECTORS], xp.array(record[_VECTORS:], dtype=float)])


def packed_size(kind: type[Leg] | type[Lane], dimension: int) -> int:
    return len(kind._fields) + _VECTORS * (dimension - 1)


def unpack(kind: type[Leg] | type[Lane], vector: Any, dimension: int) -> Any:
    """The inverse of `pack`."""
    end = _VECTORS * dimension
    scalars = vector[end:]
    return kind(
        *[vector[first : first + dimension] for first in range(0, end, dimension)],
        *(scalars.tolist() if isinstance(scalars, np.ndarray) else scalars),
    )
