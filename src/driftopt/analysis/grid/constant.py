"""The Poincaré constant, as the relaxation time of a chain on a grid."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftopt.analysis.grid.chain import Chain
from driftopt.analysis.grid.convergence import (
    Effort,
    Refined,
    check_error,
    converge,
    extrapolate,
    limit,
)
from driftopt.analysis.grid.mesh import Mesh, fit_mesh
from driftopt.analysis.grid.spectrum import log_relaxation_time
from driftopt.analysis.grid.survey import Survey
from driftopt.analysis.poincare import PoincareConstant


class LogTime(NamedTuple):
    """The logarithm of a time on the fast clock, and the error of that logarithm."""

    value: float
    error: float


def solve_constant(survey: Survey, effort: Effort) -> PoincareConstant:
    refined = converge(_Relaxation(survey, effort.rtol), survey, effort)
    time = with_tails(survey, refined, float)
    check_error(time.error, refined, "the Poincaré constant")
    return PoincareConstant(time.value, math.expm1(time.error), "solved")


def with_tails[Solution](
    survey: Survey, refined: Refined[Solution], read: Callable[[Solution], float]
) -> LogTime:
    """The limit of the grids' slowest times, or that of a linear tail if it is slower."""
    value, error, cutoff = limit(refined, read)
    tail = -math.log(survey.tails.rate)
    if value > tail:
        return LogTime(value, error + cutoff)
    # A mode just slower than the tail's would reach further than the grid, and so not show on it.
    hidden = 8 / refined.mesh.margin**2 + max(value + error - tail, 0)
    return LogTime(tail, float(survey.tails.error + hidden))


def time_error(survey: Survey, parts: list[int], log_times: list[float]) -> float:
    """How much finer grids could change the result of `with_tails`."""
    value, error = extrapolate(parts, log_times)
    return 0 if value + error < -math.log(survey.tails.rate) else error


@dataclass(frozen=True)
class _Relaxation:
    survey: Survey
    rtol: float

    def mesh(self, places: np.ndarray, margin: float) -> Mesh:
        return fit_mesh(self.survey.energy, places, margin, level=0)

    def solve(self, chain: Chain) -> float:
        return log_relaxation_time(chain, self.rtol / 30)

    def rate(self, solution: float) -> float:
        return math.exp(-solution)

    def shift(self, wide: float, narrow: float, mesh: Mesh) -> float:
        return abs(wide - narrow)

    def error(self, parts: list[int], solutions: list[float]) -> float:
        return time_error(self.survey, parts, solutions)
