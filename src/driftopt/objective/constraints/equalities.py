"""What equality constraints tell of a fit's parameters, beyond what the data do.

Their slopes go below the fit's Jacobian, as if they were data. That changes nothing along the
constraints, and shows which parameters are determined by the two together. What freedom that
leaves across the constraints is then taken out.
"""

import math

import numpy as np
from scipy import linalg

from driftopt.objective.objective import Objective

# A parameter is taken to move the residuals by at least this share of what any other does.
_LEAST_EFFECT = 1e-6


def normals(objective: Objective, z: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
    """The slopes of the independent equalities, scaled so as not to swamp the `jacobian`."""
    constraints, width = objective.constraints, objective.space.width
    if not (constraints and len(z)):
        return jacobian[:0]
    rows = constraints.jacobian(z, central=True)[constraints.lower == constraints.upper] * width
    rows = rows[rows.any(axis=1)]
    rows /= np.abs(rows).max(axis=1, keepdims=True)
    triangle, order = linalg.qr(rows.T, mode="r", pivoting=True)
    rows = rows[order[: np.sum(np.abs(triangle.diagonal()) > math.sqrt(constraints.epsilon))]]
    effects = np.abs(jacobian).max(axis=0) * width
    effects = np.maximum(effects, _LEAST_EFFECT * effects.max() or 1)
    return rows / np.abs(rows / effects).max(axis=1, keepdims=True) / width


def confine(factor: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """From a factor F of a covariance F'F, that of the one within the constraints' tangents.

    It has a row less for each normal.
    """
    basis = np.linalg.qr(factor @ normals.T, mode="complete").Q
    return basis[:, len(normals) :].T @ factor
