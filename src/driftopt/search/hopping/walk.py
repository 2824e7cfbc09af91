"""One independent run: hops from the lowest minima that it knows, until it stops finding lower."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from driftopt.objective.ledger import is_infeasible
from driftopt.search.descent import bottom_of, descend, quench_leg
from driftopt.search.hopping import constants
from driftopt.search.hopping.moves import Outlook
from driftopt.search.hopping.portfolio import Portfolio
from driftopt.search.minima import SAME_PLACE, Bottom
from driftopt.search.run import Chain, Run

# The most numbers in a trail, so that it stays small in high dimensions.
_TRAIL_NUMBERS = 2**22


@dataclass(slots=True)
class Camp:
    """A minimum to hop from."""

    bottom: Bottom
    tries: int = 0


class Walk:
    """Best-first search over minima. It uses ranks alone, so it has no threshold to tune."""

    def __init__(self, run: Run, portfolio: Portfolio, keep: int, spacing: float) -> None:
        self.space = run.space
        self.elite: list[Camp] = []  # Best first.
        dimension = self.space.dimension
        wanted = min(int(constants.TREND_PER_DIMENSION * dimension), _TRAIL_NUMBERS // dimension)
        self.trail: deque[Bottom] = deque(maxlen=min(wanted + 4, constants.TREND_MOST))
        self.spacing = spacing  # How far apart in value the lowest minima lie.
        self.hops = self.last_record = 0
        self.level = False  # Whether a first descent found no slope at all.
        self._delays = [rank**constants.POWER for rank in range(1, constants.ELITE + 1)]
        self._run, self._portfolio, self._keep = run, portfolio, keep

    def begin(self, starts: np.ndarray) -> Chain[None]:
        """Descend from each row."""
        target = self._run.ledger.target
        for start in starts:
            bar = math.inf if target == -math.inf else target
            bottom = yield from self._descend(start, bar, {})
            if bottom.value < math.inf:
                self._run.minima.add(bottom)
                if not (self.elite and self._recognize(bottom, self.elite[0])):
                    self.level |= not bottom.stiffness
                    self.elite.append(Camp(bottom))
                    self.trail.append(bottom)
                    self._rank()

    def stale(self, patience: float) -> bool:
        """Whether to give up. It waits for a record at least as long as the last one took."""
        if len(self.elite) <= 1:
            run = self._run  # Earlier walks may have found only this minimum too.
            confirmed = len(run.minima.entries) == 1 and run.nit > constants.LONE_HOPS + 1
            enough = constants.CONFIRMING_HOPS if confirmed else constants.LONE_HOPS
            return not self.elite or self.hops >= enough
        return self.hops - self.last_record >= max(patience, self.last_record)

    def hop(self) -> Chain[None]:
        run, before = self._run, self._run.ledger.nfev
        home, bar = self._choose_home()
        outlook = Outlook(home.bottom, self.trail, constants.TOLERANCE * self.spacing)
        account = self._portfolio.choose(outlook)
        start, settings = yield from account.move.depart(outlook)
        bottom = yield from self._descend(self.space.clip(start), bar, settings)
        self.hops += 1

        known = self._recognize(bottom, home)
        account.move.learn(returned=known is not None, improved=bottom.beats(home.bottom))
        gain = 0.0 if known else self._admit(bottom, home.bottom, bar)
        self._portfolio.settle(account, gain, run.ledger.nfev - before)
        if known and bottom.value < known.bottom.value:
            known.bottom = bottom
        self._rank()
        if bottom.value <= bar + bottom.uncertainty or known:
            run.minima.add(bottom)

    def _rank(self) -> None:
        elite = self.elite
        elite.sort(key=lambda camp: camp.bottom.value)
        del elite[constants.ELITE :]
        # A violation and a value have different units, so they have no spacing.
        while is_infeasible(elite[-1].bottom.value) and not is_infeasible(elite[0].bottom.value):
            elite.pop()
            self.spacing = 0.0
        if rank := min(len(elite) - 1, constants.SPACING_RANK):
            self.spacing = elite[rank].bottom.value - elite[0].bottom.value

    def _choose_home(self) -> tuple[Camp, float]:
        """The next minimum to try, and the value that a new one must beat to get a try itself."""
        lead, delays = constants.LEAD, self._delays
        turns = [
            (camp.tries + lead) * delay for camp, delay in zip(self.elite, delays, strict=False)
        ]
        turn = min(turns)
        home = self.elite[turns.index(turn)]
        home.tries += 1
        if len(self.elite) == 1 and self._run.ledger.target == -math.inf:
            # A quench that gave up would pass for a second minimum, and put off the evidence.
            return home, math.inf
        ranks = int((turn / lead) ** (1 / constants.POWER))
        bar = self.elite[ranks - 1].bottom.value if ranks <= len(self.elite) else math.inf
        return home, max(bar, self._run.minima.bar(self._keep))

    def _descend(self, start: np.ndarray, bar: float, settings: dict[str, Any]) -> Chain[Bottom]:
        leg = quench_leg(
            self._run.objective,
            start,
            bar=bar,
            goal=self._run.ledger.target,
            patience=constants.PATIENCE,
            tolerance=constants.TOLERANCE * self.spacing,
            **settings,
        )
        rest = yield from descend(self._run.objective, leg)
        return bottom_of(leg, rest, constants.SAME_VALUE * leg.tolerance)

    def _recognize(self, bottom: Bottom, home: Camp) -> Camp | None:
        if not bottom.value < math.inf:
            return None
        if bottom.matches(home.bottom):
            return home
        if np.abs((bottom.z - home.bottom.z) / self.space.width).max() < SAME_PLACE:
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
            return constants.RECORD_GAIN
        if bottom.value < home.value:
            return constants.DOWNHILL_GAIN
        return constants.UPHILL_GAIN if bottom.value <= bar else 0.0
