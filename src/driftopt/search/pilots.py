"""Chooses a step size and a temperature for plain Langevin dynamics, from a few descents."""

import math
import statistics
from typing import NamedTuple

import numpy as np

from driftopt.search.descent import bottom_of, descend, quench_leg
from driftopt.search.minima import Bottom
from driftopt.search.run import Chain, Run

_PILOTS = 6
# The share of the budget that the descents may take.
_OVERHEAD = 0.1
# The step as a share of one over the curvature. The dynamics is unstable above 2.
_STEP_SHARE = 0.5
# The least distance that a chain should roam, and one that it then seldom passes, in widths.
_NEAR, _FAR = 0.01, 0.04
_DIRECTIONS = 8
_POWER_STEPS = 6


class Choice(NamedTuple):
    step_size: float
    beta: float
    minima: list[np.ndarray]  # Where the descents ended, lowest first. The step suits these.


def choose(run: Run) -> Chain[Choice]:
    """Settings that follow the units of both the objective and its argument."""
    pilots = yield from _descend(run)
    best, width = pilots[0], float(run.space.width.min())
    near = yield from _rise(run, best, _NEAR * width)
    far = yield from _rise(run, best, _FAR * width)
    curvature = yield from _greatest_curvature(run, best.z, width)
    # A slope that ends on a bound has no curvature but this, and a constant not even this.
    curvature = max(curvature, 2 * near / (_NEAR * width) ** 2) or 1 / width**2
    heights = [pilot.value - best.value for pilot in pilots]
    ceiling = 10 * max(statistics.median(heights), far)  # A pilot may have stalled on a wall.
    heights = [min(height, ceiling) for height in heights]
    # In a quadratic well the mean energy is dimension / (2 beta).
    energy = max(statistics.stdev(heights), near) or 1.0
    return Choice(_STEP_SHARE / curvature, len(best.z) / 2 / energy, [pilot.z for pilot in pilots])


def _descend(run: Run) -> Chain[list[Bottom]]:
    """Quench from a few points, the user's first, and give the minima, lowest first."""
    objective, space = run.objective, run.space
    affordable = _OVERHEAD * run.ledger.remaining / _PILOTS / objective.gradient_cost
    trials = max(3, min(1000, int(affordable)))
    starts = iter(run.starts)
    pilots: list[Bottom] = []
    while len(pilots) < _PILOTS:
        leg = quench_leg(objective, next(starts, space.draw(run.rng)), steps=trials)
        pilot = bottom_of(leg, (yield from descend(objective, leg)))
        pilots += [pilot] if pilot.value < math.inf else []
    return sorted(pilots, key=lambda pilot: pilot.value)


def _rise(run: Run, bottom: Bottom, distance: float) -> Chain[float]:
    """How much higher the objective is, on average, at this distance from a minimum."""
    steps = run.rng.standard_normal((_DIRECTIONS, len(bottom.z)))
    steps *= distance / np.linalg.norm(steps, axis=1, keepdims=True)
    values = yield run.space.clip(bottom.z + np.vstack([steps, -steps]))
    rises = values[np.isfinite(values)] - bottom.value
    return max(float(rises.mean()), 0.0) if len(rises) else 0.0


def _greatest_curvature(run: Run, z: np.ndarray, width: float) -> Chain[float]:
    """Power iteration on differences of gradients, over the distances that a chain will roam.

    At the very bottom a kink has infinite curvature and a quartic has none. A chain feels neither.
    """
    direction, greatest = run.rng.standard_normal(len(z)), 0.0
    for share in [_NEAR] * _POWER_STEPS + [_FAR]:
        step = share * width * direction / math.hypot(*direction)
        ahead, behind = run.space.clip(z + step), run.space.clip(z - step)
        change = (yield from _gradient(run, ahead)) - (yield from _gradient(run, behind))
        size, distance = math.hypot(*change), math.hypot(*(ahead - behind))
        if 0 < size < math.inf and distance:
            direction, greatest = change / size, max(greatest, size / distance)
    return greatest


def _gradient(run: Run, z: np.ndarray) -> Chain[np.ndarray]:
    leg = quench_leg(run.objective, z, steps=1)
    lane = yield leg
    return lane.gradient / leg.metric if lane.value < math.inf else np.full(len(z), math.nan)
