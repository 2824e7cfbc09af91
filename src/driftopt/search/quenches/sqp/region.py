"""The feasible region as one quench sees it. Steps are in units of its metric."""

import math
from typing import NamedTuple

import numpy as np

from driftopt.objective.constraints.feasibility import violations
from driftopt.objective.objective import Objective

# A quench aims at this share of the tolerance, so that rounding cannot take it outside.
_SAFETY = 0.5
# How far, in widths, it keeps from a bound on which the objective may be undefined.
_CLEARANCE = 1e-10


class Site(NamedTuple):
    """The constraints at one point."""

    z: np.ndarray
    values: np.ndarray
    violations: np.ndarray


class Tangent(NamedTuple):
    """Their linear model around a site."""

    jacobian: np.ndarray
    norms: np.ndarray  # Of its rows. None is 0.
    tolerance: np.ndarray

    def admits(self, site: Site) -> bool:
        return bool((site.violations <= self.tolerance).all())


class Region:
    def __init__(self, objective: Objective, metric: np.ndarray, *, central: bool = False) -> None:
        assert objective.constraints is not None
        self.constraints, self.space = objective.constraints, objective.space
        self.metric, self._central = metric, central
        self.lower, self.upper = self.constraints.lower, self.constraints.upper
        self.floor, self.ceiling = self.space.lower, self.space.upper
        self.is_inset = False
        #: The angle to which the directions of the constraints are known, with room to spare.
        self.blur = min(100 * math.sqrt(self.constraints.epsilon), 3e-3)

    def at(self, z: np.ndarray) -> Site:
        values = self.constraints.values(self.space.chart.to_x(z))
        return Site(z, values, self.violations(values))

    def violations(self, values: np.ndarray) -> np.ndarray:
        return violations(values, self.lower, self.upper)

    def moved(self, site: Site, step: np.ndarray) -> Site:
        """A step that ends within rounding of a bound ends on it."""
        step = step * self.metric
        z, hair = site.z + step, 1e-12 * np.abs(step) + 1e-15 * (np.abs(site.z) + self.metric)
        z = np.where(z - hair <= self.floor, self.floor, z)
        return self.at(np.where(z + hair >= self.ceiling, self.ceiling, z))

    def tangent(self, site: Site) -> Tangent:
        constraints = self.constraints
        jacobian = constraints.jacobian(site.z, central=self._central)
        with np.errstate(all="ignore"):
            tolerance = _SAFETY * constraints.tolerance(site.z, site.values, jacobian)
            jacobian = jacobian * self.metric
            norms = np.abs(jacobian).max(axis=1)
        return Tangent(jacobian, np.where(norms > 0, norms, constraints.spread), tolerance)

    def room(self, site: Site, radius: float) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest step along each axis."""
        return (
            np.maximum((self.floor - site.z) / self.metric, -radius),
            np.minimum((self.ceiling - site.z) / self.metric, radius),
        )

    def on_bounds(self, site: Site) -> np.ndarray:
        return (site.z == self.floor) | (site.z == self.ceiling)

    def inset(self, tangent: Tangent) -> None:
        """Keep strictly inside the bounds and inequalities, as `x * log(x)` needs."""
        clearance = _CLEARANCE * self.space.width
        self.floor, self.ceiling = self.floor + clearance, self.ceiling - clearance
        margin = np.minimum(tangent.tolerance, (self.upper - self.lower) / 2)
        self.lower, self.upper, self.is_inset = self.lower + margin, self.upper - margin, True
