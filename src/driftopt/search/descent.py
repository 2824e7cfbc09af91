"""Descents to the nearest minimum: a quench, and the polish that takes it to full precision."""

import math
from typing import Any

import numpy as np

from driftopt.objective.objective import Objective
from driftopt.objective.space import Space
from driftopt.search.legs.leg import Lane, Leg
from driftopt.search.minima import Bottom
from driftopt.search.quenches.levenberg import levenberg
from driftopt.search.quenches.probes import Rest
from driftopt.search.quenches.sqp import sqp
from driftopt.search.run import Chain

# The longest first step of a descent from a point of unknown curvature, in widths.
FIRST_STEP = 0.1
# A polish ends with steps of this many roundings of a coordinate.
_FINEST_STEP = 16
# A value is taken to be wrong by up to this many roundings.
_ROUNDINGS = 256
_PROBE_LENGTHS = (1e-2, 1e-4, 1e-6)
_POLISH_ROUNDS = 8
_POLISH_CALM = 4
_FIT_DOUBT = 1e-6


def quench_leg(objective: Objective, start: np.ndarray, **settings: Any) -> Leg:
    """A leg with the settings that follow from the objective."""
    defaults = {
        "metric": objective.space.width,
        "anchor": objective.space.middle,
        "steps": 1000 + 100 * len(start),
        "radius": FIRST_STEP,
        "noise": objective.noise,
        "epsilon": objective.epsilon,
        "precision": math.sqrt(objective.granularity) / 10,
    }
    return Leg(start, **defaults | settings)


def descend(objective: Objective, leg: Leg) -> Chain[Rest]:
    """Carry out a quench, by the method that makes the most of what the objective tells."""
    if objective.constraints:
        return (yield from sqp(objective, leg))
    if objective.fits:
        return (yield from levenberg(objective, leg))
    return rest_of((yield leg))


def rest_of(lane: Lane) -> Rest:
    return Rest(lane.z, lane.value, lane.softness, lane.stiffness, lane.remaining)


def bottom_of(leg: Leg, rest: Rest, shortfall: float = 0.0) -> Bottom:
    """Where a leg ended, perhaps as much as `shortfall` above the minimum."""
    error = _ROUNDINGS * leg.epsilon * abs(rest.value) + 2 * leg.noise + rest.error
    uncertainty = error + rest.stiffness * rest.resolution**2
    if rest.remaining < math.inf:
        uncertainty += min(leg.patience * rest.remaining, shortfall)
    if not uncertainty < math.inf:
        uncertainty = 0.0
    return Bottom(rest.z, rest.value, uncertainty, rest.softness, rest.stiffness)


def probe_around(space: Space, rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
    """Points on both sides of `z`. Unless `z` is a minimum, some are lower."""
    steps = np.repeat(_PROBE_LENGTHS, 4)[:, None] * space.width
    steps *= rng.standard_normal(steps.shape)
    return space.clip(z + np.concatenate([steps, -steps]))


def polish(objective: Objective, bottom: Bottom) -> Chain[Bottom]:
    """Quench again and again, until a fresh start gains nothing."""
    width = objective.space.width
    softness, stiffness = bottom.softness, bottom.stiffness
    for attempt in range(_POLISH_ROUNDS):
        # A quench can stall because its axes are badly scaled, and their sizes are another guess.
        metric = np.where(bottom.z != 0, np.abs(bottom.z), width) if attempt % 2 else width
        leg = quench_leg(
            objective,
            bottom.z,
            metric=metric,
            radius=1e-3,
            softness=math.inf if attempt % 2 else softness,
            precision=_FINEST_STEP * objective.granularity,
            calm=_POLISH_CALM,
            central=True,
        )
        rest = yield from descend(objective, leg)
        if not rest.value < math.inf:
            break
        if objective.fits or not (stiffness or attempt % 2):
            stiffness = rest.stiffness
        gain = bottom.value - rest.value
        floor = bottom_of(leg, rest._replace(stiffness=stiffness)).uncertainty
        converged = attempt > 0 and gain <= floor
        if gain < 0:
            rest = rest._replace(z=bottom.z, value=bottom.value)
        # A fit that is still falling must not pass for as good as any other.
        doubt = max(floor, min(gain, _FIT_DOUBT * rest.value) if objective.fits else gain)
        bottom = Bottom(rest.z, rest.value, doubt, softness, stiffness, True, converged)
        # The quench of a fit needs no other metric, so only a record is worth more rounds.
        if converged or (
            attempt and objective.fits and rest.value - floor > objective.ledger.value
        ):
            break
    return bottom
