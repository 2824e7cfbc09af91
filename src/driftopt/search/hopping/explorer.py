"""One chain of `Hopping`. Its walks and clouds take turns, and each is an independent run."""

import math
from dataclasses import replace
from operator import attrgetter

import numpy as np

from driftopt.search import referee
from driftopt.search.descent import polish
from driftopt.search.hopping import constants
from driftopt.search.hopping.cloud import Condensation
from driftopt.search.hopping.portfolio import Portfolio
from driftopt.search.hopping.repertoire import repertoire_for
from driftopt.search.hopping.review import polish_lowest, review
from driftopt.search.hopping.sweep import sweep
from driftopt.search.hopping.walk import Walk
from driftopt.search.minima import Bottom
from driftopt.search.run import Chain, Run

_value = attrgetter("value")


class Explorer:
    """Its runs hand on how the moves are tuned, but no points."""

    def __init__(self, run: Run, rng: np.random.Generator, keep: int, *, leads: bool) -> None:
        self._run, self._rng, self._keep = run, rng, keep
        dimension = run.space.dimension
        moves, self._patience, self._sweeps = repertoire_for(run.objective)
        self._portfolio = Portfolio([move(run.objective, rng) for move in moves])
        self._spacing = 0.0
        self._cloud_size = constants.FIRST_CLOUD * (4 + int(3 * math.log(dimension)))
        self._walk: Walk | None = None
        self._swept = False  # Whether that began with a sweep.
        self._cloud: Condensation | None = None
        self._leads = leads  # Only one run may begin at the nominee, if they are to be independent.
        self._owed = 0.0  # Evaluations, to the clouds.
        self._rough = False  # Whether gradients have turned out to be too dear, or misleading.
        self._lowest_walk = self._lowest_cloud = Bottom(run.space.middle, math.inf)

    def step(self) -> Chain[None]:
        """A hop, or a generation of a cloud, so that the clouds get their share."""
        ledger, dimension = self._run.ledger, self._run.space.dimension
        before = ledger.nfev
        if dimension <= constants.CLOUD_DIMENSIONS and (ledger.noisy or self._owed > 0):
            yield from self._step_cloud()
            self._owed -= ledger.nfev - before
        else:
            yield from self._step_walk()
            if before >= constants.CLOUD_DELAY * dimension:
                self._owed += (ledger.nfev - before) * self._cloud_share()

    def _cloud_share(self) -> float:
        if self._lowest_cloud.beats(self._lowest_walk):
            return constants.LEADING_SHARE
        if self._run.objective.is_free_fit and (entries := self._run.minima.entries):
            best = entries[0].bottom  # Clouds help a fit only where its Jacobian fails.
            is_smooth = best.stiffness and (best.converged or not best.polished)
            return 0.0 if is_smooth else constants.ROUGH_SHARE
        return constants.ROUGH_SHARE if self._rough else constants.SMOOTH_SHARE

    def _step_walk(self) -> Chain[None]:
        run, walk = self._run, self._walk
        if walk is None:
            yield from self._begin_walk()
        elif not walk.stale(self._patience):
            if run.closing:
                yield from polish_lowest(run, self._keep)
            yield from walk.hop()
            # Under constraints a cloud wastes samples outside the region, so differences still pay.
            is_dear = not (run.objective.has_gradient or run.objective.constraints)
            self._rough |= len(walk.elite) > 1 and is_dear
            self._lowest_walk = min(self._lowest_walk, walk.elite[0].bottom, key=_value)
            run.iterate()
        else:
            self._patience *= constants.STALE_GROWTH if len(walk.elite) > 1 else 1
            self._walk, self._spacing = None, walk.spacing
            if walk.elite:
                yield from self._conclude(walk.elite[0].bottom, swept=self._swept)

    def _begin_walk(self) -> Chain[None]:
        run, start = self._run, self._run.next_start()
        self._walk = walk = Walk(run, self._portfolio, self._keep, self._spacing)
        self._swept = start is None and self._wants_sweep()
        if self._swept:
            yield from walk.begin((yield from sweep(run.objective, self._rng)))
        else:
            yield from walk.begin(self._or_random(start)[None])
        self._rough |= walk.level
        run.iterate()

    def _wants_sweep(self) -> bool:
        run, ledger = self._run, self._run.ledger
        if not self._sweeps:
            return False
        if run.outcomes.runs >= constants.SWEEP_AFTER:
            return True
        # Runs that are to be evidence should be alike, but the first answer must not wait for that.
        is_later = run.is_island and not self._leads
        is_later |= run.outcomes.runs > 0 and len(run.minima.entries) > 1
        in_time = (ledger.max_time - ledger.seconds) * max(ledger.nfev, 1) / ledger.seconds
        affordable = min(ledger.remaining, in_time) >= constants.SWEEP_BUDGET * run.chains
        return ledger.target == -math.inf and is_later and affordable

    def _step_cloud(self) -> Chain[None]:
        run = self._run
        self._cloud = self._cloud or self._new_cloud()
        if (bottom := (yield from self._cloud.step())) is None:
            return
        self._cloud, self._lowest_cloud = None, min(self._lowest_cloud, bottom, key=_value)
        agreeing = run.outcomes.agreeing
        if bottom.value < math.inf:
            yield from self._conclude(bottom, swept=False)
        # A larger cloud smooths more, but must still have time to condense. Under noise the
        # clouds are all the evidence, so a size that works is kept, to leave room for more.
        largest = min(run.ledger.max_evals / constants.CLOUD_GENERATIONS, constants.LARGEST_CLOUD)
        works = run.ledger.noisy and run.outcomes.agreeing > agreeing
        self._cloud_size *= 2 if self._cloud_size < largest and not works else 1

    def _new_cloud(self) -> Condensation:
        run, start, to_match = self._run, None, math.inf
        if run.ledger.noisy:  # There are no walks, so the first cloud must keep to the best start.
            lowest, nominee = run.ledger.nominee
            if self._leads and nominee is not None:
                start, to_match = run.space.to_z(nominee), lowest
            else:
                start = run.next_start()
            self._leads = False
        return Condensation(run, self._rng, self._or_random(start), self._cloud_size, to_match)

    def _or_random(self, start: np.ndarray | None) -> np.ndarray:
        return self._run.space.draw(self._rng) if start is None else start

    def _conclude(self, outcome: Bottom, *, swept: bool) -> Chain[None]:
        """Make a run's outcome exact enough to count as evidence, and stop if that suffices."""
        run, ledger = self._run, self._run.ledger
        if ledger.noisy:
            outcome = yield from referee.weigh(run.objective, outcome.z)
            if run.closing and outcome.value > ledger.value:
                return  # The budget cut this cloud short, wherever it happened to be.
            run.minima.add(outcome)
        elif not outcome.polished and self._may_be_lowest(outcome):
            outcome = yield from polish(run.objective, outcome)
            run.minima.add(outcome, found=0)
            self._rough |= not outcome.converged
        yield from polish_lowest(run, self._keep)
        if not ledger.noisy:
            outcome = replace(self._sharpened(outcome), thorough=swept or not self._sweeps)
        run.conclude(outcome)
        if not run.is_island:
            yield from review(run, self._rng, self._keep)

    def _sharpened(self, outcome: Bottom) -> Bottom:
        """Descents that stall along a crease are so unsure of their values that all would agree."""
        objective = self._run.objective
        if objective.is_free_fit or (objective.constraints and outcome.converged):
            return outcome  # Its quench has measured the uncertainty.
        fall = max(self._run.ledger.first[0][0] - outcome.value, abs(outcome.value), 1)
        most = math.sqrt(objective.epsilon) * fall
        return replace(outcome, uncertainty=min(outcome.uncertainty, most))

    def _may_be_lowest(self, outcome: Bottom) -> bool:
        best, minima = self._run.outcomes.best, self._run.minima
        return not (best and best.beats(outcome, minima.tol) and minima.apart(best.z, outcome.z))
