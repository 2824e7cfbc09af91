"""The result of `hitting_times`, and its statistics."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from driftopt import checks
from driftopt.analysis.estimate import CONFIDENCE, Estimate

_OUTSIDE = (1 - CONFIDENCE) / 2
_FEWEST_IN_TAIL = 20
# A tail whose hits come this many deviations early or late is not exponential.
_UNSETTLED = 3.5
# Nor is one whose rate is this many deviations above that of so many times as many earlier hits.
_RISING, _BEFORE_TAIL = 2.5, 7


@dataclass(frozen=True)
class HittingTimes:
    """When each chain first had a value at or below the target."""

    steps: np.ndarray  #: For each chain, the step of its hit, or `max_steps` if it is censored.
    censored: np.ndarray  #: Whether it had not hit by `max_steps`. Diverged chains never hit.
    diverged: np.ndarray  #: Whether it met NaN or infinity before the target.
    times: np.ndarray  #: `steps` in diffusion time, with any correction. Infinite if censored.
    horizon: float  #: `max_steps` in diffusion time.
    steady: bool = True  #: Whether the step size and beta were constant.

    @property
    def mean_time(self) -> Estimate:
        """The mean, in diffusion time. If any chain is censored, a lower bound."""
        return self._mean(np.minimum(self.times, self.horizon))

    def quantile(self, probability: float) -> Estimate:
        """The diffusion time by which a chain has hit with this probability."""
        return quantile(self.times, self.horizon, probability)

    def steps_for(self, probability: float) -> Estimate:
        """The steps in which a chain hits with this probability."""
        steps = np.where(self.censored, math.inf, self.steps)
        return quantile(steps, float(self.steps.max()), probability)

    def survival(self, time: Any) -> Any:
        """The share of chains that had not hit by each `time`. NaN where the run cannot tell."""
        later = len(self.times) - np.searchsorted(np.sort(self.times), time, side="right")
        unknown = np.isnan(time) | (np.greater(time, self.horizon) & self._is_cut_short)
        return np.where(unknown, np.nan, later / len(self.times))[()]

    @property
    def tail_rate(self) -> Estimate:
        """The rate at which survival decays in the end, which estimates the critical rate.

        Cold chains slide down together, and all hit while it is still rising: a lower bound.
        """
        self._check_tail()
        hits = np.sort(self.times[np.isfinite(self.times)])
        # So deep a tail that faster modes matter less than the sampling error does.
        wanted = min(max(_FEWEST_IN_TAIL, round(2 * math.sqrt(len(hits)))), len(hits) - 1)
        begin = hits[-wanted - 1]
        waits, still_out = hits[hits > begin] - begin, len(self.times) - len(hits)
        count, exposure = len(waits), waits.sum() + still_out * (self.horizon - begin)
        if count < wanted / 2:
            raise ValueError(
                "The last hits fall on too few steps to show a tail rate; lower step_size."
            )
        # In an exponential tail, hits fall evenly over the time that all chains have waited.
        waited = np.cumsum(np.diff(waits, prepend=0) * (still_out + np.arange(count, 0, -1)))
        if still_out and abs(waited.mean() / exposure - 0.5) * math.sqrt(12 * count) > _UNSETTLED:
            raise ValueError(
                f"The survival curve had not settled to one rate by max_steps: {still_out:,} "
                "chains may be in a trap. Raise max_steps."
            )
        tails = special.gammaincinv([count, count + bool(still_out)], [_OUTSIDE, 1 - _OUTSIDE])
        rate = Estimate(count / float(exposure), *(tails / exposure).tolist())
        if self._is_still_rising(hits[hits <= begin], rate.value, count):
            return Estimate(rate.value, rate.low, math.inf, "lower bound")
        return rate

    def exponential_moment(self, rate: float) -> Estimate:
        """`E exp(rate * tau)`: the Lyapunov potential at the start. If censored, a lower bound."""
        rate = checks.positive("rate", rate)
        tail = self.tail_rate if self.times.any() and not self._is_cut_short else None
        if tail and rate > tail.value / 2:
            raise ValueError(
                f"rate is {rate:.3g}, and the critical rate is about {tail.value:.3g}. Above half "
                "of that, exp(rate * tau) has no variance and its sample mean misleads; above all "
                f"of it, the mean is infinite. Give a rate below {tail.value / 2:.3g}."
            )
        exponents = rate * np.minimum(self.times, self.horizon)
        # A lower bound stays one when it is capped short of overflow.
        excess = self._mean(np.expm1(np.minimum(exponents, 300)))
        return Estimate(1 + excess.value, 1 + excess.low, 1 + excess.high, excess.kind)

    @property
    def _is_cut_short(self) -> bool:
        return bool(np.isinf(self.times).any())

    def _mean(self, sample: np.ndarray) -> Estimate:
        value, low, high = _skewed_mean(sample)
        if self._is_cut_short:
            return Estimate(value, low, math.inf, "lower bound")
        return Estimate(value, low, high)

    def _is_still_rising(self, earlier: np.ndarray, rate: float, count: int) -> bool:
        """Whether chains hit at a clearly lower rate just before the `count` hits of the tail."""
        begin = earlier[max(len(earlier) - _BEFORE_TAIL * count, len(earlier) // 2)]
        hits = (earlier > begin).sum()
        exposure = (self.times.clip(begin, earlier[-1]) - begin).sum()
        return (
            hits > 0 and math.log(rate * exposure / hits) > _RISING * (1 / count + 1 / hits) ** 0.5
        )

    def _check_tail(self) -> None:
        chains, hits = len(self.times), int(np.isfinite(self.times).sum())
        if not self.steady:
            raise ValueError("A schedule has no one tail rate; give a constant step_size and beta.")
        if self.diverged.any():
            raise ValueError("Chains diverged, so the tail does not decay; lower step_size.")
        if 2 * hits < chains:
            raise ValueError(
                f"Only {hits:,} of {chains:,} chains hit, so the run shows no tail. Raise "
                "max_steps, or check that the objective can reach the target."
            )
        if hits <= _FEWEST_IN_TAIL:
            raise ValueError(
                f"A tail rate takes more than {_FEWEST_IN_TAIL} hits, and there are {hits}; "
                "run more chains."
            )


def quantile(times: np.ndarray, horizon: float, probability: float) -> Estimate:
    """From order statistics, so for any distribution. Times beyond `horizon` are infinite."""
    probability = checks.real("probability", probability)
    if not 0 < probability < 1:
        raise ValueError(f"probability is {probability!r}; give a number between 0 and 1.")
    count, ranked = len(times), np.concatenate([[0], np.sort(times), [math.inf]])
    below = special.bdtr(np.arange(count + 1), count, probability)
    first, last = np.searchsorted(below, [_OUTSIDE, 1 - _OUTSIDE]).tolist()
    value, low, high = ranked[[math.ceil(round(count * probability, 9)) or 1, first, last + 1]]
    if math.isinf(value):
        return Estimate(horizon, min(float(low), horizon), math.inf, "lower bound")
    return Estimate(float(value), float(low), float(high))


def _skewed_mean(sample: np.ndarray) -> tuple[float, float, float]:
    """The mean of numbers that are not negative, with Hall's correction of Student's interval."""
    count, mean = len(sample), float(sample.mean())
    if count == 1:
        return mean, 0.0, math.inf
    if np.ptp(sample) == 0:
        return (float(sample[0]),) * 3
    deviation = sample.std(ddof=1)
    skew = np.mean(((sample - mean) / deviation) ** 3) / math.sqrt(count)
    t = special.stdtrit(count - 1, [1 - _OUTSIDE, _OUTSIDE]) - skew / 6
    root = np.cbrt(1 + skew * t)
    low, high = mean - 3 * t / (root**2 + root + 1) * deviation / math.sqrt(count)
    return mean, max(float(low), 0.0), float(high)
