"""The objective as a search sees it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from driftopt.objective.compiled import Compiled
from driftopt.objective.constraints import Constraints
from driftopt.objective.differences import difference_step
from driftopt.objective.ledger import Ledger
from driftopt.objective.passes import Passes
from driftopt.objective.plain import Plain, Tally
from driftopt.objective.residuals import Residuals
from driftopt.objective.space import Space

FLOAT64_EPSILON = float(np.finfo(np.float64).eps)
#: The longest difference step, in natural lengths.
LONGEST_STEP = 0.05


class Probe(NamedTuple):
    """A request for what `Plain.evaluate` gives, at rows of search coordinates."""

    points: np.ndarray
    thresholds: list[float]


@dataclass
class Objective:
    """A way to evaluate the user's function, and how far its values can be trusted."""

    plain: Plain
    space: Space
    constraints: Constraints | None = None
    compiled: Compiled | None = None
    original: Plain | None = None  # The user's own function, if the search runs its trace.
    why_plain: str = ""  # Why a function that uses JAX is not compiled.
    epsilon: float = FLOAT64_EPSILON  # The relative rounding of its values.
    granularity: float = FLOAT64_EPSILON  # The least relative change of x that it notices.
    noise: float = 0.0  # The standard deviation of repeated calls.

    def constrain(self, constraints: Constraints | None) -> None:
        self.constraints = constraints
        self.ledger.rank = constraints.rank if constraints else None

    @property
    def ledger(self) -> Ledger:
        return self.plain.ledger

    @property
    def passes(self) -> Passes | None:
        """The way to the data, if there is any."""
        return self.plain if isinstance(self.plain, Passes) else None

    @property
    def fits(self) -> bool:
        """Whether it is a sum of squares whose residuals are known."""
        return isinstance(self.plain.function, Residuals)

    @property
    def is_free_fit(self) -> bool:
        """Whether it is a fit with no constraints but bounds."""
        return self.fits and not self.constraints

    @property
    def has_gradient(self) -> bool:
        return self.compiled is not None or bool(self.plain.function.jac)

    @property
    def gradient_cost(self) -> int:
        """The evaluations that a value and its gradient take."""
        batches = self.passes.data.batches if self.passes else 1
        return batches * (1 if self.has_gradient else self.space.dimension + 1)

    def difference_step(
        self,
        z: np.ndarray,
        metric: np.ndarray,
        *,
        central: bool,
        value: float = 0.0,
        softness: float = math.inf,
    ) -> np.ndarray:
        """It is longer where the value's noise or rounding would hide a short one."""
        step = difference_step(z, metric, self.granularity, central=central)
        error = self.noise + self.epsilon * abs(value)
        if softness < math.inf:
            return np.maximum(step, min(math.sqrt(error * softness), LONGEST_STEP) * metric)
        return np.maximum(step, LONGEST_STEP * metric) if self.noise else step

    def uncounted(self, points: np.ndarray) -> list[float]:
        """The value at each row of the user's coordinates, as the search would see it."""
        if self.compiled:
            return self.compiled.with_ledger(Tally()).values(points)
        if self.passes:
            return Passes(self.passes.oracle, Tally()).values(points)
        values = Plain(self.plain.function, Tally()).values(points) if len(points) else []
        return self._ranked(points, values)

    def values(self, points: np.ndarray) -> np.ndarray:
        """The value at each row of search coordinates, with infinity in place of NaN."""
        points = self.space.chart.to_x(points)
        return np.fmin(self._ranked(points, (self.compiled or self.plain).values(points)), np.inf)

    def probe(self, asked: dict[int, Probe]) -> dict[int, tuple[list[float], list[Any]]]:
        """The answers to several probes, evaluated together so that workers are kept busy."""
        points = np.concatenate([probe.points for probe in asked.values()])
        thresholds = [bar for probe in asked.values() for bar in probe.thresholds]
        values, slopes = self.plain.evaluate(self.space.chart.to_x(points), thresholds)
        answers, first = {}, 0
        for key, probe in asked.items():
            last = first + len(probe.points)
            answers[key], first = (values[first:last], slopes[first:last]), last
        return answers

    def _ranked(self, points: np.ndarray, values: list[float]) -> list[float]:
        rank = self.ledger.rank
        return list(map(rank, points, values, strict=True)) if rank else values
