"""What `diagnose` returns."""

import math
from dataclasses import dataclass, field
from typing import Any

from driftopt.analysis.assumptions.findings import Assumptions
from driftopt.analysis.diagnosis.forecast import Forecast
from driftopt.analysis.diagnosis.guarantee import Guarantee
from driftopt.analysis.estimate import Estimate
from driftopt.analysis.poincare import PoincareConstant
from driftopt.display import html_table
from driftopt.search.gld import GLD
from driftopt.search.saving import archive
lazy from driftopt.analysis.diagnosis import saving
lazy from driftopt.analysis.diagnosis.wording import answers, describe


@dataclass(frozen=True)
class Diagnosis:
    """How long Langevin dynamics needs to reach a target, and why. Print it for the words."""

    advice: Forecast  #: For the `beta` that was asked for, or else the fastest.
    fastest: Forecast  #: For the fastest beta.
    stable_step_size: float  #: Larger steps are unstable around the minimum, and were not tried.
    target: float
    minimum: Estimate  #: The lowest value that `minimize` found, so an upper bound.
    x: Any = field(repr=False)  #: Where it found it.
    dimension: int
    random_starts: bool  #: Whether chains begin anywhere in the region, for want of an `x0`.
    compiled: bool  #: If not, the objective was called as plain Python, for far fewer steps.
    barrier: Estimate  #: The greatest climb on the way to the target.
    poincare: PoincareConstant | None  #: At the advised beta.
    assumptions: Assumptions | None
    guarantee: Guarantee | None  #: None if Theorem 15 does not apply.
    omissions: dict[str, str]  #: For each of those three that could not be computed, the reason.
    search_evaluations: int  #: What `minimize` took to find the minimum and to trust it.
    trial_steps: int  #: The Langevin steps of all chains, to tune and to measure.

    @property
    def method(self) -> GLD | None:
        """The advice, for `minimize`. None, which is its default method, if no chain hit."""
        if self.advice.hits and self.advice.hits.censored.all():
            return None
        return GLD(self.advice.step_size, self.advice.beta)

    @property
    def steps(self) -> Estimate:
        """The steps in which one chain of `method` reaches the target with a chance of 95%."""
        return self.advice.steps

    @property
    def log10_slack(self) -> float | None:
        """At least so many powers of ten lie between Theorem 15 and the fastest measured run."""
        if self.guarantee is None or self.fastest.steps.high == math.inf:
            return None
        return self.guarantee.log10_steps - math.log10(max(self.fastest.steps.high, 1))

    @property
    def steps_by_beta(self) -> dict[float, Estimate]:
        """The steps for 95% at each beta that was measured or forecast, hottest first."""
        advice, fastest = self.advice, self.fastest
        steps = dict(zip(advice.hotter_betas, advice.hotter_steps, strict=True))
        steps |= {fastest.beta: fastest.steps, advice.beta: advice.steps}
        return {beta: steps[beta] for beta in sorted(steps)}

    def save(self, path: Any) -> None:
        """Write a file for `Diagnosis.load` and `driftopt report`."""
        archive.write(path, saving.pack(self))

    @staticmethod
    def load(path: Any) -> Diagnosis:
        """Read a saved diagnosis. It runs no code, so a model comes back as a dict of arrays."""
        return saving.unpack(archive.read(path))

    def __repr__(self) -> str:
        return describe(self)

    def _repr_html_(self) -> str:
        return html_table({question: "\n".join(text) for question, text in answers(self).items()})
