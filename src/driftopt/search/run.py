"""The one loop that runs every method.

A method's chain is a generator. It yields a `Leg` and gets back the `Lane` that the leg ended in,
or it yields points, as the rows of an array, and gets back their values, or it yields a `Stint` of
minibatch steps. It never sees the user's function, and never checks a budget.
"""

from collections.abc import Callable, Generator
from typing import Any, NoReturn, Protocol

import numpy as np

from driftopt.dynamics.noise import new_key
from driftopt.objective.ledger import Halt
from driftopt.objective.objective import Objective
from driftopt.objective.repeats import call_again
from driftopt.search.engines.compiled import CompiledEngine
from driftopt.search.engines.hosted import HostedEngine
from driftopt.search.engines.minibatch import MinibatchEngine, Stint
from driftopt.search.legs.leg import Leg
from driftopt.search.legs.quench import RUNAWAY
from driftopt.search.minima import Minima
from driftopt.search.result import Status

type Chain[T] = Generator[Leg | Stint | np.ndarray, Any, T]

# No bounded function that anyone minimizes goes below this.
_ABYSS = -1e150
_CLOSING = 0.9
# So looking for noise takes about one evaluation in a hundred at most.
_FIRST_LOOK, _LOOK_GROWTH = 100, 4


class Method(Protocol):
    @property
    def logarithms(self) -> bool:
        """Whether it wants ranges that span decades searched in logarithms."""

    def search(self, run: Run) -> None:
        """Drive chains until the run halts."""


class Run:
    """A search in progress."""

    def __init__(
        self,
        method: Method,
        objective: Objective,
        rng: np.random.Generator,
        *,
        chains: int,
        tol: float,
        on_iteration: Callable[[Run], None] | None,
    ) -> None:
        self.method = method  # A method that chooses its own settings puts them here.
        self.objective = objective
        self.space, self.ledger = objective.space, objective.ledger
        self.key = new_key(rng)  # Drawn first, as `simulate` draws it, so that both see one noise.
        self.rng = rng
        self.chains = chains
        self.minima = Minima(self.space.width, tol)
        self.nit = 0
        self.status: Status | None = None
        self.remarks: list[str] = []  # Sentences for the result's message.
        self._on_iteration = on_iteration
        self._next_look = _FIRST_LOOK
        self._engines: dict[tuple[int, bool], CompiledEngine | HostedEngine] = {}

    def drive(
        self,
        chains: list[Chain[Any]],
        *,
        quenches: bool = True,
        stints: MinibatchEngine | None = None,
    ) -> list[Any]:
        """Run chains side by side until all have returned, and give what they return."""
        engine = None  # It is compiled for the first leg.
        returned: list[Any] = [None] * len(chains)
        replies: dict[int, Any] = dict.fromkeys(range(len(chains)))
        while replies or (engine and engine.lanes.legs):
            for lane, reply in list(replies.items()):
                del replies[lane]
                try:
                    request = chains[lane].send(reply)
                except StopIteration as stop:
                    returned[lane] = stop.value
                    continue
                if isinstance(request, Leg):
                    engine = engine or self._engine(len(chains), quenches)
                    engine.lanes.begin(lane, request)
                elif isinstance(request, Stint):
                    assert stints is not None
                    replies[lane] = stints.perform(request)
                else:
                    replies[lane] = self.objective.values(request)
            if engine and engine.lanes.legs:
                lowest = self.ledger.value
                engine.advance()
                if reports := engine.lanes.collect():
                    replies |= reports
                    self.ledger.chronicle()
                if self.ledger.value < lowest and self.falls_without_end():
                    raise Halt
            self._look_for_noise()
        return returned

    def _engine(self, lanes: int, quenches: bool) -> CompiledEngine | HostedEngine:
        if (lanes, quenches) not in self._engines:
            kind = CompiledEngine if self.objective.compiled else HostedEngine
            self._engines[lanes, quenches] = kind(self.objective, lanes, quenches=quenches)
        return self._engines[lanes, quenches]

    def _look_for_noise(self) -> None:
        """Call a Python function again at its best point, whenever the cost has grown manyfold."""
        ledger = self.ledger
        if ledger.nfev >= self._next_look and ledger.x is not None:
            self._next_look = _LOOK_GROWTH * ledger.nfev
            if not (self.objective.original or self.objective.passes or ledger.noisy):
                call_again(self.objective, ledger.x, ledger.value)

    def begin_again(self) -> None:
        """Drop all that the search has concluded. Its cost stands."""
        self.minima = Minima(self.space.width, self.minima.tol)
        self.status, self.remarks, self._engines = None, [], {}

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
        return (
            ledger.nfev >= _CLOSING * ledger.max_evals
            or ledger.seconds >= _CLOSING * ledger.max_time
        )

    def stop(self, status: Status) -> NoReturn:
        self.status = status
        raise Halt

    def falls_without_end(self) -> bool:
        """Whether the best point shows that there is no minimum."""
        if self.ledger.x is None:
            return False
        far = np.abs(self.space.to_z(self.ledger.x) / self.space.width) >= RUNAWAY
        return self.ledger.value < _ABYSS or bool(far.any())
