"""The one loop that runs every method.

Each step of a method's chain is a generator. It yields a `Leg` and gets back the `Lane` that the
leg ended in, or it yields points, as the rows of an array, and gets back their values, or it yields
a `Probe` for residuals and gradients too, or a `Stint` of minibatch steps. It never sees the user's
function, and never checks a budget.
"""

from collections.abc import Callable, Generator
from typing import Any, NoReturn, Protocol

import numpy as np

from driftopt.dynamics.noise import new_key
from driftopt.objective.ledger import Halt, is_infeasible
from driftopt.objective.objective import Objective, Probe
from driftopt.objective.passes import Passes
from driftopt.objective.plain import in_one_call
from driftopt.objective.repeats import call_again
from driftopt.objective.workers import Workers
from driftopt.search.engines.compiled import CompiledEngine
from driftopt.search.engines.hosted import HostedEngine
from driftopt.search.engines.minibatch import MinibatchEngine, Stint
from driftopt.search.evidence import Outcomes
from driftopt.search.legs.leg import Leg
from driftopt.search.legs.quench import RUNAWAY
from driftopt.search.minima import Bottom, Minima
from driftopt.search.result import Status
from driftopt.search.saving.snapshot import Snapshot, freeze, thaw

type Chain[T] = Generator[Leg | Stint | Probe | np.ndarray, Any, T]

# No bounded function that anyone minimizes goes below this.
_ABYSS = -1e150
_CLOSING, _CLOSING_GRADIENTS = 0.9, 24
# So looking for noise takes about one evaluation in a hundred at most.
_FIRST_LOOK, _LOOK_GROWTH = 100, 4
# Chains that share their calls wait for one another after this many steps each.
_LAP = 128
# The attributes that a snapshot holds: of the run, the ledger and the objective.
_STATE = (
    "key rng nit bookmark chosen minima outcomes starts searchers islands remarks _next_look",
    "nfev njev nonfinite rows seconds x value found_at history first noisy nominee unjudged "
    "repeats data_is_sound",
    "epsilon granularity noise",
)


class Method(Protocol):
    @property
    def logarithms(self) -> bool:
        """Whether it wants ranges that span decades searched in logarithms."""

    def search(self, run: Run) -> None:
        """Drive chains until the run halts."""


class Searcher(Protocol):
    """One chain. Between two steps it is plain data, which can be saved or sent."""

    def step(self) -> Chain[None]:
        """A short piece of the search. If that is cut short, the next step still works."""


