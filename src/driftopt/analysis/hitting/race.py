"""Runs chains until each has hit the target, and spends no steps on those that have."""

import math
from typing import Any

import jax
import numpy as np

from driftopt.analysis.hitting.watch import NEVER, Notes, Watch
from driftopt.analysis.landscape import _sizes
from driftopt.dynamics.gradient_noise import GradientNoise
from driftopt.dynamics.schedule import Schedule
from driftopt.dynamics.stepper import Stepper
from driftopt.objective.compiler import place
from driftopt.objective.data import Data, Source
from driftopt.objective.domain import Domain
from driftopt.objective.oracle import Oracle

# Work is counted in the numbers that a step computes, and not timed, so that a run is repeatable.
# The noise for a coordinate counts as this many,
_NOISE_WORK = 20
# a step takes this long however little it does, a call this long, and compiling this long.
_STEP_WORK, _CALL_WORK, _COMPILE_WORK = 2**12, 2**21, 2**30
# The widest tile stays in the processor's cache.
_TILE_WORK = 2**18
_TILES, _NARROWING = 8, 8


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
        self.work += sum(_sizes(traced.value.jaxpr)) if traced else _CALL_WORK
        self.is_compiled = traced is not None


class Race:
    """Chains at one setting. They run in tiles of one width, since each width has to be compiled.

    Between rounds, the chains that are still out are packed into as few tiles as hold them.
    """

    def __init__(
        self,
        course: Course,
        starts: np.ndarray,
        key: np.ndarray,
        schedules: tuple[Schedule, Schedule],
        *,
        continuous: bool = False,
        width: int | None = None,
    ) -> None:
        #: For each chain, the step of its hit, and with `continuous` a row of corrected ones.
        self.first = np.full((1 + continuous, len(starts)), NEVER)
        self.diverged = np.zeros(len(starts), bool)
        #: The chains that are still out, and where they are.
        self.out, self.positions = np.arange(len(starts)), starts.copy()
        self.clock = 0
        #: Steps of single chains so far, those that only fill a tile included.
        self.cost = 0
        self._course = course
        self._stepper = Stepper(course.oracle, course.watch, key, schedules, course.noise)
        self._width = width or _first_width(len(starts), course.work)
        self._round, self._waste = 1, 0
        self._loss: Any = None

    def run(self, steps: int) -> None:
        """Go on until every position up to that after `steps` steps has been judged."""
        with jax.enable_x64(True):
            while len(self.out) and self.clock <= steps:
                before = len(self.out)
                self._advance(min(self._round_length(), steps + 1 - self.clock))
                # Rounds in which a tenth finish waste few steps and few calls.
                finished = 1 - len(self.out) / before
                self._round = max(1, int(self._round * np.clip(0.1 / (finished + 1e-9), 0.5, 2)))
                self._round = min(self._round, 2**20)

    def _round_length(self) -> int:
        if not self._course.is_compiled:
            return 1
        shortest = _CALL_WORK // (self._width * self._course.work + _STEP_WORK)
        self._round = max(self._round, min(shortest, 32))
        return self._round

    def _advance(self, steps: int) -> None:
        width = self._width
        for begin in range(0, len(self.out), width):
            self._advance_tile(slice(begin, begin + width), steps)
        self.clock += steps
        missed = self.first[0, self.out] == NEVER
        finite = np.isfinite(self.positions).all(axis=1)
        self.diverged[self.out[missed & ~finite]] = True
        self.out, self.positions = self.out[missed & finite], self.positions[missed & finite]
        # Compile a narrower tile once the empty lanes have cost as much as that will.
        narrower = math.ceil(width / _NARROWING)
        if self._course.is_compiled and len(self.out) <= width // 2:
            self._waste += steps * max((width - len(self.out)) * self._course.work - _STEP_WORK, 0)
            if self._waste > _COMPILE_WORK:
                self._width, self._waste = narrower, 0

    def _advance_tile(self, rows: slice, steps: int) -> None:
        course, chains = self._course, self.out[rows]
        lanes = np.minimum(np.arange(self._width), len(chains) - 1)
        points = self.positions[rows][lanes]
        if not course.is_compiled:
            points[len(chains) :] = np.nan  # The oracle makes no call for these.
        first = list(self.first[:, chains[lanes]])
        w: Any = points.ravel()
        notes = Notes(first, np.float64(course.target), course.walls, self._full_loss(points))
        done = 0
        while done < steps:
            w, notes, count = self._stepper.advance(
                w, notes, self.clock + done, steps - done, chains[lanes]
            )
            done += count
        self._loss = notes.loss
        self.positions[rows] = np.asarray(w).reshape(points.shape)[: len(chains)]
        self.first[:, chains] = np.array(notes.first)[:, : len(chains)]
        self.cost += steps * (self._width if course.is_compiled else len(chains))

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
    if isinstance(data, Source):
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
