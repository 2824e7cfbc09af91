"""Lemma 14: how cold the Gibbs measure must be to put half of its mass on the target."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from driftopt import checks
from driftopt.theory._growth import log_radial_integral
from driftopt.theory._ranges import within


def sufficient_beta(
    *, eps: float, dimension: int, L: float, second_moment: float | Callable[[float], float]
) -> float:
    """Lemma 14: a beta at and above which the target has a mass of 1/2 or more.

    Args:
        eps: The target is the set where F is within `eps` of its minimum.
        dimension: The number of coordinates.
        L: The constant of Assumption 2.
        second_moment: An upper bound on `E|w|**2` under the Gibbs measure. It must hold at the
            beta that is returned, so it may be given as a function of beta.
    """
    eps, d = checks.positive("eps", eps), checks.count("dimension", dimension)
    L = checks.positive("L", L)
    if callable(second_moment):
        return _last_crossing(eps, d, L, second_moment)
    log_ratio = math.log(eps / (2 * d)) - _log_scale(d, L, second_moment)
    if log_ratio >= -1:  # The bound on the mean of F peaks below eps / 2.
        return 1 / L
    return max(1 / L, -2 * d / eps * float(special.lambertw(-math.exp(log_ratio), -1).real))


def mean_value_bound(*, beta: float, dimension: int, L: float, second_moment: float) -> float:
    """Lemma 14's upper bound on the mean of F under the Gibbs measure. It needs `beta * L >= 1`."""
    beta, d = checks.positive("beta", beta), checks.count("dimension", dimension)
    if beta < 1 / checks.positive("L", L):
        raise ValueError(
            f"beta * L is {beta * L:g}, and Lemma 14 needs 1 or more; use sharp_mean_value_bound."
        )
    return d / beta * (_log_scale(d, L, second_moment) + math.log(beta))


def sharp_mean_value_bound(
    *, beta: float, dimension: int, L: float, s: float, second_moment: float
) -> float:
    """A tighter bound on the mean of F, at any beta. It is exact for a round quadratic."""
    beta, d = checks.positive("beta", beta), checks.count("dimension", dimension)
    L, s = checks.positive("L", L), within("s", s, 0, 1)
    variance = checks.positive("second_moment", second_moment) / d
    entropy = d / 2 * math.log(2 * math.pi * math.e * variance)
    return (entropy - log_radial_integral(beta * L / (1 + s), s=s, dimension=d)) / beta


def mass_lower_bound(*, eps: float, mean_value: float) -> float:
    """The least mass of the target, by Markov's inequality, given a bound on the mean of F."""
    return max(0.0, 1 - within("mean_value", mean_value, 0) / checks.positive("eps", eps))


def second_moment_bound(*, beta: float, dimension: int, m: float, b: float) -> float:
    """An upper bound on `E|w|**2` under the Gibbs measure, if Assumption 3 holds at gamma = 2."""
    beta, d = checks.positive("beta", beta), checks.count("dimension", dimension)
    return (within("b", b, 0) + d / beta) / checks.positive("m", m)


def _log_scale(d: int, L: float, second_moment: float) -> float:
    """The logarithm of K = 4 pi e L d S. The lemma is false for an S below 1 / (2 pi e d)."""
    spread = 2 * math.pi * math.e * d * checks.positive("second_moment", second_moment)
    return math.log(2 * L) + math.log(max(spread, 1))


def _last_crossing(eps: float, d: int, L: float, second_moment: Callable[[float], float]) -> float:
    def excess(beta: float) -> float:
        mean = mean_value_bound(beta=beta, dimension=d, L=L, second_moment=second_moment(beta))
        return 2 * mean - eps

    # The logarithm of a float is far below this factor, so the scan starts on the safe side.
    coldest = 1e4 * max(1 / L, d / eps)
    scan = np.geomspace(coldest, 1 / L, 8 * math.ceil(math.log2(coldest * L)))
    for colder, hotter in itertools.pairwise(scan):
        if excess(hotter) > 0:
            return optimize.brentq(excess, hotter, colder, xtol=1e-15 * hotter)
    return 1 / L
