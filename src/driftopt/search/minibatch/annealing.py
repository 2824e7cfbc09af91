"""SGLD that chooses for itself: stay hot while that pays, cool, and quench on the full data."""

import math
from dataclasses import replace

import numpy as np

from driftopt.search.descent import bottom_of, quench_leg, rest_of
from driftopt.search.minibatch.chain import Walker
from driftopt.search.minibatch.cycle import Cycle
from driftopt.search.minima import Bottom
from driftopt.search.result import Status
from driftopt.search.run import Chain, Run

# Runs take turns. At the first stride the gradients give all the heat, which descends fastest. At
# the second most is added noise, which favours the deeper of two wells.
_STRIDES = 3.0, 0.7
# The fewest hot steps, and their growth after each run that falls short.
_PATIENCE, _GROWTH = 500, 1.5
# These runs see less of the region than walks do, so it takes more of them to end the search,
_LEAST_RUNS = 8
# and so many batches count as one gradient towards its least cost.
_BATCHES_PER_GRADIENT = 20
# The fewest passes that a quench may take.
_QUENCH_PASSES = 40
# A quench scales no axis by more than this against the typical one.
_MOST_STRETCH = 1e6


class Annealer:
    """Independent runs, one after another. Each goes through cycles until a quench converges."""

    def __init__(self, run: Run, walker: Walker, rng: np.random.Generator) -> None:
        self._run, self._walker, self._rng = run, walker, rng
        self._patience: float = _PATIENCE
        self._cycle: Cycle | None = None
        self._runs = 0

    def step(self) -> Chain[None]:
        run, walker, cycle = self._run, self._walker, self._cycle
        if cycle is None or cycle.failed:
            walker.stride, self._runs = _STRIDES[self._runs % 2], self._runs + 1
            z = run.next_start()
            self._cycle = Cycle(
                run, walker, run.space.draw(self._rng) if z is None else z, self._patience
            )
        elif not cycle.is_over:
            yield from cycle.step()
        elif not run.passes.is_exact:  # A quench would fit the sample that is there to judge it.
            yield from walker.judge.judge()
            self._cycle = cycle.sequel(walker.z)
        else:
            passes = max(_QUENCH_PASSES, cycle.age // run.passes.data.batches)
            bottom, best = (yield from self._quench(walker.z, passes)), run.outcomes.best
            self._cycle = None
            if bottom.value == math.inf:
                return
            if bottom.converged or (best and best.beats(bottom)):
                self._conclude(bottom)
            else:
                self._cycle = cycle.sequel(bottom.z)

    def _conclude(self, outcome: Bottom) -> None:
        run, ledger, outcomes = self._run, self._run.ledger, self._run.outcomes
        run.minima.add(outcome)
        run.conclude(outcome)
        widely = outcomes.runs >= _LEAST_RUNS and ledger.target == -math.inf
        if widely and outcomes.suffices(ledger.value, ledger.nfev / _BATCHES_PER_GRADIENT):
            run.remarks.append(str(outcomes))
            run.stop(Status.EVIDENCE)
        if ledger.target > -math.inf or (outcomes.best and outcomes.best.beats(outcome)):
            self._patience *= _GROWTH

    def _quench(self, z: np.ndarray, passes: int) -> Chain[Bottom]:
        """L-BFGS on the full data, with each axis scaled by the gradients that the chain met."""
        objective, slopes = self._run.objective, self._walker.slopes
        width = objective.space.width
        typical = math.sqrt(np.mean(slopes**2)) or 1.0
        metric = 1 / np.maximum(slopes / typical, 1 / _MOST_STRETCH)
        metric *= np.exp(np.log(width / metric).mean())
        leg = quench_leg(objective, z, metric=metric, steps=passes, radius=1e-2, patience=10.0)
        lane = yield leg
        bottom = bottom_of(leg, rest_of(lane), math.inf)
        rounding = lane.stiffness * len(z) * leg.precision**2
        converged = lane.ticks < passes and lane.value < math.inf
        return replace(bottom, uncertainty=bottom.uncertainty + rounding, converged=converged)
