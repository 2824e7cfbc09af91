"""The target set on a grid: where its edge cuts the links, and how much it weighs."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import logsumexp

from driftopt.analysis.grid.chain import Chain
from driftopt.analysis.grid.convergence import Effort, check_error, converge, extrapolate, limit
from driftopt.analysis.grid.energy import Energy
from driftopt.analysis.grid.mesh import Mesh, divide, fit_mesh, graded
from driftopt.analysis.grid.survey import Survey


@dataclass(frozen=True)
class Target:
    """Where the energy is `height` or less."""

    energy: Energy
    height: float

    def crossings(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """How far along each segment the edge lies, as a share of its length."""

        def excess(share: np.ndarray, rows: np.ndarray) -> np.ndarray:
            points = starts[rows] + share[:, None] * (ends - starts)[rows]
            return np.arctan(self.energy.walled(points) - self.height)

        if not len(starts):
            return np.empty(0)
        roots = find_root(
            excess, (0, 1), args=(np.arange(len(starts)),), tolerances={"xatol": 1e-11}
        )
        # Rounding may put an end that is on the edge on either side of it.
        nearer = np.abs(roots.f_bracket[1]) < np.abs(roots.f_bracket[0])
        return np.clip(np.where(roots.success, roots.x, nearer), 1e-12, 1)

    def mesh(self, places: np.ndarray, margin: float, level: float) -> Mesh:
        """A mesh that resolves the target. On a line its edges are nodes, for a smooth error."""
        mesh = fit_mesh(self.energy, places, margin, level=level, target=self.height)
        if self.energy.dimension > 1:
            return mesh
        (axis,), ticks = mesh.axes, divide(mesh.axes[0], 2)
        cut = np.flatnonzero(np.diff(mesh.heights <= self.height))
        shares = self.crossings(ticks[cut, None], ticks[cut + 1, None])
        edges = ticks[cut] + shares * np.diff(ticks)[cut]
        beside = np.rint(np.interp(edges, axis, np.arange(len(axis))) * 8) / 8
        crowded = np.isin(np.arange(len(axis)), beside[(beside > 0) & (beside < len(axis) - 1)])
        axis = graded(np.union1d(axis[~crowded | (axis == 0)], edges[np.abs(edges) > 0]))
        return mesh.on([axis])


def solve_mass(survey: Survey, target: Target, effort: Effort) -> tuple[float, float]:
    """The Gibbs measure of the target, and its error."""
    refined = converge(_Mass(target), survey, effort)
    value, error, cutoff = limit(refined, float)
    check_error(error + cutoff, refined, "the mass of the target")
    return min(math.exp(value), 1), math.exp(value) * math.expm1(error + cutoff)


@dataclass(frozen=True)
class _Mass:
    target: Target

    def mesh(self, places: np.ndarray, margin: float) -> Mesh:
        return self.target.mesh(places, margin, level=0)

    def solve(self, chain: Chain) -> float:
        """The weight of the nodes inside, corrected for where the edge cuts each link."""
        inside = chain.heights <= self.target.height
        links, inner, outer = chain.leaving(inside)
        starts, ends, axis = chain.points[inner], chain.points[outer], chain.directions[links]
        shares = self.target.crossings(starts, ends)
        # Each axis corrects the part of the edge that faces it.
        squares = self.target.energy.gradients(starts + shares[:, None] * (ends - starts)) ** 2
        facing = squares[np.arange(len(axis)), axis] / squares.sum(axis=1)
        facing = np.nan_to_num(facing, nan=1 / len(chain.axes))
        areas = chain.sides[inner].prod(axis=1) / chain.sides[inner, axis]
        slivers = (shares - 0.5) * chain.lengths[links] * areas * facing
        total = logsumexp(chain.log_weights)
        mass = np.exp(chain.log_weights[inside] - total).sum()
        return float(np.log(mass + slivers.sum() * np.exp(-self.target.height - total)))

    def rate(self, solution: float) -> float:
        return 0

    def shift(self, wide: float, narrow: float, mesh: Mesh) -> float:
        return abs(wide - narrow)

    def error(self, parts: list[int], solutions: list[float]) -> float:
        return extrapolate(parts, solutions)[1]
