"""The time to reach the target from every node: its mean, its exponential moment and its tail."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from driftopt.analysis.grid.chain import Chain
from driftopt.analysis.grid.constant import LogTime, time_error, with_tails
from driftopt.analysis.grid.convergence import Effort, Refined, check_error, converge, richardson
from driftopt.analysis.grid.elimination import Stage, eliminate, solve
from driftopt.analysis.grid.energy import GridError
from driftopt.analysis.grid.mesh import Mesh
from driftopt.analysis.grid.spectrum import log_longest_time
from driftopt.analysis.grid.survey import Survey
from driftopt.analysis.grid.target import Target
from driftopt.analysis.grid.taylor import fit_series

# By dimension, how far above the target a potential is solved before any point asks for it.
_HEADROOM = {1: 40, 2: 16, 3: 5}
_PROBES = 48
_MOST_TERMS = 3000


type _Table = tuple[Chain, np.ndarray, np.ndarray]


class Solution(NamedTuple):
    """On one grid, and on the fast clock."""

    chain: Chain
    log_time: float  # Of one over the critical rate.
    sites: np.ndarray  # Where each node is. Those just inside the target are moved on to its edge.
    times: np.ndarray  # At each, E tau and E (exp(rate * tau) - 1) / rate. NaN deeper inside.
    edge_time: float  # The most that they grow over one link from the target.


@dataclass(frozen=True)
class Field:
    """The two times at any point, from the last three grids.

    What is fitted is `asinh(time / unit)`: like the time near the target, and like its logarithm
    behind a barrier, where it grows by a hundred digits.
    """

    parts: list[int]
    solutions: list[Solution]

    @property
    def unit(self) -> float:
        return 2 * self.solutions[0].edge_time * self.parts[0]

    def series(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Taylor series of shape `(points, 2, terms)`, and the error of each coefficient."""
        earlier, last = ([fit_series(*table, points) for table in pair] for pair in self._pairs)
        before, series = richardson(self.parts[-3:-1], earlier), richardson(self.parts[-2:], last)
        # At one point the limits may agree by chance. The fits' own difference seldom vanishes too.
        share = 0.25 if points.shape[1] > 1 else 1e-3
        return series, 3 * np.abs(series - before) + share * np.abs(last[1] - last[0])

    @cached_property
    def _pairs(self) -> list[tuple[_Table, _Table]]:
        tables = [(s.chain, s.sites, np.arcsinh(s.times / self.unit)) for s in self.solutions[-3:]]
        doubling = self.parts[-1] == 2 * self.parts[-2] == 4 * self.parts[-3]
        if doubling and len(tables[0][0].axes) == 1:
            return _nested_pairs(*tables)
        return list(itertools.pairwise(tables))


class Hitting(NamedTuple):
    critical: LogTime
    field: Field | None  # None unless the rate is clearly below the critical one.
    level: float  # The field holds where the energy is below this,
    error: float  # with this much more relative error, from the ceiling, walls and rounding.
    usual_error: np.ndarray  # Added to that of each fit, which may be small by chance.


def solve_hitting(
    survey: Survey, target: Target, rate: float, wanted: np.ndarray, effort: Effort
) -> Hitting:
    """Solve at `rate`, which is on the fast clock, on a region that holds the `wanted` points."""
    problem = _Problem(survey, target, rate, wanted, effort.rtol)
    refined: Refined[Solution] = converge(problem, survey, effort)
    critical = with_tails(survey, refined, lambda solution: solution.log_time)
    check_error(critical.error, refined, "the critical rate")
    if problem.is_supercritical(critical.value + critical.error) or any(
        problem.is_supercritical(solution.log_time) for solution in refined.solutions[-3:]
    ):
        return Hitting(critical, None, 0, 0, np.zeros(2))
    first = next(
        i for i, s in enumerate(refined.solutions) if not problem.is_supercritical(s.log_time)
    )
    cutoff = 2 * _field_shift(refined.solutions[0], refined.narrow, refined.mesh.level)
    field = Field(refined.parts[first:], refined.solutions[first:])
    error = cutoff + refined.other_error
    return Hitting(critical, field, refined.mesh.level, error, problem.usual_error(field))


