"""The Lyapunov potential in any dimension, as an average over chains that run to the target."""

from collections.abc import Callable

import numpy as np

from driftopt import theory
from driftopt.analysis.estimate import Estimate
from driftopt.analysis.gibbs import Sampler, lower_bound, mass_of
from driftopt.analysis.hitting.times import HittingTimes
from driftopt.analysis.potential import Potential

# Hitting a small set takes shorter steps than sampling does.
_STEP_SHARE = 1 / 4

type Race = Callable[[np.ndarray, float, int], HittingTimes]


class SimulatedPotential(Potential):
    """Each new point costs two runs of `hitting_times`. It has no derivatives.

    `race(point, step_size, seed)` makes such a run. `critical_rate` is the tail rate from `x0`, so
    it is too high if there is a trap that those chains never met.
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
        self.poincare = lower_bound(runs) if rate is None else None
        self.rate = rate or theory.lyapunov_rate(
            beta=self.beta, poincare=self.poincare, mass=self.mass
        )
        self.step_size = _STEP_SHARE * runs[1].step_size
        self._race, self._seed = race, int(sampler.rng.integers(2**62))
        self._landscape = sampler.landscape
        self._races: dict[bytes, tuple[HittingTimes, HittingTimes]] = {}

        # A start in the target shows no tail, so the highest sample stands in for it.
        highest = runs[1].points.reshape(-1, self.domain.layout.size)[runs[1].values.argmax()]
        start = sampler.landscape.start
        start = start if self._outside(start) else highest
        if not self._outside(start):
            raise ValueError("No chain left the target; lower target, or give an x0 outside it.")
        self.critical_rate, self.critical_rate_error = self._read(start, lambda run: run.tail_rate)
        self._potentials(start[None])  # It refuses a rate that is too high.

    def _potentials(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._read_all(points, lambda run: run.exponential_moment(self.rate), inside=1)

    def _means(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._read_all(points, lambda run: run.mean_time, inside=0)

    def _outside(self, point: np.ndarray) -> bool:
        return not self._landscape.values(point[None])[0] <= self.target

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
        if (key := point.tobytes()) not in self._races:
            steps = 2 * self.step_size, self.step_size
            coarse, fine = (self._race(point, step, self._seed) for step in steps)
            self._races[key] = coarse, fine
        if missed := max(run.censored.sum() for run in self._races[key]):
            raise ValueError(
                f"{missed:,} chains had not hit the target by max_steps, so the potential is only "
                "bounded from below. Raise max_steps, or call hitting_times for that bound."
            )
        rough, estimate = map(statistic, self._races[key])
        sampling = max(estimate.high - estimate.value, estimate.value - estimate.low)
        return estimate.value, sampling + abs(rough.value - estimate.value)
