"""When to stop without a target: independent runs keep ending at the same lowest value."""

import math

from driftopt.search.minima import Bottom
from driftopt.search.result import Evidence

# How many runs must agree if all do. Each doubling of the outcomes they differ among adds more.
_AGREEING = 4
_PER_DOUBLING = 1.5
# Runs on an easy function are so short that they alone would look at too little of it.
_LEAST_GRADIENTS = 1000


class Outcomes:
    """The outcomes of independent runs."""

    def __init__(self, tol: float) -> None:
        self.best: Bottom | None = None
        self.runs = self.agreeing = 0
        self.any_thorough = False
        self._thorough = 0  # Of those that agree. Only they speak for one more run.
        self._others: list[Bottom] = []  # One for each other distinct outcome.
        self._tol = tol

    def add(self, outcome: Bottom) -> None:
        self.runs += 1
        self.any_thorough |= outcome.thorough
        best = self.best
        if best is not None and outcome.matches(best, self._tol):
            self.agreeing += 1
            self._thorough += outcome.thorough
            self.best = min(best, outcome, key=lambda bottom: bottom.value)
        elif best is None or outcome.value < best.value:
            self._others += [best] if best else []
            self.best, self.agreeing, self._thorough = outcome, 1, int(outcome.thorough)
        elif len(self._others) < 64 and not any(
            outcome.matches(o, self._tol) for o in self._others
        ):
            self._others.append(outcome)

    def suffices(self, lowest: float, gradients: float) -> bool:
        """Whether enough runs agree, on a value that no evaluation has beaten."""
        needed = _AGREEING + _PER_DOUBLING * math.log2(1 + len(self._others))
        return self.evidence_for(lowest).agreeing >= needed and gradients >= _LEAST_GRADIENTS

    def evidence_for(self, lowest: float) -> Evidence:
        best = self.best
        stands = best is not None and lowest >= best.value - best.uncertainty - self._tol
        agreeing, thorough = (self.agreeing, self._thorough) if stands else (0, 0)
        return Evidence(self.runs, agreeing, _chance(thorough))

    def __str__(self) -> str:
        return (
            f"{self.agreeing} of {self.runs} independent runs reached this value, and none a lower."
        )


def _chance(agreeing: int) -> float:
    """A bound on the chance that so many runs agree, with none lower, and the next one is lower.

    Take any value. Let a run end there with probability p, and there or lower with F; put r = p/F.
    The first k runs that get this low all end there with probability r^k, and the next run is lower
    with F - p. The product is p r^(k-1) (1-r), whose sum over all values is at most the greatest
    r^(k-1) (1-r). So it holds however the search chose when to stop.
    """
    return (1 - 1 / agreeing) ** (agreeing - 1) / agreeing if agreeing else 1.0