class Run:
    """A search in progress."""

    def __init__(
        self,
        method: Method,
        objective: Objective,
        rng: np.random.Generator,
        *,
        tol: float = 0.0,
        on_iteration: Callable[[Run], None] | None = None,
        is_island: bool = False,
    ) -> None:
        self.method: Any = method
        self.objective, self.is_island = objective, is_island
        self.space, self.ledger = objective.space, objective.ledger
        self.chains = 1
        self.workers: Workers | None = None
        self.on_rest: Callable[[], None] = lambda: None  # Called when no chain is in mid-step.
        self.key = new_key(rng)  # Drawn first, as `simulate` draws it, so that both see one noise.
        self.rng = rng
        self.nit = 0
        self.bookmark = [0, 0]  # The place in the stream of minibatches.
        self.chosen: dict[str, Any] = {}  # The settings that the method has chosen for itself.
        self.unreported: list[Bottom] = []  # An island's latest outcomes.
        self._on_iteration = on_iteration
        self._next_look = _FIRST_LOOK
        self.begin_again(tol)

    def begin_again(self, tol: float) -> None:
        """Drop all that the search has concluded. Its cost stands."""
        self.minima, self.outcomes = Minima(self.space.width, tol), Outcomes(tol)
        self.starts = list(self.space.starts)  # Those that no chain has taken yet.
        self.searchers: list[Searcher] = []
        self.islands: list[Any] = []
        self.status: Status | None = None
        self.findings: dict[str, Any] = {}  # More fields for the result.
        self.remarks: list[str] = []  # Sentences for the result's message.
        self._engines: dict[tuple[int, bool], CompiledEngine | HostedEngine] = {}

    @property
    def has_begun(self) -> bool:
        return bool(self.searchers or self.islands)

    @property
    def passes(self) -> Passes:
        """For methods that need data."""
        assert self.objective.passes is not None
        return self.objective.passes

    @property
    def surroundings(self) -> list[Any]:
        """What the state of a search may refer to, but does not hold."""
        return [self, self.objective, self.space]

    def freeze(self) -> Snapshot:
        """All that the rest of the search depends on, but for the problem and its limits."""
        parts = self, self.ledger, self.objective
        state = [
            {name: getattr(part, name) for name in names.split()}
            for part, names in zip(parts, _STATE, strict=True)
        ]
        return freeze(state, self.surroundings)

    def thaw(self, snapshot: Snapshot) -> None:
        parts = self, self.ledger, self.objective
        for part, state in zip(parts, thaw(snapshot, self.surroundings), strict=True):
            for name, value in state.items():
                setattr(part, name, value)

    def rank_starts(self) -> None:
        """Of several starting points, all are evaluated first, and taken best first."""
        if len(self.starts) > 1:
            order = self.objective.values(np.array(self.starts)).argsort()
            self.starts = [self.starts[index] for index in order]

    def next_start(self) -> np.ndarray | None:
        """One of the user's starting points, while they last."""
        return self.starts.pop(0) if self.starts else None

    def conclude(self, outcome: Bottom) -> None:
        """Enter where an independent run has ended."""
        self.outcomes.add(outcome)
        self.unreported += [outcome] * self.is_island

    def lap(self, *, quenches: bool = True, stints: MinibatchEngine | None = None) -> None:
        """Let every chain take a step. Those that share calls take many, to wait less."""
        searchers = self.searchers
        if len(searchers) == 1 or self.objective.compiled or stints:
            self.drive([s.step() for s in searchers], quenches=quenches, stints=stints)
            return
        steps = [0] * len(searchers)

        def go_on(index: int) -> Chain[None]:
            while min(steps) < _LAP:
                yield from searchers[index].step()
                steps[index] += 1

        self.drive(list(map(go_on, range(len(searchers)))), quenches=quenches)

    def drive(
        self,
        chains: list[Chain[Any]],
        *,
        quenches: bool = True,
        stints: MinibatchEngine | None = None,
    ) -> list[Any]:
        """Run chains side by side until all have returned, and give what they return."""
        engine, waits = None, False  # The engine is compiled for the first leg.
        returned: list[Any] = [None] * len(chains)
        replies: dict[int, Any] = dict.fromkeys(range(len(chains)))
        try:
            while replies or (engine and engine.lanes.legs):
                answered, replies, points, probes = replies, {}, {}, {}
                for lane, reply in answered.items():
                    try:
                        request = chains[lane].send(reply)
                    except StopIteration as stop:
                        returned[lane] = stop.value
                        continue
                    if isinstance(request, Leg):
                        engine = engine or self._engine(len(chains), quenches)
                        engine.lanes.begin(lane, request)
                    elif isinstance(request, Probe):
                        probes[lane] = request
                    elif isinstance(request, Stint):
                        assert stints is not None
                        replies[lane] = stints.perform(request)
                    else:
                        points[lane] = request
                if points:
                    replies |= in_one_call(self.objective.values, points)
                if probes:
                    lowest = self.ledger.value
                    replies |= self.objective.probe(probes)
                    self._halt_if_unbounded(lowest)
                # A chain that has had its values mostly begins a leg, so the others wait once.
                waits = bool(points) and not waits
                if engine and engine.lanes.legs and not waits:
                    replies |= self._advance(engine, briefly=bool(replies))
                self._look_for_noise()
        finally:
            for chain in chains:
                chain.close()
        return returned

    def _advance(self, engine: CompiledEngine | HostedEngine, *, briefly: bool) -> dict[int, Any]:
        lowest = self.ledger.value
        engine.advance(briefly=briefly)
        if reports := engine.lanes.collect():
            self.ledger.chronicle()
        self._halt_if_unbounded(lowest)
        return reports

    def _halt_if_unbounded(self, lowest: float) -> None:
        if self.ledger.value < lowest and self.falls_without_end():
            raise Halt

    def _engine(self, lanes: int, quenches: bool) -> CompiledEngine | HostedEngine:
        if (lanes, quenches) not in self._engines:
            kind = CompiledEngine if self.objective.compiled else HostedEngine
            self._engines[lanes, quenches] = kind(self.objective, lanes, quenches=quenches)
        return self._engines[lanes, quenches]

    def _look_for_noise(self) -> None:
        """Call a Python function again at its best point, whenever the cost has grown manyfold."""
        ledger = self.ledger
        if ledger.nfev >= self._next_look and ledger.x is not None and not self.is_infeasible:
            self._next_look = _LOOK_GROWTH * ledger.nfev
            if not (self.objective.original or self.objective.passes or ledger.noisy):
                call_again(self.objective, ledger.x, ledger.value)

    def perform[T](self, chain: Chain[T]) -> T:
        """Run one chain."""
        return self.drive([chain])[0]

    def iterate(self, count: int = 1) -> None:
        """Count iterations, and let the caller look on."""
        self.nit += count
        if self._on_iteration:
            self._on_iteration(self)

    @property
    def closing(self) -> bool:
        """Whether so little of a budget is left that the best point should be finished now."""
        ledger = self.ledger
        # The quench of a fit ends early, and its last steps must not be left out.
        margin = _CLOSING_GRADIENTS * self.objective.gradient_cost * self.objective.fits
        return (
            ledger.nfev + margin >= _CLOSING * ledger.max_evals
            or ledger.seconds >= _CLOSING * ledger.max_time
        )

    @property
    def is_infeasible(self) -> bool:
        """Whether the best point breaks a constraint."""
        return bool(self.objective.constraints) and is_infeasible(self.ledger.leader[0])

    def stop(self, status: Status) -> NoReturn:
        self.status = status
        raise Halt

    def falls_without_end(self) -> bool:
        """Whether the best point shows that there is no minimum."""
        # A sum of squares has a floor.
        if self.ledger.x is None or self.is_infeasible or self.objective.fits:
            return False
        far = np.abs(self.space.to_z(self.ledger.x) / self.space.width) >= RUNAWAY
        return self.ledger.value < _ABYSS or bool(far.any())
