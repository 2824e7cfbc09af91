"""Theorems 3 and 10: the rate of a Lyapunov potential, and the hitting times that follow."""

import math
from typing import Any

import numpy as np

from driftopt import checks
from driftopt.theory._poincare import log_upper_bound
from driftopt.theory._ranges import at_least, probability


def lyapunov_rate(*, beta: float, poincare: Any, mass: float) -> float:
    """Theorem 10: a rate at which a potential exists, `mass / (4 * beta * max(poincare, 2))`.

    Args:
        beta: The inverse temperature.
        poincare: An upper bound on the Poincaré constant, or one that was solved on a grid.
        mass: The Gibbs measure of the target, or a lower bound on it.
    """
    return math.exp(log_lyapunov_rate(beta, log_upper_bound(poincare), mass))


def log_lyapunov_rate(beta: float, log_poincare: float, mass: float) -> float:
    log_constant = max(log_poincare, math.log(2))
    log_mass = math.log(probability("mass", mass, certain=True))
    return log_mass - math.log(4 * checks.positive("beta", beta)) - log_constant


def lyapunov_rate_range(*, beta: float, poincare: Any) -> tuple[float, float]:
    """Theorem 3: the range of Theorem 10's rate, if the target's mass is 1/2 or more."""
    highest = lyapunov_rate(beta=beta, poincare=poincare, mass=1)
    return highest / 2, highest


def critical_rate_lower_bound(*, beta: float, poincare: Any, mass: float) -> float:
    """`mass / (beta * poincare)`: below this rate, `E exp(rate * tau)` is finite."""
    scale = probability("mass", mass, certain=True) / checks.positive("beta", beta)
    return scale * math.exp(-log_upper_bound(poincare))


def survival_bound(time: Any, *, phi0: float, rate: float) -> Any:
    """The most probability of being outside the target up to `time`, from a potential of `phi0`."""
    decay = checks.positive("rate", rate) * at_least("time", time)
    return np.exp(np.minimum(np.log(at_least("phi0", phi0, 1)) - decay, 0))


def mean_hitting_time_bound(*, phi0: Any, rate: float) -> Any:
    """The most that the mean hitting time can be, from where the potential is `phi0`."""
    return np.log(at_least("phi0", phi0, 1)) / checks.positive("rate", rate)
