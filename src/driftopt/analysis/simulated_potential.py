"""The Lyapunov potential in any dimension, as an average over chains that run to the target."""

import math
from collections.abc import Callable

import numpy as np

from driftopt import theory
from driftopt.analysis.estimate import Estimate
from driftopt.analysis.gibbs import Sampler, lower_bound, mass_of
from driftopt.analysis.hitting.times import HittingTimes
from driftopt.analysis.potential import Potential

# Hitting a small set takes shorter steps than sampling does.
_STEP_SHARE = 1 / 4
# The fewest steps in which the chains that are still out may fall to a tenth.
_TAIL_STEPS = 8
_MOST_SHORTENINGS = 6

type Race = Callable[[np.ndarray, float, int], HittingTimes]


class SimulatedPotential(Potential):
    """Each new point costs two runs of `hitting_times`. It has no derivatives.

    `race(point, step_size, seed)` makes such a run. `critical_rate` is the tail rate from `x0`, so
    it is too high if there is a trap that those chains never met. If that rate is only a lower
    bound, its error is infinite.
    """

    def __init__(self, sampler: Sampler, race: Race, target: float, rate: float | None) -> None:
        self.kind, self.domain = "estimated", sampler.landscape.domain
        self.beta, self.target = sampler.beta, target
        runs = sampler.runs()
        self.mass, self.mass_error = mass_of(runs, target)
        if not self.mass:
            raise ValueError(
                f"target is {target!r}, and the least value that any chain met is "
                f"{runs[1].values.min():.6g}. So the target set is empty, or too small or too far "
                "for a simulation; raise target, or give an x0 in its basin."
            )
        self.poincare = None
        if rate is None:  # A lower bound may make it too high, which the tail rate then shows.
            self.poincare = lower_bound(runs)
            rate = theory.lyapunov_rate(
                beta=self.beta, poincare=self.poincare.value, mass=self.mass
            )
        self.rate = rate
        self.step_size = _STEP_SHARE * runs[1].step_size
        self._race, self._seed = race, int(sampler.rng.integers(2**62))
        self._landscape = sampler.landscape
        self._races: dict[bytes, tuple[HittingTimes, HittingTimes]] = {}

        # A start in the target or on its edge shows no tail, so the highest sample stands in.
        highest = runs[1].points.reshape(-1, self.domain.layout.size)[runs[1].values.argmax()]
        start = sampler.landscape.start
        if not (self._outside(start) and self._step_from(start) == self.step_size):
            start = max(start, highest, key=lambda x: self._landscape.values(x[None])[0])
        if not self._outside(start):
            raise ValueError("No chain left the target; lower target, or give an x0 outside it.")
        self._resolve_tail(start)
        self.critical_rate, self.critical_rate_error = self._read(start, lambda run: run.tail_rate)
        self._potentials(start[None])  # It refuses a rate that is too high.

    def _potentials(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._read_all(points, lambda run: run.exponential_moment(self.rate), inside=1)

    def _means(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._read_all(points, lambda run: run.mean_time, inside=0)

    def _resolve_tail(self, start: np.ndarray) -> None:
        """Shorten the steps until the last hits spread over several. Cold chains arrive as one."""
        for _ in range(_MOST_SHORTENINGS):
            last = np.quantile(self._run(start)[0].steps, [0.9, 0.99])
            if np.ptp(last) >= _TAIL_STEPS:
                return
            self.step_size /= 4
            self._races.clear()

    def _outside(self, point: np.ndarray) -> bool:
        return not self._landscape.values(point[None])[0] <= self.target

    def _step_from(self, point: np.ndarray) -> float:
        """Near the target, a step's noise must be less than the distance to it."""
        height = self._landscape.values(point[None])[0] - self.target
        distance = height / np.linalg.norm(self._landscape.gradients(point[None]))
        return float(np.fmin(self.step_size, self.beta * distance**2 / 8))

    def _read_all(
        self, points: np.ndarray, statistic: Callable[[HittingTimes], Estimate], inside: float
    ) -> tuple[np.ndarray, np.ndarray]:
        pairs = [self._read(x, statistic) if self._outside(x) else (inside, 0) for x in points]
        values, errors = np.array(pairs, dtype=float).T
        return values, errors

    def _read(
        self, point: np.ndarray, statistic: Callable[[HittingTimes], Estimate]
    ) -> tuple[float, float]:
        """A statistic, and an error that adds its interval to what halving the step changed."""
        rough, estimate = map(statistic, self._run(point))
        sampling = max(estimate.high - estimate.value, estimate.value - estimate.low)
        bias = abs(rough.value - estimate.value) if rough.kind == "estimated" else math.inf
        return estimate.value, sampling + bias

    def _run(self, point: np.ndarray) -> tuple[HittingTimes, HittingTimes]:
        """At twice the step size, and at the step size."""
        if (key := point.tobytes()) not in self._races:
            with np.errstate(divide="ignore"):
                step_size = self._step_from(point)
            coarse, fine = (self._race(point, k * step_size, self._seed) for k in (2, 1))
            self._races[key] = coarse, fine
        if missed := max(run.censored.sum() for run in self._races[key]):
            raise ValueError(
                f"{missed:,} chains had not hit the target by max_steps, so the potential is only "
                "bounded from below. Raise max_steps, or call hitting_times for that bound."
            )
        return self._races[key]
