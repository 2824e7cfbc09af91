"""Moves a cloud's samples onto the equalities, which chance would never meet."""

import numpy as np

from driftopt.objective.objective import Objective
from driftopt.search.quenches.sqp.region import Region

_ROUNDS = 12


def repair(objective: Objective, points: np.ndarray) -> np.ndarray:
    """Newton's method with one Jacobian for all, and a secant for each. Some may stay short."""
    space = objective.space
    region = Region(objective, space.width)
    if not (equal := region.lower == region.upper).any():
        return points

    def gaps_at(points: np.ndarray) -> np.ndarray:
        values = np.array([*map(region.constraints.values, space.chart.to_x(points))])
        return (region.lower - values)[:, equal]

    # Not at the mean, which lies off a curved region, where the slope may vanish.
    jacobian, norms, tolerance = (part[equal] for part in region.tangent(region.at(points[0])))
    inverse = np.linalg.pinv(jacobian / norms[:, None], rtol=region.blur).T / norms[:, None]
    points, gaps = points.copy(), gaps_at(points)
    strides = np.ones((len(points), 1))
    for _ in range(_ROUNDS):
        with np.errstate(all="ignore"):
            newton = gaps @ inverse
            trials = space.clip(points + strides * newton * space.width)
        is_open = (np.abs(gaps) > tolerance).any(axis=1) & np.isfinite(trials).all(axis=1)
        if not len(rows := np.flatnonzero(is_open)):
            break
        newton, later = newton[rows], gaps_at(trials[rows])
        with np.errstate(all="ignore"):
            left = later @ inverse
            change = newton - left
            secant = np.vecdot(newton, change) / np.vecdot(change, change)
            is_nearer = np.vecdot(left, left) < np.vecdot(newton, newton)
        strides[rows, 0] = (strides[rows, 0] * np.nan_to_num(secant, nan=0.5).clip(-4, 4)).clip(
            -30, 30
        )
        points[rows[is_nearer]], gaps[rows[is_nearer]] = trials[rows[is_nearer]], later[is_nearer]
    return points
