"""When to stop without a target: independent runs keep ending at the same lowest value."""

import math

from driftopt.search.minima import Bottom

# How many runs must agree if all do. Each doubling of the outcomes they differ among adds more.
_AGREEING = 4
_PER_DOUBLING = 1.5
# Runs on an easy function are so short that they alone would look at too little of it.
_LEAST_GRADIENTS = 1000


class Evidence:
    """The outcomes of independent runs."""

    def __init__(self, tol: float) -> None:
        self.best: Bottom | None = None
        self.runs = self.agreeing = 0
        self._others: list[Bottom] = []  # One for each other distinct outcome.
        self._tol = tol

    def add(self, outcome: Bottom) -> None:
        self.runs += 1
        best = self.best
        if best is not None and outcome.matches(best, self._tol):
            self.agreeing += 1
            self.best = min(best, outcome, key=lambda bottom: bottom.value)
        elif best is None or outcome.value < best.value:
            self._others += [best] if best else []
            self.best, self.agreeing = outcome, 1
        elif len(self._others) < 64 and not any(
            outcome.matches(o, self._tol) for o in self._others
        ):
            self._others.append(outcome)

    def suffices(self, lowest: float, gradients: float) -> bool:
        """Whether enough runs agree, on a value that no evaluation has beaten."""
        if self.best is None or lowest < self.best.value - self.best.uncertainty - self._tol:
            return False
        needed = _AGREEING + _PER_DOUBLING * math.log2(1 + len(self._others))
        return self.agreeing >= needed and gradients >= _LEAST_GRADIENTS

    def __str__(self) -> str:
        return (
            f"{self.agreeing} of {self.runs} independent runs reached this value, and none a lower."
        )
