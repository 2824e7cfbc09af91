"""The objective as a search sees it."""

from dataclasses import dataclass

import numpy as np

from driftopt.objective.compiled import Compiled
from driftopt.objective.ledger import Ledger
from driftopt.objective.passes import Passes
from driftopt.objective.plain import Plain, Tally
from driftopt.objective.space import Space

FLOAT64_EPSILON = float(np.finfo(np.float64).eps)


@dataclass
class Objective:
    """A way to evaluate the user's function, and how far its values can be trusted."""

    plain: Plain
    space: Space
    compiled: Compiled | None = None
    original: Plain | None = None  # The user's own function, if the search runs its trace.
    why_plain: str = ""  # Why a function that uses JAX is not compiled.
    epsilon: float = FLOAT64_EPSILON  # The relative rounding of its values.
    granularity: float = FLOAT64_EPSILON  # The least relative change of x that it notices.
    noise: float = 0.0  # The standard deviation of repeated calls.

    @property
    def ledger(self) -> Ledger:
        return self.plain.ledger

    @property
    def passes(self) -> Passes | None:
        """The way to the data, if there is any."""
        return self.plain if isinstance(self.plain, Passes) else None

    @property
    def has_gradient(self) -> bool:
        return self.compiled is not None or bool(self.plain.function.jac)

    @property
    def gradient_cost(self) -> int:
        """The evaluations that a value and its gradient take."""
        batches = self.passes.data.batches if self.passes else 1
        return batches * (1 if self.has_gradient else self.space.dimension + 1)

    def uncounted(self, points: np.ndarray) -> list[float]:
        """The value at each row of the user's coordinates, as the search would see it."""
        if self.compiled:
            return self.compiled.with_ledger(Tally()).values(points)
        if self.passes:
            return Passes(self.passes.oracle, Tally()).values(points)
        return Plain(self.plain.function, Tally()).values(points) if len(points) else []

    def values(self, points: np.ndarray) -> np.ndarray:
        """The value at each row of search coordinates, with infinity in place of NaN."""
        values = (self.compiled or self.plain).values(self.space.chart.to_x(points))
        return np.fmin(values, np.inf)
