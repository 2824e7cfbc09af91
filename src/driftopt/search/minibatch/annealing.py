"""SGLD that chooses for itself: stay hot while that pays, cool, and quench on the full data."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from driftopt.search.descent import bottom_of, quench_leg
from driftopt.search.evidence import Evidence
from driftopt.search.minibatch.chain import ERRORS, Judge, Walker
from driftopt.search.minima import Bottom
from driftopt.search.result import Status
from driftopt.search.run import Chain, Run

# A chain hovers around its floor, which so lies below a target, by this share of the way there.
_MARGIN = 0.01
# Runs take turns. At the first stride the gradients give all the heat, which descends fastest. At
# the second most is added noise, which favours the deeper of two wells.
_STRIDES = 3.0, 0.7
# The fewest hot steps, and their growth after each cycle that settles nothing.
_PATIENCE, _GROWTH = 500, 1.5
# A chain has stalled when, while its age doubled, the gap stayed above this share of what it was.
_STALLED = 0.6
# Full steps at once kill a network's units, so the heat rises from this share, over these steps.
_FIRST_SHARE, _WARM_UP = 0.1, 100
# Cooling lasts half as long as the hot phase did, and for at least this many passes.
_COOLING_PASSES = 2
# The last share of a budget, over which the heat falls to nothing.
_FADE = 0.3
# What is left of the heat after a chain has diverged, and the least that it can be.
_BACK_OFF, _COLDEST = 0.25, 1e-12
# The fewest passes that a quench may take.
_QUENCH_PASSES = 40
# A quench scales no axis by more than this against the typical one.
_MOST_STRETCH = 1e6


class Annealer:
    """Independent runs, one after another. Each goes through cycles until a quench converges."""

    def __init__(
        self, run: Run, walker: Walker, judge: Judge, evidence: Evidence, rng: np.random.Generator
    ) -> None:
        assert run.objective.passes is not None
        self._run, self._judge, self._evidence, self._rng = run, judge, evidence, rng
        self._data = run.objective.passes.data
        self._walker = walker
        self._patience: float = _PATIENCE
        self._floor = -math.inf
        self._heat, self._ceiling = 1.0, math.inf

    def search(self, starts: Iterator[np.ndarray]) -> Chain[None]:
        run, ledger, evidence = self._run, self._run.ledger, self._evidence
        for self._walker.stride in itertools.cycle(_STRIDES):
            z = next(starts, None)
            outcome = yield from self._settle(run.space.draw(self._rng) if z is None else z)
            if outcome is None:
                continue
            run.minima.add(outcome)
            evidence.add(outcome)
            if ledger.target == -math.inf and evidence.suffices(ledger.value, ledger.nfev):
                run.remarks.append(str(evidence))
                run.stop(Status.EVIDENCE)
            if ledger.target > -math.inf or (evidence.best and evidence.best.beats(outcome)):
                self._patience *= _GROWTH

    def _settle(self, z: np.ndarray) -> Chain[Bottom | None]:
        """One run, to a minimum. None if the loss is not finite where it goes."""
        self._heat, self._ceiling, patience = 1.0, math.inf, self._patience
        while steps := (yield from self._cycle(z, patience)):
            z, patience, self._heat = self._walker.z, 2 * patience, self._heat / 2
            if self._data.endless:  # A quench would fit the sample that is there to judge it.
                yield from self._judge.judge()
                continue
            bottom = yield from self._quench(z, max(_QUENCH_PASSES, steps // self._data.batches))
            best = self._evidence.best
            if bottom.converged or (best and best.beats(bottom)):
                return bottom
            if bottom.value == math.inf:
                break
            z = bottom.z
        return None

    def _cycle(self, z: np.ndarray, patience: float) -> Chain[int]:
        """Heat and cool. Returns the steps taken, or 0 if they led nowhere."""
        walker = self._walker
        walker.place(z)
        if not (yield from walker.walk()):  # With no heat, it only measures.
            return 0
        start, safe, self._floor = walker.loss, z, -math.inf
        if self._ceiling == math.inf:
            self._ceiling = start + ERRORS * walker.error
        self._lower_floor(start)
        age, stalled, end = 0, math.inf, math.inf
        lowest, progress = math.inf, 0  # The gap at the last real gain, and the age then.
        rounding = self._run.objective.epsilon if self._run.ledger.target == -math.inf else 0.0
        while age < end:
            share, z = self._heat * self._fading() * _cooling(age, stalled, end), walker.z
            steps = yield from walker.walk(self._floor, share)
            if not steps:
                self._heat *= _BACK_OFF
                if self._heat < _COLDEST:
                    return 0
                walker.place(safe)
                continue
            if walker.loss - ERRORS * walker.error > self._ceiling:  # The floor is far too low.
                self._heat = max(self._heat / 2, _COLDEST)
            age, safe = age + steps, z
            self._lower_floor(start)
            if (gap := walker.loss + walker.error - self._floor) < _STALLED * lowest:
                lowest, progress = gap, age
            if gap < rounding * (start - self._floor):
                break
            if stalled == math.inf and age >= max(patience, 2 * progress):
                stalled, end = age, age + max(age / 2, _COOLING_PASSES * self._data.batches)
        return age

    def _lower_floor(self, start: float) -> None:
        """Guess how low the loss can go, and again whenever it goes lower."""
        loss, target = self._walker.loss, self._run.ledger.target
        if -math.inf < self._floor <= loss:
            return
        if target > -math.inf:
            level, drop = min(target, loss), _MARGIN * abs(self._ceiling - target)
        elif len(minima := [entry.bottom.value for entry in self._run.minima.entries]) > 1:
            level, drop = min(minima[0], loss), minima[len(minima) // 2] - minima[0]
        else:  # No convex loss falls by more than the first of these within the region.
            slopes = self._walker.slopes
            level, drop = loss, max(float(slopes @ self._run.space.width), 2 * (start - loss))
        floor = level - (drop or abs(level) or 1.0)
        self._floor = max(floor, 0.0) if level >= 0 else floor  # Most losses cannot be negative.

    def _fading(self) -> float:
        ledger = self._run.ledger
        left = min(ledger.remaining / ledger.max_evals, 1 - ledger.seconds / ledger.max_time)
        return min(1, max(left, 0) / _FADE)

    def _quench(self, z: np.ndarray, passes: int) -> Chain[Bottom]:
        """L-BFGS on the full data, with each axis scaled by the gradients that the chain met."""
        objective, slopes = self._run.objective, self._walker.slopes
        width = objective.space.width
        typical = math.sqrt(np.mean(slopes**2)) or 1.0
        metric = 1 / np.maximum(slopes / typical, 1 / _MOST_STRETCH)
        metric *= np.exp(np.log(width / metric).mean())
        leg = quench_leg(objective, z, metric=metric, steps=passes, radius=1e-2, patience=10.0)
        lane = yield leg
        bottom = bottom_of(leg, lane, math.inf)
        rounding = lane.stiffness * len(z) * leg.precision**2
        converged = lane.ticks < passes and lane.value < math.inf
        return replace(bottom, uncertainty=bottom.uncertainty + rounding, converged=converged)


def _cooling(age: int, stalled: float, end: float) -> float:
    """The share of the heat. It falls as one over the age, the best rate against noise, to 0."""
    if age <= stalled:
        return min(1, _FIRST_SHARE + age / _WARM_UP)
    return stalled / age * (end - age) / (end - stalled)
