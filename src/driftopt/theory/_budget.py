"""Theorem 15: a step size, and a number of steps within which the target is reached."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from driftopt.theory._constants import read_constants
from driftopt.theory._lyapunov import log_lyapunov_rate
from driftopt.theory._moments import MomentBounds, moment_bounds
from driftopt.theory._one_step import Theta
from driftopt.theory._poincare import read_poincare
from driftopt.theory._ranges import exp, log, probability, within

_LOG_10 = math.log(10)
_FAILURE = 0.2


@dataclass(frozen=True)
class Budget:
    """With probability 0.8 or more, some iterate among the first `steps` is in the target.

    It is a bound to report, not a setting to run: on a parabola it is 1e15 times too large.
    """

    log10_step_size: float
    log10_steps: float
    log10_steps_closed_form: float  #: The theorem's simpler and looser bound on the steps.
    log10_step_limits: dict[str, float]  #: The step size is the least of these three.
    rate: float  #: Theorem 10's rate, to which A, p and `phi0` must belong.
    moments: MomentBounds
    caveats: tuple[str, ...]  #: Each reason why the budget may be too small.

    @property
    def certified(self) -> bool:
        """Whether it rests only on constants that were solved for, or given as true."""
        return not self.caveats

    @property
    def step_size(self) -> float:
        return exp(self.log10_step_size * _LOG_10)

    @property
    def steps(self) -> float:
        """A float, because it can pass 2**63. Past 1e308 it is infinite: read `log10_steps`."""
        return float(np.ceil(exp(self.log10_steps * _LOG_10)))

    def __str__(self) -> str:
        label = "" if self.certified else f" Uncertified: {', and '.join(self.caveats)}."
        return (
            f"10^{self.log10_steps:.1f} steps of size 10^{self.log10_step_size:.1f} reach the "
            f"target with probability {1 - _FAILURE} or more.{label}"
        )


def budget(
    constants: Any,
    *,
    dimension: int,
    beta: float,
    poincare: Any,
    mass: float,
    phi0: float,
    start_norm: float,
    minimizer_norm: float = 0.0,
) -> Budget:
    """Theorem 15's step size and number of steps, for GLD and SGLD and any s from 0 to 1.

    Args:
        constants: `Constants` with A and p, or what `check_assumptions` returns when given `phi`.
        dimension: The number of coordinates.
        beta: The inverse temperature. The theorem takes `sufficient_beta`.
        poincare: An upper bound on the Poincaré constant, or what `poincare_constant` returns.
        mass: A lower bound on the Gibbs measure of the target: 1/2 at `sufficient_beta`.
        phi0: The potential at the start. Its rate must be `lyapunov_rate` or more.
        start_norm: The distance from the origin to the start.
        minimizer_norm: The distance from the origin to a global minimizer.
    """
    given = read_constants(constants)
    if given.A is None or given.p is None:
        raise ValueError(
            "Theorem 15 needs Assumption 1; give A and p, or give phi to check_assumptions."
        )
    moments = moment_bounds(
        given, dimension=dimension, beta=beta, start_norm=start_norm, minimizer_norm=minimizer_norm
    )
    theta = Theta(A=given.A, p=given.p)
    q = given.s / 2 if given.s < 1 else 0

    # From here on each quantity is a logarithm.
    log_poincare, doubt = read_poincare(poincare)
    rate = log_lyapunov_rate(beta, log_poincare, mass)
    A, B, d, sigma = log(given.A), log(moments.B), log(dimension), log(max(given.sigma, 1))
    C0 = max(log(50) + A + log(theta(within("phi0", phi0, 1))), 0)
    reach = np.logaddexp(max(moments.log_L2, moments.log_L3), 0)
    M = log(2 * theta.C) + float(np.logaddexp(log(8) + 3 * sigma, log(16) + 3 * B + reach))
    noise, drift = 2 * (log(120) + A + B + M), log(120) + A + C0 + M
    limits = {
        "stability": log(moments.max_step_size),
        "noise": 3 * (log(beta) - d) + 2 * rate - noise,
        # The power q pays for moments that grow with time. A rate above 1 earns no refund.
        "drift": rate + q * min(rate, 0) - drift,
    }
    step_size = min(limits.values())

    slowness = -log(8) - rate  # At a mass of 1/2, this is beta * max(poincare, 2).
    factor = 3 * log(8) + C0 + max(-limits["stability"], log(6) + B, noise, drift)
    closed_form = factor + max(slowness, 3 * (d + slowness - log(beta)), (2 + q) * slowness)

    doubts = doubt, "the constants are estimates" if given.estimated else None
    return Budget(
        log10_step_size=step_size / _LOG_10,
        log10_steps=(C0 - step_size - rate) / _LOG_10,
        log10_steps_closed_form=closed_form / _LOG_10,
        log10_step_limits={name: limit / _LOG_10 for name, limit in limits.items()},
        rate=math.exp(rate),
        moments=moments,
        caveats=tuple(filter(None, doubts)),
    )


def repeats(delta: float) -> int:
    """How many runs of Theorem 15's budget bring the chance that all fail down to `delta`."""
    # Rounding must not turn 0.2**3 into four runs.
    return max(1, math.ceil(math.log(probability("delta", delta), _FAILURE) - 1e-12))
