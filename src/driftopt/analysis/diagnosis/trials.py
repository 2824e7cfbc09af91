"""Runs of GLD at many settings side by side, out of one budget."""

import math
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftopt.analysis.hitting.race import Course, Race
from driftopt.analysis.hitting.watch import NEVER
from driftopt.analysis.landscape import Landscape
from driftopt.dynamics.noise import new_key

# Every heat runs in tiles of one width, so that one compilation serves them all.
_TILE_WORK, _NARROWEST, _WIDEST = 2**13, 8, 128


class Setting(NamedTuple):
    step_size: float
    beta: float


@dataclass
class Trials:
    """One function with its target and starts, and what is left to spend on them."""

    course: Course
    landscape: Landscape
    eps: float  #: The height of the target above the minimum.
    draw: Callable[[int], np.ndarray]  #: Gives the starts of so many chains.
    rng: np.random.Generator
    budget: float  #: In steps of single chains.
    spent: int = 0

    @property
    def dimension(self) -> int:
        """How many coordinates the bounds leave free."""
        return self.course.oracle.space.dimension

    @property
    def width(self) -> int:
        return 2 ** int(math.log2(np.clip(_TILE_WORK / self.course.work, _NARROWEST, _WIDEST)))

    @property
    def left(self) -> float:
        return max(self.budget - self.spent, 0)

    @contextmanager
    def allowance(self, steps: float) -> Generator[None]:
        """Let the block spend no more than this."""
        whole, self.budget = self.budget, min(self.budget, self.spent + steps)
        try:
            yield
        finally:
            self.budget = whole


class Heat:
    """Fresh chains at each of several settings, which are rows of a step size and a beta."""

    def __init__(self, trials: Trials, settings: np.ndarray, chains: int) -> None:
        self._trials, self.settings, self.chains = trials, settings, chains
        self.starts = trials.draw(len(settings) * chains)
        own = settings.repeat(chains, axis=0)
        self.race = Race(trials.course, self.starts, new_key(trials.rng), own, width=trials.width)
        #: Which settings are still being run.
        self.running = np.ones(len(settings), bool)

    def run(self, horizon: float) -> Heat:
        """Go on up to step `horizon`, unless the budget runs out."""
        race, before = self.race, self.race.cost
        race.run(math.ceil(min(horizon, int(NEVER) - 1)), before + self._trials.left)
        self._trials.spent += race.cost - before
        return self

    def drop(self, settings: np.ndarray) -> None:
        """Stop the settings that this mask, or these indices, pick."""
        self.running[settings] = False
        self.race.retire(~self.running[self.race.out // self.chains])

    @property
    def horizon(self) -> int:
        """The last step that has been judged."""
        return max(self.race.clock - 1, 0)

    @property
    def steps(self) -> np.ndarray:
        """A row for each setting, with the step of each chain's hit, or infinity."""
        first = self.race.first[0].reshape(-1, self.chains)
        return np.where(first == NEVER, math.inf, first)

    @property
    def diverged(self) -> np.ndarray:
        """For each setting, how many chains diverged."""
        return self.race.diverged.reshape(-1, self.chains).sum(axis=1)

    def values(self) -> np.ndarray:
        """Like `steps`, the value where each chain is: the target if it hit, else infinity."""
        values = np.where(np.isfinite(self.steps), self._trials.course.target, math.inf)
        values.flat[self.race.out] = self._trials.landscape.values(
            self.race.positions.astype(float)
        )
        return np.where(np.isnan(values), math.inf, values)
