"""The large-scale slope of a rugged function, read from its minima, where the ripples vanish."""

import numpy as np

from driftopt.search.hopping import constants

# The bowl's curvature and height are held to zero this much more loosely than its slopes.
_LOOSE = 10.0
# Just enough to keep the fit solvable when minima coincide.
_RIDGE = 1e-6


def trend_step(offsets: np.ndarray, rises: np.ndarray, reach: float) -> np.ndarray:
    """The step towards the bottom of a round bowl through minima at `offsets`, `rises` higher."""
    squares = np.einsum("ij,ij->i", offsets, offsets)
    typical = np.sort(squares)[int(len(squares) * constants.TREND_QUANTILE)] or 1.0
    squares /= typical
    # Far minima say less about the trend here.
    weights = (1 + squares) ** -constants.TREND_FALLOFF
    design = np.column_stack(
        [offsets / typical**0.5, _LOOSE * squares, np.full_like(rises, _LOOSE)]
    )
    design *= weights[:, None]
    # Ridge regression, in the form whose cost is linear in the dimension.
    kernel = design @ design.T + _RIDGE * np.eye(len(rises))
    fit = np.linalg.solve(kernel, rises / (np.abs(rises).max() or 1.0) * weights) @ design
    slope, curvature = fit[:-2], 2 * _LOOSE * fit[-2]
    least_curvature = float(np.linalg.norm(slope)) / reach or 1.0
    return -slope / max(curvature, least_curvature) * typical**0.5
