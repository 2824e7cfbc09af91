"""What `lyapunov_potential` returns, however it was found."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from driftopt.analysis.poincare import PoincareConstant
from driftopt.objective.domain import Domain


class Potential(ABC):
    """`phi(w) = E exp(rate * tau)`, where tau is the diffusion's time from `w` to the target.

    Each method takes one point, shaped like `x0`, or several along a leading axis.
    """

    kind: Literal["solved", "estimated"]
    domain: Domain
    beta: float
    target: float
    rate: float
    critical_rate: float  #: Beyond this rate the potential is infinite.
    critical_rate_error: float
    mass: float  #: The Gibbs measure of the target.
    mass_error: float
    poincare: PoincareConstant | None  #: The constant behind the default rate, if that was used.

    def __call__(self, w: Any) -> Any:
        return self._at(w, lambda points: self._potentials(points)[0])

    def error(self, w: Any) -> Any:
        """How far `phi(w)` may be from the truth."""
        return self._at(w, lambda points: self._potentials(points)[1])

    def mean_hitting_time(self, w: Any) -> Any:
        """`E tau`. Divide it by a step size for a number of steps."""
        return self._at(w, lambda points: self._means(points)[0])

    def mean_hitting_time_error(self, w: Any) -> Any:
        return self._at(w, lambda points: self._means(points)[1])

    def __repr__(self) -> str:
        bound = "at least about " if np.isinf(self.critical_rate_error) else ""
        return (
            f"<{self.kind} potential: rate {self.rate:.4g}, critical rate {bound}"
            f"{self.critical_rate:.4g}, mass of the target {self.mass:.4g}>"
        )

    @abstractmethod
    def _potentials(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The value at each row, and its error."""

    @abstractmethod
    def _means(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean hitting time from each row, and its error."""

    def _at(self, w: Any, evaluate: Callable[[np.ndarray], np.ndarray]) -> Any:
        points = self._flatten(w)
        results = evaluate(np.atleast_2d(points))
        if points.ndim == 2:
            return results
        return results[0] if results.ndim > 1 else float(results[0])

    def _flatten(self, w: Any) -> np.ndarray:
        layout, domain = self.domain.layout, self.domain
        try:
            points = layout.flatten(w, "w")
        except ValueError:
            on_a_line = layout.size == 1 and isinstance(w, list | np.ndarray) and np.ndim(w) == 1
            points = np.c_[w].astype(float) if on_a_line else layout.flatten(w, "w", batch=True)
        allowed = np.isfinite(points) & (domain.lower <= points) & (points <= domain.upper)
        if not allowed.all():
            raise ValueError(
                f"w has the coordinate {points[~allowed][0]}; give finite points within the bounds."
            )
        return points


def refuse_rate(rate: float, critical: float, error: float) -> ValueError:
    relation = "above" if rate > critical + error else "too near"
    return ValueError(
        f"rate is {rate:.6g}, which is {relation} the critical rate, {critical:.6g} give or take "
        f"{error:.1g}. From there on E exp(rate * tau) is infinite. Give a lower rate, or leave it "
        "out for Theorem 10's."
    )