@dataclass(frozen=True)
class _Problem:
    survey: Survey
    target: Target
    exponent: float
    wanted: np.ndarray
    rtol: float

    def is_supercritical(self, log_time: float) -> bool:
        return math.log(self.exponent) + log_time >= 0

    def mesh(self, places: np.ndarray, margin: float) -> Mesh:
        level = self.target.height + _HEADROOM[self.survey.energy.dimension]
        return self.target.mesh(np.concatenate([places, self.wanted]), margin, level)

    def solve(self, chain: Chain) -> Solution:
        outside = chain.heights > self.target.height
        if not outside.any():
            raise ValueError("The target holds every point within the bounds; lower target.")
        # A link that the edge cuts is shortened to end on it. A staircase would be first order.
        links, near, far = chain.leaving(outside)
        shares = self.target.crossings(chain.points[near], chain.points[far])
        sides = chain.sides[near, chain.directions[links]]
        rates = chain.rate(
            self.target.height - chain.heights[near], shares * chain.lengths[links], sides
        )
        leaks = np.bincount(near, rates, len(outside))[outside]

        free, ticks = chain.only(outside), np.full(outside.sum(), chain.tick)
        times = np.full((len(outside), 2), np.nan)
        stages = list(eliminate(free.plan, free.rates, leaks))
        times[outside] = solve(stages, ticks)[:, None]
        symmetric = [stage.symmetric() for stage in stages]
        log_time = log_longest_time(symmetric, self.rtol / 30, len(ticks)) + math.log(chain.tick)
        if math.isinf(log_time):
            raise GridError(
                "The time to reach the target is beyond the range of a float. Lower beta; "
                "poincare_constant can still give the logarithm of its scale."
            )
        if not self.is_supercritical(log_time):
            ratio = self.exponent * math.exp(log_time)
            times[outside, 1] = _sum_moments(
                stages, times[outside, 0], self.exponent * chain.tick, ratio, self.rtol / 1000
            )
        sites = chain.points.copy()
        sites[far], times[far] = sites[near] + shares[:, None] * (sites[far] - sites[near]), 0
        return Solution(chain, log_time, sites, times, float((times[near].T / shares).max()))

    def rate(self, solution: Solution) -> float:
        return math.exp(-solution.log_time)

    def shift(self, wide: Solution, narrow: Solution, mesh: Mesh) -> float:
        shift = abs(wide.log_time - narrow.log_time)
        if self.is_supercritical(wide.log_time):
            return shift
        return max(shift, _field_shift(wide, narrow, mesh.level))

    def error(self, parts: list[int], solutions: list[Solution]) -> float:
        error = time_error(self.survey, parts, [solution.log_time for solution in solutions])
        if self.is_supercritical(solutions[-1].log_time):
            return error
        if any(self.is_supercritical(solution.log_time) for solution in solutions[-3:]):
            return math.inf
        field = Field(parts, solutions)
        wanted = self.wanted[self.survey.energy(self.wanted) > self.target.height][:_PROBES]
        errors = field.series(wanted)[1][..., 0]
        return max(error, self.usual_error(field).max(), errors.max(initial=0))

    def usual_error(self, field: Field) -> np.ndarray:
        """For each of the two times, one that most of the field near the target is within."""
        chain = field.solutions[0].chain
        heights = np.where(chain.heights > self.target.height, chain.heights, np.inf)
        level = max(self.target.height + _HEADROOM[len(chain.axes)], heights.min())
        probes = np.random.default_rng(0).choice(chain.points[heights <= level], _PROBES)
        return np.quantile(field.series(probes)[1][..., 0], 0.75, axis=0)


def _nested_pairs(coarse: _Table, middle: _Table, fine: _Table) -> list[tuple[_Table, _Table]]:
    """On a line, two pairs that share their nodes. The second has its fourth-order error taken off.

    That error is small, but its kinks would be spikes in a third derivative.
    """
    earlier, (chain, sites, values) = _thinned(middle, coarse), _thinned(fine, middle)
    later = _thinned((chain, sites, values), coarse)
    limits = [richardson((1, 2), (a[2], b[2])) for a, b in ((coarse, earlier), (earlier, later))]
    known = ~np.isnan(coarse[2][:, 0])
    line = make_interp_spline(
        2 * coarse[0].coordinates[known, 0], (richardson((1, 4), limits) - limits[1])[known], k=1
    )
    shift = np.where(values > 0, line(chain.coordinates[:, 0]), 0)
    return [(coarse, earlier), ((chain, sites, middle[2] + shift), (chain, sites, values + shift))]


def _thinned(fine: _Table, coarse: _Table) -> _Table:
    """The fine grid's values on the nodes of one with twice its spacing.

    The error has a kink wherever the spacing changes. It cancels only between two equal fits.
    """
    chain, sites, values = coarse
    same = fine[0].find(2 * chain.coordinates)
    return chain, sites, np.where((values > 0) & (same >= 0)[:, None], fine[2][same], values)


def _sum_moments(
    stages: list[Stage], mean: np.ndarray, rate: float, ratio: float, tolerance: float
) -> np.ndarray:
    """The sum of `rate**k * E tau**(k + 1) / (k + 1)!`, whose terms end up falling by `ratio`.

    Every term is positive. To solve with the rate on the diagonal would be to subtract.
    """
    term, total, estimate = mean, mean, mean / (1 - ratio)
    for _ in range(_MOST_TERMS):
        term = solve(stages, rate * term)
        total, before = total + term, estimate
        estimate = total + term * ratio / (1 - ratio)
        if not (np.abs(estimate - before) > tolerance * estimate).any():
            return estimate
    raise GridError(
        f"rate is {ratio:.4%} of the critical rate, too near to it for the potential to converge. "
        "Give a lower rate."
    )


def _field_shift(wide: Solution, narrow: Solution, level: float) -> float:
    """The most that a lower ceiling changes any time below `level`, relative to it."""
    used = (narrow.chain.heights <= level + 1) & (narrow.times[:, 0] > 0)
    same = wide.chain.find(narrow.chain.coordinates[used])
    return float(np.abs(np.log(wide.times[same] / narrow.times[used])).max(initial=0))
