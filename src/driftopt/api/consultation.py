"""The part of `diagnose` that asks the other analyses, any of which may have no answer."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from driftopt.analysis.assumptions.findings import Assumptions
from driftopt.analysis.diagnosis.guarantee import Guarantee, best_guarantee
from driftopt.analysis.landscape import Landscape
from driftopt.analysis.poincare import PoincareConstant
from driftopt.api.check_assumptions import check_assumptions
from driftopt.api.poincare_constant import poincare_constant

# Two digits of the Poincaré constant are enough here, and a grid in three dimensions is too slow.
_ROUGH_GRID: dict[str, Any] = {"method": "grid", "rtol": 0.02, "max_nodes": 20_000}
_GRID_DIMENSIONS = 2
_CHAINS, _FEWEST_STEPS, _MOST_STEPS = 64, 16, 500


@dataclass(frozen=True)
class Consultation:
    """`keywords` give the function and its region as the user did, but start at the minimizer."""

    landscape: Landscape
    keywords: dict[str, Any]
    dimension: int
    omissions: dict[str, str] = field(default_factory=dict)

    def poincare(self, beta: float, budget: float) -> PoincareConstant | None:
        steps = int(np.clip(budget / (32 * _CHAINS), _FEWEST_STEPS, _MOST_STEPS))
        effort: dict[str, Any] = {"method": "simulation", "chains": _CHAINS, "steps": steps}
        return self._on_grid(beta) or self._attempt(
            "poincare", lambda: poincare_constant(**self.keywords | effort, beta=beta)
        )

    def assumptions(self) -> Assumptions | None:
        domain = self.landscape.domain
        if not self.landscape.traced and np.isfinite(np.append(domain.lower, domain.upper)).any():
            self.omissions["assumptions"] = (
                "They are about all of space, and a plain Python function is not called outside "
                "its bounds unless you call check_assumptions yourself."
            )
            return None
        return self._attempt("assumptions", lambda: check_assumptions(**self.keywords))

    def guarantee(
        self, assumptions: Assumptions | None, eps: float, starts: np.ndarray, bottoms: np.ndarray
    ) -> Guarantee | None:
        domain = self.landscape.domain
        if assumptions is None:
            reason = "Its assumptions were not checked."
        elif refuted := assumptions.refuted:
            reason = f"It needs Assumption {refuted[0].assumption}, which is refuted."
        elif ((bottoms[0] == domain.lower) | (bottoms[0] == domain.upper)).any():
            reason = "It knows no bounds, and the minimum lies on one."
        else:
            return self._attempt(
                "guarantee",
                lambda: best_guarantee(
                    assumptions.constants,
                    lambda beta: self._on_grid(beta, bounds=None),
                    dimension=self.dimension,
                    eps=eps,
                    start_norm=float(np.linalg.norm(starts, axis=1).min()),
                    minimizer_norm=float(np.linalg.norm(bottoms, axis=1).min()),
                ),
            )
        self.omissions["guarantee"] = reason
        return None

    def _on_grid(self, beta: float, **changes: Any) -> PoincareConstant | None:
        if self.dimension <= _GRID_DIMENSIONS:
            with contextlib.suppress(ValueError):  # The landscape needs a finer grid.
                return poincare_constant(**self.keywords | _ROUGH_GRID | changes, beta=beta)
        return None

    def _attempt[T](self, name: str, compute: Callable[[], T]) -> T | None:
        """These look far beyond where chains go, and the rest stands if they cannot."""
        try:
            return compute()
        except (ValueError, ArithmeticError) as error:
            self.omissions[name] = str(error)
            return None
