"""What a search for refuting points found."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from driftopt.theory import Constants

_TITLES = {
    1: "the potential bounds its own derivatives",
    2: "the gradient is Hölder continuous",
    3: "the gradient points outwards",
    4: "the gradient's noise is bounded",
    5: "each noisy gradient obeys 2 and 3",
}


@dataclass(frozen=True)
class Finding:
    """The verdict on one assumption."""

    assumption: int
    status: Literal["supported", "refuted", "not checked"]
    reason: str
    #: The constants that the points tried call for. Other points may call for worse ones.
    estimates: dict[str, float] = field(default_factory=dict)
    point: Any = None  #: The refuting point, or else the one that set the estimate.
    partner: Any = None  #: The second point, where two are compared.

    @property
    def refuted(self) -> bool:
        return self.status == "refuted"

    def __str__(self) -> str:
        title = f"Assumption {self.assumption} ({_TITLES[self.assumption]})"
        values = ", ".join(f"{name} = {value:.3g}" for name, value in self.estimates.items())
        estimates = f", with {values}" if self.status == "supported" else ""
        return f"{title}: {self.status}{estimates}. {self.reason}"


@dataclass(frozen=True)
class Assumptions:
    """A `Finding` for each of the five assumptions. Iterating gives them in order."""

    self_bounding: Finding  #: Assumption 1: A and p.
    holder: Finding  #: Assumption 2: L and s.
    dissipativity: Finding  #: Assumption 3: m, b and gamma.
    noise: Finding  #: Assumption 4: sigma.
    noisy_gradients: Finding  #: Assumption 5: G0, and the L, m and b that all gradients share.

    def __iter__(self) -> Iterator[Finding]:
        return iter(vars(self).values())

    @property
    def refuted(self) -> list[Finding]:
        return [finding for finding in self if finding.refuted]

    @property
    def constants(self) -> Constants:
        """The estimates, as `driftopt.theory` takes them. There are none if any is refuted."""
        if self.refuted:
            raise ValueError(f"The theorems do not apply to this function. {self.refuted[0]}")
        # Those of Assumption 5 come last, and so replace those of the exact gradient.
        estimates = {name: value for found in self for name, value in found.estimates.items()}
        return Constants(**estimates, estimated=True)

    def __str__(self) -> str:
        caution = "Sampling can refute an assumption, and cannot prove one."
        return "\n".join([*map(str, self), caution])
