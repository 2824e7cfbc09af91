"""The numbers of a diagnosis."""

import math
from dataclasses import dataclass, field
from typing import Any

from driftopt.analysis.assumptions.findings import Assumptions
from driftopt.analysis.diagnosis.forecast import Forecast
from driftopt.analysis.diagnosis.guarantee import Guarantee
from driftopt.analysis.estimate import Estimate
from driftopt.analysis.poincare import PoincareConstant


@dataclass(frozen=True)
class Measurements:
    """All that `diagnose` found out. `Diagnosis` adds the words, the file and the method."""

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
