"""Steps towards the feasible region that look at the constraints alone."""

import math
from collections.abc import Iterator

import numpy as np

from driftopt.search.quenches.qp import Program
from driftopt.search.quenches.sqp.region import Region, Site, Tangent

_FIRST_RADIUS = 0.5
# The weight of a step's length, which only picks the shortest of steps that are as good.
_THRIFT = 1e-4
# A Jacobian serves again if its last step left at most this share of the violation.
_CONTRACTION = 0.3
_MOST_STEPS = 300
_SLOW_STEPS = 3


def restore(
    region: Region,
    site: Site,
    tangent: Tangent,
    *,
    units: np.ndarray | None = None,
    least_gain: float = 1e-2,
) -> Iterator[tuple[Site, Tangent]]:
    """Lower the greatest violation, and give each site that is reached, with the latest tangent.

    Violations count as distances, unless they have `units`. It ends at a feasible site, or when
    steps gain less than the share `least_gain`.
    """
    radius, slow, is_fresh = _FIRST_RADIUS, 0, True
    sides = np.zeros(2 * len(site.values) + len(site.z), int)
    for _ in range(_MOST_STEPS):
        if tangent.admits(site) or slow >= _SLOW_STEPS:
            return
        scale = tangent.norms if units is None else units
        worst = _worst(site.violations, tangent, scale)
        step, sides = _propose(region, site, tangent, scale * worst, radius, sides)
        length = np.abs(step).max()
        forecast = region.violations(site.values + tangent.jacobian @ step)
        promise, gain = 1 - _worst(forecast, tangent, scale) / worst, -math.inf
        # From far away, a full stride gains little however true its aim.
        is_stride = length >= 0.9 * max(radius, _FIRST_RADIUS) and promise > 0
        if promise > least_gain**2 or is_stride:
            trial = region.moved(site, step)
            gain = 1 - _worst(trial.violations, tangent, scale) / worst
        elif is_fresh:
            return
        if is_fresh:
            share = gain / promise
            radius = max(radius, 3 * length) if share > 0.5 else length / (1 if share > 0.1 else 3)
            is_slow = promise < least_gain or 0 < gain < least_gain
            slow = slow + 1 if is_slow and not (is_stride and share > 0.9) else 0
        if gain > 0:
            site, is_fresh = trial, False
            yield site, tangent
        if not is_fresh and gain < 1 - _CONTRACTION and not tangent.admits(site):
            tangent, is_fresh = region.tangent(site), True


@np.errstate(all="ignore")
def _worst(violations: np.ndarray, tangent: Tangent, scale: np.ndarray) -> float:
    return float((violations / scale).max(where=violations > tangent.tolerance, initial=0))


@np.errstate(all="ignore")
def _propose(
    region: Region,
    site: Site,
    tangent: Tangent,
    allowance: np.ndarray,
    radius: float,
    sides: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The last unknown is the share of its `allowance` by which each row stays broken."""
    size, jacobian = len(site.z), tangent.jacobian / allowance[:, None]
    rows = np.ones((len(sides), size + 1))
    rows[:, :size], rows[-size:, size] = np.concatenate([jacobian, -jacobian, np.eye(size)]), 0
    low, high = region.room(site, radius)
    gaps = np.array([region.lower - site.values, site.values - region.upper]) / allowance
    most = np.concatenate([np.full(gaps.size, math.inf), high])
    slope = np.abs(jacobian[gaps.max(axis=0).argmax()]).max()
    thrift = _THRIFT / size * min(slope, 1 / radius) / radius
    weights = np.append(np.full(size, thrift + 1e-300), 1)
    solution = Program(np.diag(weights), rows, 1e-7).solve(
        np.zeros(size + 1), np.concatenate([*gaps, low]), most, sides
    )
    return np.nan_to_num(solution.step[:size]).clip(low, high), solution.sides
