"""Two wells whose hitting times are known exactly."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import integrate, optimize, special

from driftopt import checks
from driftopt.theory._poincare import poincare_absolute_value, poincare_quadratic
from driftopt.theory._ranges import at_least, within

_LEAST_MASS = 1e-40


@dataclass(frozen=True, kw_only=True)
class AbsoluteValue:
    """`F = |w|` on the line, with the target `|w| <= eps`."""

    beta: float
    eps: float

    def __post_init__(self) -> None:
        checks.positive("beta", self.beta)
        checks.positive("eps", self.eps)

    @property
    def mass(self) -> float:
        """The Gibbs measure of the target."""
        return -math.expm1(-self.beta * self.eps)

    @property
    def poincare_constant(self) -> float:
        return poincare_absolute_value(beta=self.beta)

    @property
    def critical_rate(self) -> float:
        """The rate above which `E exp(rate * tau)` is infinite."""
        return self.beta / 4

    def mean_hitting_time(self, norm: Any) -> Any:
        """`E tau`, from a start at the distance `norm` from the origin."""
        return np.maximum(at_least("norm", norm) - self.eps, 0)

    def log_potential(self, norm: Any, *, rate: float) -> Any:
        """The logarithm of `E exp(rate * tau)`."""
        rate = _subcritical(rate, self.critical_rate)
        slope = 2 * rate / (1 + math.sqrt(1 - rate / self.critical_rate))
        return slope * self.mean_hitting_time(norm)

    def potential(self, norm: Any, *, rate: float) -> Any:
        """`E exp(rate * tau)`, the Lyapunov potential."""
        return np.exp(self.log_potential(norm, rate=rate))


@dataclass(frozen=True, kw_only=True)
class Quadratic:
    """`F = |w|**2 / 2`, with the target `F <= eps`: the Ornstein-Uhlenbeck process.

    The potential is a ratio of Tricomi's `U(-rate / 2, dimension / 2, beta * F)`. That overflows,
    and loses its digits near the critical rate, so we integrate its Riccati equation instead.
    """

    beta: float
    eps: float
    dimension: int = 1

    def __post_init__(self) -> None:
        checks.positive("beta", self.beta)
        checks.positive("eps", self.eps)
        checks.count("dimension", self.dimension)

    @property
    def mass(self) -> float:
        """The Gibbs measure of the target. It is the same for every positive definite Hessian."""
        return float(special.gammainc(self.dimension / 2, self.beta * self.eps))

    @property
    def poincare_constant(self) -> float:
        return poincare_quadratic(1, beta=self.beta)

    @cached_property
    def critical_rate(self) -> float:
        """The rate from which `E exp(rate * tau)` is infinite: the first zero of U at the edge."""
        edge = self._edge

        def margin(log_rate: float) -> float:
            run = self._inwards(math.exp(log_rate), edge)
            return run.y[0, -1] / math.exp(log_rate) if run.status == 0 else edge - run.t[-1]

        low = math.log(self.mass / 2)  # Half of mass / (beta * poincare_constant).
        while margin(low + 1) > 0:
            low += 1
        return math.exp(optimize.brentq(margin, low, low + 1, xtol=1e-12))

    def mean_hitting_time(self, norm: Any) -> Any:
        """`E tau`, from a start at the distance `norm` from the origin."""
        edge, half = self.beta * self.eps, self.dimension / 2
        climb = np.maximum(self.beta * at_least("norm", norm)[..., None] ** 2 / 2 - edge, 0)
        # U's integral over u, differentiated at rate 0. The trapezoid rule is quick in log(u).
        spacing, top = 0.2 / math.sqrt(half + 1), 4 * (half + 50) / edge
        u = np.exp(np.arange(-40 - math.log1p(edge + climb.max()), math.log(top), spacing))
        weights = np.exp((half - 1) * np.log1p(u) - edge * u)
        return -np.expm1(-climb * u) @ weights * spacing / 2

    def log_potential(self, norm: Any, *, rate: float) -> Any:
        """The logarithm of `E exp(rate * tau)`."""
        rate = _subcritical(rate, self.critical_rate)

        def from_norm(norm: float) -> float:
            if within("norm", norm, 0) ** 2 / 2 <= self.eps or rate == 0:
                return 0.0
            start = math.log(self.beta * norm**2 / 2)
            return rate * self._inwards(rate, self._edge, start).y[1, -1]

        return np.vectorize(from_norm, otypes=[float])(at_least("norm", norm))[()]

    def potential(self, norm: Any, *, rate: float) -> Any:
        """`E exp(rate * tau)`, the Lyapunov potential."""
        return np.exp(self.log_potential(norm, rate=rate))

    @property
    def _edge(self) -> float:
        """The edge of the target, in the coordinate `t = log(beta * F)`."""
        if self.mass < _LEAST_MASS:
            raise ValueError(
                f"The target's mass is below {_LEAST_MASS:g}, so hitting it takes too long to "
                "compute; raise beta * eps towards dimension / 2."
            )
        return math.log(self.beta * self.eps)

    def _inwards(self, rate: float, end: float, start: float | None = None) -> Any:
        """Follow `q = rate * U / (2 * dU/dt)` in from afar, where it is 1, to `end` or to a zero.

        From `start` on, the second component gathers `log(potential) / rate`.
        """
        half = self.dimension / 2

        def slopes(t: float, y: np.ndarray) -> tuple[float, float]:
            z, q = math.exp(t), y[0]
            return rate / 2 + (half - 1) * q + z * q * (q - 1), 0 if start is None else -0.5 / q

        def zero(t: float, y: np.ndarray) -> float:
            return y[0]

        zero.terminal = True  # pyrefly: ignore[missing-attribute]
        if start is None:
            # Any error in the first value has died out long before U starts to turn.
            first, q = math.log(2 * (math.exp(end) + half + 2 * rate) + 200), 1.0
        else:
            first, q = start, self._inwards(rate, start).y[0, -1]
        tolerances = {"rtol": 1e-13, "atol": [1e-14 * min(max(rate, self.mass), 1), 1e-16]}
        return integrate.solve_ivp(slopes, (first, end), [q, 0], "LSODA", events=zero, **tolerances)


def _subcritical(rate: float, critical: float) -> float:
    # The critical rate is itself computed, so its last digits decide nothing.
    if within("rate", rate, 0) >= critical * (1 - 1e-8):
        raise ValueError(
            f"rate is {rate:g}, and E exp(rate * tau) is infinite beyond the critical rate, "
            f"{critical:g}; give a rate below that."
        )
    return float(rate)
