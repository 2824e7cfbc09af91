"""`Hopping`: independent runs, one after another, until they agree or the budget ends."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from driftopt import checks
from driftopt.search import referee
from driftopt.search.descent import polish, probe_around
from driftopt.search.evidence import Evidence
from driftopt.search.hopping import constants, moves
from driftopt.search.hopping.cloud import condense
from driftopt.search.hopping.portfolio import Portfolio
from driftopt.search.hopping.walk import Walk
from driftopt.search.minima import Bottom
from driftopt.search.result import Status
from driftopt.search.run import Chain, Run


@dataclass(frozen=True)
class Hopping:
    """The default method: hot Langevin bursts between quenches, tuned as it goes.

    The paper's guarantees do not cover it.

    Attributes:
        keep: How many of the lowest distinct minima to search for, and to polish.
    """

    keep: int = 1

    logarithms = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "keep", checks.count("keep", self.keep))

    def search(self, run: Run) -> None:
        run.minima.capacity = max(run.minima.capacity, 2 * self.keep)
        evidence, starts = Evidence(run.minima.tol), _starts(run)
        chains = [_Chain(run, rng, self.keep, evidence) for rng in run.rng.spawn(run.chains)]
        run.drive([chain.run_after_run(starts) for chain in chains])


def _starts(run: Run) -> Iterator[np.ndarray]:
    """The user's starting points. Several are all evaluated first, and taken best first."""
    starts = run.space.starts
    return iter(starts[run.objective.values(starts).argsort()] if len(starts) > 1 else starts)


class _Chain:
    """A sequence of runs. They share what is learned about the moves, but no points."""

    def __init__(self, run: Run, rng: np.random.Generator, keep: int, evidence: Evidence) -> None:
        self._run, self._rng, self._keep, self._evidence = run, rng, keep, evidence
        self._portfolio = Portfolio([move(run.objective, rng) for move in moves.MOVES])
        dimension = run.space.dimension
        self._patience: float = constants.STALE_HOPS + constants.STALE_HOPS_PER_DIMENSION * dimension
        self._spacing = 0.0
        self._cloud_size = 4 + int(3 * math.log(dimension))  # The usual size of CMA-ES.
        self._cloud_credit = 0.0
        self._rough = not run.objective.has_gradient

    def run_after_run(self, starts: Iterator[np.ndarray]) -> Chain[None]:
        run, ledger = self._run, self._run.ledger
        while True:
            given, before = next(starts, None), ledger.nfev
            start = run.space.draw(self._rng) if given is None else given
            if self._cloud_is_due(given is not None):
                outcome = yield from self._cloud(start)
                self._cloud_credit -= ledger.nfev - before
            else:
                outcome = yield from self._walk(start)
                self._cloud_credit += constants.CLOUD_SHARE * (ledger.nfev - before) * self._rough
            if outcome is not None:
                yield from self._conclude(outcome)

    def _cloud_is_due(self, start_is_given: bool) -> bool:
        if self._run.space.dimension > constants.CLOUD_DIMENSIONS:
            return False
        return self._run.ledger.noisy or (self._cloud_credit > 0 and not start_is_given)

    def _walk(self, start: np.ndarray) -> Chain[Bottom | None]:
        walk = Walk(self._run, self._portfolio, self._keep, self._spacing)
        yield from walk.begin(start)
        self._run.iterate()
        while not walk.stale(self._patience):
            if self._run.closing:
                yield from self._polish_lowest()
            yield from walk.hop()
            self._run.iterate()
        self._patience *= constants.STALE_GROWTH if len(walk.elite) > 1 else 1
        self._spacing = walk.spacing
        self._rough |= walk.level
        return walk.elite[0].bottom if walk.elite else None

    def _cloud(self, start: np.ndarray) -> Chain[Bottom | None]:
        run = self._run
        z = yield from condense(run, self._rng, start, self._cloud_size)
        # A larger cloud smooths more. It must still have time to condense.
        largest = min(run.ledger.max_evals / constants.CLOUD_GENERATIONS, constants.LARGEST_CLOUD)
        if self._cloud_size < largest:
            self._cloud_size *= 2
        if run.ledger.noisy:
            return Bottom(z, math.nan)
        bottom = Bottom(z, float((yield z[None])[0]))
        if not bottom.value < math.inf:
            return None
        bottom = yield from polish(run.objective, bottom)
        run.minima.add(bottom)
        return bottom

    def _conclude(self, outcome: Bottom) -> Chain[None]:
        """Make a run's outcome exact enough to count as evidence, and stop if that suffices."""
        run, ledger, evidence = self._run, self._run.ledger, self._evidence
        if ledger.noisy:
            outcome = yield from referee.weigh(run.objective, outcome.z)
            run.minima.add(outcome)
        elif not outcome.polished and not (
            evidence.best and evidence.best.beats(outcome, run.minima.tol)
        ):
            outcome = yield from polish(run.objective, outcome)
            run.minima.add(outcome, found=0)
            self._rough |= not outcome.converged
        yield from self._polish_lowest()
        evidence.add(outcome)
        if ledger.target > -math.inf or not run.minima.each_found_twice(self._keep):
            return
        gradients = ledger.nfev / run.objective.gradient_cost
        if evidence.suffices(ledger.value, gradients) and evidence.best is not None:
            # Runs that follow a wrong gradient, or stall at a kink, may agree on no minimum.
            yield probe_around(run.space, self._rng, evidence.best.z)
            if evidence.suffices(ledger.value, gradients):
                run.remarks.append(str(evidence))
                run.stop(Status.EVIDENCE)

    def _polish_lowest(self) -> Chain[None]:
        """Polish the lowest point seen, and the minima that are to be kept."""
        run, ledger = self._run, self._run.ledger
        if ledger.noisy or ledger.x is None:
            return
        lowest = Bottom(run.space.to_z(ledger.x), ledger.value)
        if not run.minima.entries or lowest.beats(run.minima.entries[0].bottom, run.minima.tol):
            run.minima.add(lowest)
        while rough := [e for e in run.minima.entries[: self._keep] if not e.bottom.polished]:
            rough[0].bottom.polished = True  # So that no other chain takes it up meanwhile.
            run.minima.refine(rough[0], (yield from polish(run.objective, rough[0].bottom)))
