"""Poincaré constants that have a closed form, a bound or an asymptotic estimate."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import optimize

from driftopt import checks
from driftopt.theory._ranges import exp, within


@dataclass(frozen=True)
class KramersEstimate:
    """A Poincaré constant that is right only as beta grows, and so certifies no budget."""

    kind: ClassVar[str] = "large-beta estimate"
    log_value: float  #: The natural logarithm, which is finite where `value` overflows.

    @property
    def value(self) -> float:
        return exp(self.log_value)


def poincare_quadratic(hessian: Any, *, beta: float) -> float:
    """The constant of `F = w @ hessian @ w / 2`. A vector stands for a diagonal matrix."""
    matrix = np.atleast_1d(np.asarray(hessian, dtype=float))
    if matrix.ndim > 2 or len(set(matrix.shape)) > 1 or not np.isfinite(matrix).all():
        raise ValueError("hessian must be a finite number, vector or square matrix.")
    least = (matrix if matrix.ndim == 1 else np.linalg.eigvalsh((matrix + matrix.T) / 2)).min()
    if least <= 0:
        raise ValueError(
            f"hessian has the eigenvalue {least:g}, so exp(-beta * F) cannot be normalized; "
            "give a positive definite matrix."
        )
    return 1 / (checks.positive("beta", beta) * float(least))


def poincare_absolute_value(*, beta: float, radius: float = math.inf) -> float:
    """The constant of `F = |w|` on the line, or between reflecting walls at `|w| = radius`."""
    beta, radius = checks.positive("beta", beta), checks.positive("radius", radius, infinite=True)
    if math.isinf(radius):
        return 4 / beta**2
    # The slowest mode is exp(beta |w| / 2) sin(k w), which must be level at the wall.
    phase = optimize.brentq(lambda x: x + math.atan2(2 * x, beta * radius) - math.pi, 0, math.pi)
    return 1 / (beta**2 / 4 + (phase / radius) ** 2)


def poincare_separable(constants: Iterable[Any]) -> float:
    """The constant of a sum of functions of separate coordinates, given that of each."""
    given = list(constants)
    if not given:
        raise ValueError("constants is empty; give the constant of each term.")
    return max(exp(log_upper_bound(constant)) for constant in given)


def poincare_upper_bound(*, beta: float, convexity: float, oscillation: float = 0.0) -> float:
    """An upper bound for a strongly convex function plus a bounded one.

    Args:
        beta: The inverse temperature.
        convexity: The least eigenvalue of the convex part's Hessian.
        oscillation: The bounded part's maximum less its minimum.
    """
    beta, convexity = checks.positive("beta", beta), checks.positive("convexity", convexity)
    return exp(beta * within("oscillation", oscillation, 0) - math.log(beta * convexity))


def poincare_two_wells(
    *,
    beta: float,
    barrier: float,
    well_curvature: float,
    saddle_curvature: float,
    equal: bool = False,
) -> KramersEstimate:
    """The Eyring-Kramers estimate for two wells on a line.

    Args:
        beta: The inverse temperature.
        barrier: The height of the saddle above the upper well.
        well_curvature: F'' at the bottom of the upper well.
        saddle_curvature: F'' at the saddle, of either sign.
        equal: Whether the wells are mirror images, which halves the constant.
    """
    beta, barrier = checks.positive("beta", beta), checks.positive("barrier", barrier)
    curvatures = checks.positive("well_curvature", well_curvature) * checks.positive(
        "|saddle_curvature|", abs(checks.real("saddle_curvature", saddle_curvature))
    )
    prefactor = (1 if equal else 2) * math.pi / (beta * math.sqrt(curvatures))
    return KramersEstimate(math.log(prefactor) + beta * barrier)


def read_poincare(given: Any) -> tuple[float, str | None]:
    """The logarithm of the constant to use, and why it may be too small, if it may.

    A bare number is taken as an upper bound. A solved constant has its error added.
    """
    if not hasattr(given, "kind"):
        return math.log(checks.positive("poincare", given)), None
    doubt = None if given.kind == "solved" else f"the Poincaré constant is only a {given.kind}"
    if hasattr(given, "log_value"):  # Its value may have overflowed.
        return given.log_value + (0 if doubt else math.log1p(given.relative_error)), doubt
    error = 0 if doubt else within("poincare.error", given.error, 0)
    return math.log(checks.positive("poincare.value", given.value) + error), doubt


def log_upper_bound(given: Any) -> float:
    """The same logarithm, for a result that is a bare number and so cannot carry the doubt."""
    log_constant, doubt = read_poincare(given)
    if doubt:
        raise ValueError(
            f"This needs an upper bound, and {doubt}, so the result could be wrong by any factor. "
            "Give a solved constant, or poincare_upper_bound, or to accept that risk, its .value."
        )
    return log_constant
