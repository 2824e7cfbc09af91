"""One independent run: hops from the lowest minima that it knows, until it stops finding lower."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from driftopt.search.descent import bottom_of, quench_leg
from driftopt.search.hopping import constants
from driftopt.search.hopping.portfolio import Portfolio
from driftopt.search.minima import Bottom
from driftopt.search.run import Chain, Run


@dataclass(slots=True)
class Camp:
    """A minimum to hop from."""

    bottom: Bottom
    tries: int = 0


class Walk:
    """Best-first search over minima. It uses their ranks alone, so it has no temperature to tune."""

    def __init__(self, run: Run, portfolio: Portfolio, keep: int, spacing: float) -> None:
        self.space = run.space
        self.elite: list[Camp] = []  # Best first.
        self.trail: deque[Bottom] = deque(
            maxlen=min(
                int(constants.TM * self.space.dimension) + 4,
                constants.TREND_MOST,
                4 + 2**22 // self.space.dimension,
            )
        )
        self.spacing = spacing  # How far apart in value the lowest minima lie.
        self.hops = self.last_record = 0
        self.level = False  # Whether the first descent found no slope at all.
        self._run, self._portfolio, self._keep = run, portfolio, keep

    def begin(self, start: np.ndarray) -> Chain[None]:
        target = self._run.ledger.target
        bottom, _ = yield from self._descend(start, math.inf if target == -math.inf else target, {})
        if bottom.value < math.inf:
            self.level = not bottom.stiffness
            self.elite.append(Camp(bottom))
            self.trail.append(bottom)
            self._run.minima.add(bottom)

    def stale(self, patience: float) -> bool:
        """Whether to give up. It waits for a record at least as long as the last one took."""
        if len(self.elite) <= 1:
            return not self.elite or self.hops >= constants.LONE_HOPS
        wait = max(patience, constants.STALE_FACTOR * self.last_record)
        return self.hops - self.last_record >= wait

    def hop(self) -> Chain[None]:
        home, bar = self._choose_home()
        portfolio = self._portfolio
        account = portfolio.choose([a for a in portfolio.accounts if a.move.ready(self)])
        departure, cost, values = account.move.depart(self, home.bottom), 0, None
        try:
            while True:
                values = yield departure.send(values)
                cost += len(values)
        except StopIteration as stop:
            start, settings = stop.value
        bottom, ticks = yield from self._descend(self.space.clip(start), bar, settings)
        cost += ticks * self._run.objective.gradient_cost
        self.hops += 1

        known = self._recognize(bottom, home)
        account.move.learn(returned=known is not None, improved=bottom.beats(home.bottom))
        gain = 0.0
        if known is None:
            gain = self._admit(bottom, home.bottom, bar)
        elif bottom.value < known.bottom.value:
            known.bottom = bottom
        self.elite.sort(key=lambda camp: camp.bottom.value)
        del self.elite[constants.ELITE :]
        if len(self.elite) > 1:
            self.spacing = (
                self.elite[: constants.SPACING_RANK + 1][-1].bottom.value
                - self.elite[0].bottom.value
            )
        if bottom.value <= bar + bottom.uncertainty or known:
            self._run.minima.add(bottom)
        portfolio.settle(account, gain, cost)
        if constants.DEBUG:
            constants.DEBUG(account.move, cost, known is not None, gain, bottom, home.bottom, self)

    def _choose_home(self) -> tuple[Camp, float]:
        """The next minimum to try, and the value that a new one must beat to get a try itself."""
        turns = [
            (camp.tries + constants.LEAD) * rank**constants.POWER
            for rank, camp in enumerate(self.elite, 1)
        ]
        turn = min(turns)
        home = self.elite[turns.index(turn)]
        home.tries += 1
        ranks = int((turn / constants.LEAD) ** (1 / constants.POWER))
        bar = self.elite[ranks - 1].bottom.value if ranks <= len(self.elite) else math.inf
        return home, max(bar, self._run.minima.bar(self._keep))

    def _descend(
        self, start: np.ndarray, bar: float, settings: dict[str, Any]
    ) -> Chain[tuple[Bottom, int]]:
        leg = quench_leg(
            self._run.objective,
            start,
            bar=bar,
            goal=self._run.ledger.target,
            patience=constants.PATIENCE,
            tolerance=constants.TOLERANCE * self.spacing,
            **settings,
        )
        lane = yield leg
        return bottom_of(leg, lane, constants.SAME * leg.tolerance), int(lane.ticks)

    def _recognize(self, bottom: Bottom, home: Camp) -> Camp | None:
        if not bottom.value < math.inf:
            return None
        if bottom.matches(home.bottom):
            return home
        if np.abs((bottom.z - home.bottom.z) / self.space.width).max() < constants.SAME_PLACE:
            return home
        return next((camp for camp in self.elite if bottom.matches(camp.bottom)), None)

    def _admit(self, bottom: Bottom, home: Bottom, bar: float) -> float:
        """Enter a new minimum, and return what it is worth to the move that found it."""
        if not bottom.value < math.inf:
            return 0.0
        self.trail.append(bottom)
        self.elite.append(Camp(bottom))
        if bottom.value < self.elite[0].bottom.value:
            self.last_record = self.hops
            return constants.RECORD_REWARD
        if bottom.value < home.value:
            return constants.DOWNHILL_REWARD
        return constants.UPHILL_REWARD if bottom.value <= bar else 0.0
