"""A number that says how far it can be trusted."""

from dataclasses import dataclass
from typing import Literal

#: The confidence of every interval.
CONFIDENCE = 0.95

type Kind = Literal["solved", "estimated", "extrapolated", "lower bound", "upper bound"]


@dataclass(frozen=True)
class Estimate:
    """A value, with its 95% interval. That of a bound is open on the other side."""

    value: float
    low: float
    high: float
    kind: Kind = "estimated"

    def scaled(self, factor: float) -> Estimate:
        """The same in other units. `factor` is positive."""
        return Estimate(self.value * factor, self.low * factor, self.high * factor, self.kind)

    def __contains__(self, number: float) -> bool:
        return self.low <= number <= self.high

    def __float__(self) -> float:
        if self.kind.endswith("bound"):
            raise ValueError(f"This is only a bound: {self}. To use it as a number, read .value.")
        return self.value

    def __str__(self) -> str:
        if self.kind == "lower bound":
            return f"at least {self.low:.3g}"
        if self.kind == "upper bound":
            return f"at most {self.high:.3g}"
        return f"{self.value:.3g} ({self.low:.3g} to {self.high:.3g})"
