"""One cycle of SGLD's heat: it rises, stays while that pays, and falls to nothing."""

import math

import numpy as np

from driftopt.search.minibatch.chain import ERRORS, Walker
from driftopt.search.run import Chain, Run

# A chain hovers around its floor, which so lies below a target, by this share of the way there.
_MARGIN = 0.01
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


class Cycle:
    """It stays hot for at least `patience` steps, and cools off if the loss passes `ceiling`."""

    def __init__(
        self,
        run: Run,
        walker: Walker,
        z: np.ndarray,
        patience: float,
        heat: float = 1.0,
        ceiling: float | None = None,
    ) -> None:
        walker.place(z)
        self._run, self._walker, self._safe = run, walker, z
        self._patience, self._heat, self._ceiling = patience, heat, ceiling
        self._start: float | None = None  # The loss at `z`.
        self._floor = -math.inf
        self._stalled = self._end = math.inf  # The ages at which cooling begins and ends.
        self._lowest, self._progress = math.inf, 0  # The gap at the last real gain, and the age.
        self.age = 0
        self.failed = False  # The loss is not finite where it goes.

    @property
    def is_over(self) -> bool:
        return self.failed or self.age >= self._end

    def sequel(self, z: np.ndarray) -> Cycle:
        """Twice as long, and half as hot."""
        return Cycle(self._run, self._walker, z, 2 * self._patience, self._heat / 2, self._ceiling)

    def step(self) -> Chain[None]:
        walker, z = self._walker, self._walker.z
        if self._start is None:
            self.failed = not (yield from walker.walk())  # With no heat, it only measures.
            self._start = walker.loss
            if self._ceiling is None:
                self._ceiling = walker.loss + ERRORS * walker.error
            self._lower_floor(self._start, self._ceiling)
        elif steps := (yield from walker.walk(self._floor, self._share())):
            assert self._ceiling is not None
            self.age, self._safe = self.age + steps, z
            if walker.loss - ERRORS * walker.error > self._ceiling:  # The floor is far too low.
                self._heat = max(self._heat / 2, _COLDEST)
            self._lower_floor(self._start, self._ceiling)
            self._watch_progress(self._start)
        else:
            self._heat *= _BACK_OFF
            self.failed = self._heat < _COLDEST
            walker.place(self._safe)

    def _share(self) -> float:
        """Cooling goes as one over the age, the best rate against gradient noise, and then to 0."""
        ledger, age, stalled, end = self._run.ledger, self.age, self._stalled, self._end
        left = min(ledger.remaining / ledger.max_evals, 1 - ledger.seconds / ledger.max_time)
        share = self._heat * min(1, max(left, 0) / _FADE) ** 2
        if age <= stalled:
            return share * min(1, _FIRST_SHARE + age / _WARM_UP)
        return share * stalled / age * ((end - age) / (end - stalled)) ** 2

    def _watch_progress(self, start: float) -> None:
        run, age = self._run, self.age
        gap = self._walker.loss + self._walker.error - self._floor
        if gap < _STALLED * self._lowest:
            self._lowest, self._progress = gap, age
        if run.ledger.target == -math.inf and gap < run.objective.epsilon * (start - self._floor):
            self._end = age
        elif self._stalled == math.inf and age >= max(self._patience, 2 * self._progress):
            cooling = max(age / 2, _COOLING_PASSES * run.passes.data.batches)
            self._stalled, self._end = age, age + cooling

    def _lower_floor(self, start: float, ceiling: float) -> None:
        """Guess how low the loss can go, and again whenever it goes lower."""
        loss, target = self._walker.loss, self._run.ledger.target
        if -math.inf < self._floor <= loss or self.failed:
            return
        if target > -math.inf:
            level, drop = min(target, loss), _MARGIN * abs(ceiling - target)
        elif len(minima := [entry.bottom.value for entry in self._run.minima.entries]) > 1:
            level, drop = min(minima[0], loss), minima[len(minima) // 2] - minima[0]
        else:  # No convex loss falls by more than the first of these within the region.
            slopes = self._walker.slopes
            level, drop = loss, max(float(slopes @ self._run.space.width), 2 * (start - loss))
        floor = level - (drop or abs(level) or 1.0)
        self._floor = max(floor, 0.0) if level >= 0 else floor  # Most losses cannot be negative.
