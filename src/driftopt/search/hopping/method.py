"""`Hopping`: independent runs, one after another, until they agree or the budget ends."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from driftopt import checks
from driftopt.search import referee
from driftopt.search.descent import polish, probe_around
from driftopt.search.evidence import Evidence
from driftopt.search.hopping import constants, moves
from driftopt.search.hopping.cloud import condense
from driftopt.search.hopping.portfolio import Portfolio
from driftopt.search.hopping.sweep import sweep
from driftopt.search.hopping.walk import Walk
from driftopt.search.minima import Bottom
from driftopt.search.result import Status
from driftopt.search.run import Chain, Run

_value = attrgetter("value")


@dataclass(frozen=True)
class Hopping:
    """The default method: hot Langevin steps between quenches, tuned as it goes.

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
        run.drive([chain.search(starts) for chain in chains])


def _starts(run: Run) -> Iterator[np.ndarray]:
    """The user's starting points. Several are all evaluated first, and taken best first."""
    starts = run.space.starts
    return iter(starts[run.objective.values(starts).argsort()] if len(starts) > 1 else starts)


class _Chain:
    """Walks and clouds, which take turns. They share no points, so each is evidence."""

    def __init__(self, run: Run, rng: np.random.Generator, keep: int, evidence: Evidence) -> None:
        self._run, self._rng, self._keep, self._evidence = run, rng, keep, evidence
        self._rough = False  # Whether gradients have turned out to be too dear, or misleading.
        self._level = not run.ledger.noisy  # Whether no walk has begun on a slope.
        self._lowest_walk = self._lowest_cloud = Bottom(run.space.middle, math.inf)

    def search(self, starts: Iterator[np.ndarray]) -> Chain[None]:
        run = self._run
        if run.space.dimension > constants.CLOUD_DIMENSIONS:
            return self._walks(starts)
        if run.ledger.noisy:
            return self._clouds(starts)
        return self._take_turns(self._walks(starts), self._clouds(iter(())))

    def _take_turns(self, walks: Chain[None], clouds: Chain[None]) -> Chain[None]:
        """Pass on the requests of both, so that the clouds get their share of the evaluations."""
        ledger, delay = self._run.ledger, constants.CLOUD_DELAY * self._run.space.dimension
        replies: dict[Chain[None], Any] = {walks: None, clouds: None}
        owed = 0.0  # To the clouds.
        while True:
            chain, before = clouds if owed > 0 else walks, ledger.nfev
            replies[chain] = yield chain.send(replies[chain])
            cost = ledger.nfev - before
            if chain is clouds:
                owed -= cost
            elif before >= delay:
                owed += cost * self._cloud_share()

    def _cloud_share(self) -> float:
        if self._lowest_cloud.beats(self._lowest_walk):
            return constants.LEADING_SHARE
        return constants.ROUGH_SHARE if self._rough else constants.SMOOTH_SHARE

    def _walks(self, starts: Iterator[np.ndarray]) -> Chain[None]:
        run, spacing = self._run, 0.0
        portfolio = Portfolio([move(run.objective, self._rng) for move in moves.MOVES])
        patience = constants.STALE_HOPS + constants.STALE_HOPS_PER_DIMENSION * run.space.dimension
        while True:
            start = next(starts, None)
            walk = Walk(run, portfolio, self._keep, spacing)
            sweeps = run.space.dimension <= constants.SWEEP_DIMENSIONS and start is None
            if sweeps and self._evidence.runs >= constants.SWEEP_AFTER:
                yield from walk.begin((yield from sweep(run.objective, self._rng)))
            else:
                yield from walk.begin(self._or_random(start)[None])
            run.iterate()
            self._rough |= walk.level
            self._level &= walk.level
            while not walk.stale(patience):
                if run.closing:
                    yield from self._polish_lowest()
                yield from walk.hop()
                run.iterate()
                self._rough |= len(walk.elite) > 1 and not run.objective.has_gradient
                self._lowest_walk = min(self._lowest_walk, walk.elite[0].bottom, key=_value)
            patience *= constants.STALE_GROWTH if len(walk.elite) > 1 else 1
            spacing = walk.spacing
            if walk.elite:
                yield from self._conclude(walk.elite[0].bottom)

    def _clouds(self, starts: Iterator[np.ndarray]) -> Chain[None]:
        run = self._run
        size = constants.FIRST_CLOUD * (4 + int(3 * math.log(run.space.dimension)))
        largest = min(run.ledger.max_evals / constants.CLOUD_GENERATIONS, constants.LARGEST_CLOUD)
        # Under noise there are no walks, so the first cloud must keep to the best start.
        to_match, nominee = run.ledger.nominee
        if nominee is not None:
            starts = itertools.chain([run.space.to_z(nominee)], starts)
        while True:
            start = self._or_random(next(starts, None))
            bottom = yield from condense(run, self._rng, start, size, to_match)
            to_match = math.inf
            self._lowest_cloud = min(self._lowest_cloud, bottom, key=_value)
            agreeing = self._evidence.agreeing
            if bottom.value < math.inf:
                yield from self._conclude(bottom)
            # A larger cloud smooths more, but must still have time to condense. Under noise the
            # clouds are all the evidence, so a size that works is kept, to leave room for more.
            works = run.ledger.noisy and self._evidence.agreeing > agreeing
            size *= 2 if size < largest and not works else 1

    def _or_random(self, start: np.ndarray | None) -> np.ndarray:
        return self._run.space.draw(self._rng) if start is None else start

    def _conclude(self, outcome: Bottom) -> Chain[None]:
        """Make a run's outcome exact enough to count as evidence, and stop if that suffices."""
        run, ledger, evidence = self._run, self._run.ledger, self._evidence
        if ledger.noisy:
            outcome = yield from referee.weigh(run.objective, outcome.z)
            if run.closing and outcome.value > ledger.value:
                return  # The budget cut this cloud short, wherever it happened to be.
            run.minima.add(outcome)
        elif not outcome.polished and self._may_be_lowest(outcome):
            outcome = yield from polish(run.objective, outcome)
            run.minima.add(outcome, found=0)
            self._rough |= not outcome.converged
        yield from self._polish_lowest()
        evidence.add(outcome)
        if ledger.target > -math.inf or not run.minima.each_found_twice(self._keep):
            return
        flat = self._level and len(ledger.history) == len(run.minima.entries) == 1
        gradients = ledger.nfev / max(run.objective.gradient_cost, flat * constants.FLAT_COST)
        if evidence.suffices(ledger.value, gradients) and evidence.best is not None:
            # Runs that follow a wrong gradient, or stall at a kink, may agree on no minimum.
            yield probe_around(run.space, self._rng, evidence.best.z)
            yield from self._polish_lowest(constants.SHOWN)
            if evidence.suffices(ledger.value, gradients):
                run.remarks += [str(evidence)] + flat * ["No descent found any slope."]
                run.stop(Status.EVIDENCE)

    def _may_be_lowest(self, outcome: Bottom) -> bool:
        best, minima = self._evidence.best, self._run.minima
        return not (best and best.beats(outcome, minima.tol) and minima.apart(best.z, outcome.z))

    def _polish_lowest(self, least: int = 1) -> Chain[None]:
        """Polish the lowest point seen, and the minima that are to be kept."""
        run, ledger = self._run, self._run.ledger
        if ledger.noisy or ledger.x is None:
            return
        lowest = Bottom(run.space.to_z(ledger.x), ledger.value)
        if not run.minima.entries or lowest.beats(run.minima.entries[0].bottom, run.minima.tol):
            run.minima.add(lowest)
        count = max(self._keep, least)
        while rough := [e for e in run.minima.entries[:count] if not e.bottom.polished]:
            rough[0].bottom.polished = True  # So that no other chain takes it up meanwhile.
            run.minima.refine(rough[0], (yield from polish(run.objective, rough[0].bottom)))
