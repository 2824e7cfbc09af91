"""Lemma 20: the iterates stay near the origin."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from driftopt import checks
from driftopt.theory._constants import read_constants
from driftopt.theory._ranges import at_least, exp, log, within


@dataclass(frozen=True)
class MomentBounds:
    """Bounds on `E|w|**(2 s)` and `E|w|**(3 s)` along a run, as `moment_bounds` gives them."""

    s: float
    B: float  #: The scale of the gradients, exact or noisy.
    max_step_size: float  #: The bounds hold for this step size and smaller ones.
    log_L2: float  #: L2 and L3 are the bounds up to time 1. At a small gamma they overflow.
    log_L3: float

    @property
    def L2(self) -> float:
        return exp(self.log_L2)

    @property
    def L3(self) -> float:
        return exp(self.log_L3)

    def at(self, time: Any) -> tuple[Any, Any]:
        """The two bounds, for every iterate up to `time`, which is `steps * step_size`."""
        growth = np.maximum(at_least("time", time), 1) ** (self.s / 4 if self.s < 1 else 0)
        return self.L2 * growth**2, self.L3 * growth**3


def moment_bounds(
    constants: Any, *, dimension: int, beta: float, start_norm: float, minimizer_norm: float = 0.0
) -> MomentBounds:
    """Lemma 20, for GLD and SGLD. At s = 0 no moment is needed, and L2 and L3 are 0.

    Args:
        constants: `Constants`, or what `check_assumptions` returns.
        dimension: The number of coordinates.
        beta: The inverse temperature.
        start_norm: The distance from the origin to the start.
        minimizer_norm: The distance from the origin to a global minimizer.
    """
    given = read_constants(constants)
    d, beta = checks.count("dimension", dimension), checks.positive("beta", beta)
    log_start = log(within("start_norm", start_norm, 0))
    L, s, m, b, gamma = max(given.L, 1), given.s, given.m, given.b, given.gamma
    B = max(L * max(1, within("minimizer_norm", minimizer_norm, 0)), given.sigma, given.G0)
    if s == 0 or m is None or b is None or gamma is None:
        return MomentBounds(s, B, 1.0, -math.inf, -math.inf)

    # The lemma's other limits, 1, m / (4 L^2) and m / (4 B), are larger, since B >= L >= 1.
    max_step_size = min(m / (4 * B) / B, 1 / (6 * B))
    drift = m + b + (4 * d + 2) / beta
    if s < 1:
        log_reach = math.log(8) + (1 + 2 / gamma) * math.log(4 * drift / min(m, 1))
        log_fourth = np.logaddexp(4 * log_start, log_reach)
        log_second = s / 2 * log_fourth
    else:
        root = max(drift * math.sqrt(2 * (4 + 1 / m)), (3 * m * B + drift) / math.sqrt(m))
        log_reach = math.log(4 / m) + 2 * math.log(root) + math.log(max(1, 2 / m))
        log_fourth = np.logaddexp(4 * log_start, log_reach)
        log_second = np.logaddexp(2 * log_start, math.log(2 / m * (b + 2 * B * B + d / beta)))
    return MomentBounds(s, B, max_step_size, float(log_second), float(3 * s / 4 * log_fourth))
