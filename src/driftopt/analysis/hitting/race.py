"""Runs chains until each has hit the target, and spends no steps on those that have."""

import math
from typing import Any

import jax
import numpy as np

from driftopt.analysis.hitting.watch import NEVER, Notes, Watch
from driftopt.dynamics.gradient_noise import GradientNoise
from driftopt.dynamics.schedule import Schedule, read_schedule
from driftopt.dynamics.stepper import Stepper
from driftopt.objective.compiler import place
from driftopt.objective.data import Data
from driftopt.objective.domain import Domain
from driftopt.objective.oracle import Oracle

# Work is counted in the numbers that a step computes, and not timed, so that a run is repeatable.
# The noise for a coordinate counts as this many,
_NOISE_WORK = 20
# a step takes this long however little it does, a call this long, and compiling this long.
_STEP_WORK, _CALL_WORK, _COMPILE_WORK = 2**9, 2**21, 2**30
# The widest tile stays in the processor's cache.
_TILE_WORK = 2**17
_TILES, _NARROWING = 8, 8
_LONGEST_ROUND = 2**20
_UNUSED = read_schedule("step_size", 1)


class Course:
    """An objective, a target and the walls: all that races with different settings share."""

    def __init__(
        self, oracle: Oracle, domain: Domain, target: float, noise: GradientNoise | None = None
    ) -> None:
        self.oracle, self.noise, self.target = oracle, noise, target
        walls = np.array([domain.lower, domain.upper], oracle.dtype)
        self.walls = walls if np.isfinite(walls).any() else None
        self.everything = oracle.data and _everything(oracle.data)
        traced = oracle.traced(self.everything)
        self.watch = Watch(traced.key, traced.gradient) if traced and oracle.data else Watch()
        #: Of one step of one chain.
        self.work = _NOISE_WORK * domain.layout.size
        self.work += sum(traced.value.sizes) if traced else _CALL_WORK
        self.is_compiled = traced is not None


