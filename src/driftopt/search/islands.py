"""Several chains of a compiled objective, as islands that share nothing.

An island is a snapshot, and moving it on is a pure function. So any worker or device can do that,
twice if need be, and the result is the same. Islands meet only to be counted, in rounds.
"""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from driftopt.objective.compiled import Compiled
from driftopt.objective.compiler import devices
from driftopt.objective.function import Function
from driftopt.objective.ledger import COUNTS, Halt, Ledger
from driftopt.objective.objective import Objective
from driftopt.objective.plain import Plain
from driftopt.objective.space import Space
from driftopt.objective.tracing import trace_function
from driftopt.objective.workers import Job, threads
from driftopt.search.minima import Bottom, Minima
from driftopt.search.run import Chain, Method, Run
from driftopt.search.saving.snapshot import Snapshot, freeze, thaw

# Further chains share islands.
_MOST_ISLANDS = 64
# A round lets each island's cost grow by this share, and by this many evaluations at least.
_GROWTH, _LEAST_ROUND = 1 / 4, 256
# An island reports after about this long, even in mid-round, so that it can be saved.
_SECONDS = 2.0


@dataclass
class Island:
    """An island as it last reported."""

    state: Snapshot
    counts: tuple[int, ...] = (0, 0, 0, 0)  # Evaluations, gradients, NaNs and iterations.
    best: tuple[float, Any] = (math.inf, None)
    minima: Minima | None = None
    remarks: list[str] = field(default_factory=list)
    outcomes: list[Bottom] = field(default_factory=list)  # Of the runs that ended in this round.
    mark: int = 0  # The round ends with the step that takes its cost to this,
    limit: int = 0  # or in mid-step at this.


class _Orders(NamedTuple):
    island: Island
    device: int
    began: float  # When the search began, by the wall clock, since orders may wait in a queue.
    max_time: float
    target: float


class _Host:
    """Moves islands on. In another process it first traces and compiles the objective."""

    def __init__(self, run: Run, *, quenches: bool) -> None:
        objective = run.objective
        assert objective.compiled is not None
        self._function: Function = objective.plain.function
        self._space: Space = run.space
        self._method: Method = run.method
        self._quenches, self._devices = quenches, devices()
        self._traced: Any = objective.compiled.traced
        self._compiled: dict[Any, Compiled] = {objective.compiled.device: objective.compiled}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_devices": [], "_traced": None, "_compiled": {}}

    def __call__(self, orders: _Orders) -> Island:
        island, ledger = orders.island, Ledger(orders.island.limit, orders.max_time, orders.target)
        objective = Objective(Plain(self._function, ledger), self._space)
        objective.original, objective.compiled = objective.plain, self._on(orders.device, ledger)
        run = Run(self._method, objective, np.random.default_rng(0), is_island=True)
        run.thaw(island.state)
        ledger.seconds, mark = time.time() - orders.began, island.mark
        deadline = time.perf_counter() + _SECONDS
        try:
            if ledger.seconds >= ledger.max_time:
                raise Halt
            while ledger.nfev < mark and time.perf_counter() < deadline:
                run.lap(quenches=self._quenches)
        except Halt:
            mark = 0
        outcomes, run.unreported = island.outcomes + run.unreported, []
        counts = *(getattr(ledger, name) for name in COUNTS), run.nit
        best = ledger.value, ledger.x
        return Island(
            run.freeze(), counts, best, run.minima, run.remarks, outcomes, mark, island.limit
        )

    def _on(self, number: int, ledger: Ledger) -> Compiled:
        self._devices = self._devices or devices()
        device = self._devices[number % len(self._devices)]
        self._traced = self._traced or trace_function(self._function)
        if device not in self._compiled:
            self._compiled[device] = Compiled(self._traced, self._space, ledger, device)
        return self._compiled[device].with_ledger(ledger)


def settle(run: Run) -> None:
    """Deal out the run's chains and its starting points."""
    count, searchers = min(len(run.searchers), _MOST_ISLANDS), run.searchers
    for index in range(count):
        objective = replace(run.objective, plain=Plain(run.objective.plain.function, Ledger()))
        island = Run(run.method, objective, run.rng, tol=run.minima.tol, is_island=True)
        island.searchers = thaw(
            freeze(searchers[index::count], run.surroundings), island.surroundings
        )
        island.starts, island.minima.capacity = run.starts[index::count], run.minima.capacity
        island.minima = island.minima if index else run.minima
        run.islands.append(Island(island.freeze()))
    run.searchers, run.starts = [], []


def explore(run: Run, review: Callable[[], Chain[None]] | None, *, quenches: bool) -> None:
    """Run rounds until the search halts."""
    with ExitStack() as stack:
        workers = run.workers or stack.enter_context(threads(len(devices())))
        job = stack.enter_context(closing(Job(workers, _Host(run, quenches=quenches))))
        try:
            while True:
                if not _under_way(run):
                    _begin_round(run)
                _move_on(run, job)
                if not _under_way(run):
                    news = _gather(run)
                    run.iterate(0)
                    if run.falls_without_end():
                        raise Halt
                    if news and review:
                        run.perform(review())
                run.on_rest()
        except BaseException:
            if _under_way(run):
                with suppress(Exception):
                    _gather(run)
            raise


def _under_way(run: Run) -> list[int]:
    return [i for i, island in enumerate(run.islands) if island.counts[0] < island.mark]


def _begin_round(run: Run) -> None:
    run.ledger.grant(1)
    share, extra = divmod(run.ledger.remaining, len(run.islands))
    for index, island in enumerate(run.islands):
        spent = island.counts[0]
        island.limit = spent + share + (index < extra)
        island.mark = min(spent + max(int(_GROWTH * spent), _LEAST_ROUND), island.limit)


def _move_on(run: Run, job: Job) -> None:
    ledger, due = run.ledger, _under_way(run)
    # A budget that was cut since the round began holds all the same.
    if sum(run.islands[i].limit - run.islands[i].counts[0] for i in due) > ledger.remaining:
        _begin_round(run)
        due = _under_way(run)
    settings = time.time() - ledger.seconds, ledger.max_time, ledger.target
    reports = job.map([_Orders(run.islands[i], i, *settings) for i in due])
    for index, island in zip(due, reports, strict=True):
        *costs, iterations = np.subtract(island.counts, run.islands[index].counts).tolist()
        for name, cost in zip(COUNTS, costs, strict=True):
            setattr(ledger, name, getattr(ledger, name) + cost)
        run.nit += iterations
        run.islands[index] = island


def _gather(run: Run) -> bool:
    """Take in what the islands have found, and say whether any of their runs has ended."""
    ledger, capacity = run.ledger, run.minima.capacity
    run.minima = Minima(run.space.width, run.minima.tol)
    run.minima.capacity, news = capacity, False
    for island in run.islands:
        if island.best[0] < ledger.value:
            ledger.improve(island.best[1], island.best[0], ledger.nfev)
        if island.minima:
            run.minima.absorb(island.minima)
        for outcome in island.outcomes:
            run.outcomes.add(outcome)
        news, island.outcomes = news or bool(island.outcomes), []
        run.remarks += [remark for remark in island.remarks if remark not in run.remarks]
    ledger.chronicle()
    return news
