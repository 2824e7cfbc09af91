"""Tests a derivative that the user wrote against the values that it belongs to."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import norm

from driftopt.objective.space import Space

# A change of fewer roundings than this says nothing.
_READABLE = 1e3


def disagreement(
    values_at: Callable[[np.ndarray], Any],
    space: Space,
    z: np.ndarray,
    level: np.ndarray,
    derivative: np.ndarray,
    direction: np.ndarray,
    *,
    epsilon: float,
    tolerance: float,
) -> str | None:
    """What is wrong, if difference quotients at two scales agree, but not with `derivative`.

    `level` is a matrix of the values at `z`. Each of its rows is judged as a whole.
    """
    wrong, quotients = np.ones(len(level), bool), []
    for length in epsilon**0.5 * np.array([10, -10, 100, -100]):
        step = space.clip(z + length * direction) - z
        values = np.reshape(values_at(space.chart.to_x(z + step)), level.shape)
        with np.errstate(all="ignore"):
            rise, claimed = values - level, np.reshape(derivative @ step, level.shape)
            size = norm(rise, axis=1)
            wrong &= size > _READABLE * epsilon * norm(level, axis=1)
            wrong &= norm(rise - claimed, axis=1) > tolerance * size
        if not wrong.any():
            return None
        quotients.append(rise / length)
    with np.errstate(all="ignore"):
        scatter = norm(np.ptp(quotients, axis=0), axis=1)
        wrong &= scatter < 0.1 * tolerance * norm(quotients[0], axis=1)
    for row in np.flatnonzero(wrong):
        worst = row, np.abs(rise - claimed)[row].argmax()
        which = f"row {np.ravel_multi_index(worst, level.shape)}" if level.size > 1 else "it"
        return (
            f"near x = {space.chart.to_x(z)}, {which} has a slope of {claimed[worst] / length:.6g} "
            f"where the values give {rise[worst] / length:.6g}. Correct jac, or leave it out."
        )
    return None