class Race:
    """Chains run in tiles of one width, since each width has to be compiled.

    Between rounds, the chains that are still out are packed into as few tiles as hold them.
    """

    def __init__(
        self,
        course: Course,
        starts: np.ndarray,
        key: np.ndarray,
        settings: tuple[Schedule, Schedule] | np.ndarray,
        *,
        continuous: bool = False,
        width: int | None = None,
        first_number: int = 0,
    ) -> None:
        """`settings` are schedules of the step size and beta, or a row of both for each chain."""
        #: For each chain, the step of its hit, and with `continuous` a row of corrected ones.
        self.first = np.full((1 + continuous, len(starts)), NEVER)
        self.diverged = np.zeros(len(starts), bool)
        #: The chains that are still out, and where they are.
        self.out, self.positions = np.arange(len(starts)), starts.copy()
        self.clock = 0
        #: Steps of single chains so far, those that only fill a tile included.
        self.cost = 0
        self._course, self._own, self._first_number = course, None, first_number
        if isinstance(settings, np.ndarray):
            self._own, settings = settings.astype(starts.dtype), (_UNUSED, _UNUSED)
        self._stepper = Stepper(course.oracle, course.watch, key, settings, course.noise)
        self._width = width or _first_width(len(starts), course.work)
        self._round, self._waste = 8 if course.is_compiled else 1, 0
        self._loss: Any = None

    def run(self, steps: int, budget: float = math.inf) -> None:
        """Go on until the position after `steps` steps is judged, or `cost` passes `budget`."""
        with jax.enable_x64(True):
            while len(self.out) and self.clock <= steps and self.cost < budget:
                before, length = len(self.out), min(self._round, steps + 1 - self.clock)
                length = int(min(length, (budget - self.cost) / before + 1))
                for begin in range(0, before, self._width):
                    self._advance(slice(begin, begin + self._width), length)
                self.clock += length
                missed = self.first[0, self.out] == NEVER
                lost = missed & ~np.isfinite(self.positions).all(axis=1)
                self.diverged[self.out[lost]] = True
                self.retire(~missed | lost)
                if self._course.is_compiled:
                    self._plan(length, finished=1 - len(self.out) / before)

    def retire(self, leaving: np.ndarray) -> None:
        """Stop those of the chains in `out` that this mask marks."""
        if leaving.any():
            self.out, self.positions = self.out[~leaving], self.positions[~leaving]

    def _plan(self, length: int, finished: float) -> None:
        """Choose the width and the length of the next round."""
        width, work = self._width, self._course.work
        # Compile a narrower tile once the empty lanes have cost as much as that will.
        if len(self.out) <= width // 2:
            self._waste += length * max((width - len(self.out)) * work - _STEP_WORK, 0)
            if self._waste > _COMPILE_WORK:
                self._width, self._waste = math.ceil(width / _NARROWING), 0
        # Short rounds waste calls, and long ones the steps after a hit. This balances the two.
        ideal = math.sqrt(2 * _CALL_WORK * length / max(finished * width * work, 1e-9))
        self._round = math.ceil(min(ideal, 1.5 * self._round, _LONGEST_ROUND))

    def _advance(self, rows: slice, steps: int) -> None:
        course, chains = self._course, self.out[rows]
        lanes = np.minimum(np.arange(self._width), len(chains) - 1)
        points, numbers = self.positions[rows].take(lanes, axis=0), chains[lanes]
        if not course.is_compiled:
            points[len(chains) :] = np.nan  # The oracle makes no call for these.
        w: Any = points.ravel()
        notes = Notes(
            first=self.first.take(numbers, axis=1),
            target=np.float64(course.target),
            walls=course.walls,
            settings=None if self._own is None else self._own[numbers].T.repeat(points.shape[1], 1),
            loss=self._full_loss(points),
        )
        end = self.clock + steps
        while steps:
            w, notes, count = self._stepper.advance(
                w, notes, end - steps, steps, self._first_number + numbers
            )
            steps -= count
            self.cost += count * (self._width if course.is_compiled else len(chains))
        self._loss = notes.loss
        self.positions[rows] = np.asarray(w).reshape(points.shape)[: len(chains)]
        self.first[:, chains] = np.asarray(notes.first)[:, : len(chains)]

    def _full_loss(self, points: np.ndarray) -> Any:
        course, oracle = self._course, self._course.oracle
        if course.everything is None:
            return None
        if course.watch.loss:  # Calls use their carry up, so it gets a copy, and hands it on.
            constants = course.watch.loss.constants
            return self._loss or place(jax.tree.map(jax.numpy.copy, constants), oracle.device)
        values, gradients = np.full(len(points), np.nan), np.zeros(points.shape)
        for i in np.flatnonzero(np.isfinite(points).all(axis=1)):
            if len(self.first) > 1:
                values[i], gradients[i] = oracle.evaluate(points[i], course.everything)
            else:
                values[i] = oracle.value(points[i], course.everything)
        return values, gradients


def _first_width(chains: int, work: int) -> int:
    """Several tiles, unless they would be too narrow to be worth a step of their own."""
    wanted = np.clip(chains * work / _TILES, 8 * _STEP_WORK, _TILE_WORK) / work
    return math.ceil(chains / math.ceil(chains / max(wanted, 8)))


def _everything(data: Data) -> Any:
    """All the rows, as one batch."""
    data.measure()
    if data.endless:
        raise ValueError(
            "data is a source with no known end, so it has no full loss to judge the target on. "
            "Give arrays, or a source with a length."
        )
    batches = [block.batch(i) for block in data.sweep() for i in range(block.size)]
    try:
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *batches)
    except ValueError:
        raise ValueError(
            "The batches of data differ in more than their number of rows, so they cannot be "
            "joined for the full loss. Pad them to one shape."
        ) from None
