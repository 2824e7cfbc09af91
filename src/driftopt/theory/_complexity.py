"""Theorems 6 to 8 and Table 1: orders of growth, without their constants and logarithms."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from driftopt import checks
from driftopt.theory._poincare import read_poincare
from driftopt.theory._ranges import probability, within

type Exponents = tuple[float, float, float]

# For smooth, dissipative F and noisy gradients: the source, its setting, and its exponents by way
# of the mean and by way of Remark 9.
_SMOOTH: list[tuple[str, str, Exponents, Exponents | None]] = [
    ("Zou et al. 2021", "SGLD", (8, 2, 4), (6, 2, 2)),
    ("Xu et al. 2018", "SGLD; really 1 / spectral gap of the chain", (7, 5, 5), None),
    ("Xu et al. 2018", "variance reduced; really 1 / spectral gap of the chain", (5, 4, 4), None),
    ("Kinoshita and Suzuki 2022", "variance reduced; really log-Sobolev", (3, 3, 3), (3, 2, 2)),
    ("Huang et al. 2024", "proximal; really log-Sobolev", (5.5, 3, 5), (3.5, 3, 3)),
]


@dataclass(frozen=True)
class Complexity:
    """One analysis's gradient evaluations: `dimension**i * poincare**j / eps**k`."""

    source: str
    setting: str  #: The method, and any other constant for which the Poincaré constant stands in.
    route: str  #: "hitting time", or from a sampling result by the "mean" of F or by "Remark 9".
    exponents: Exponents  #: (i, j, k). Of a maximum of two terms, those of the larger.
    log10_evaluations: float


def log10_complexity(
    *, dimension: int, poincare: Any, eps: float, s: float, delta: float | None = None
) -> float:
    """The order of the gradient evaluations: Theorems 6 and 7 for s < 1, and Theorem 8 for s = 1.

    It assumes a beta of order `dimension / eps`, at which `poincare` must be taken. With `delta`,
    the chance of failure, it includes the factor `log(1 / delta)`, but never one below 1.
    """
    runs = 1 if delta is None else max(1, -math.log(probability("delta", delta)))
    own = _hitting_time_row(_log10_sizes(dimension, poincare, eps), within("s", s, 0, 1), False)
    return own.log10_evaluations + math.log10(runs)


def complexity_table(
    *, dimension: int, poincare: Any, eps: float, s: float, stochastic: bool = False
) -> list[Complexity]:
    """Table 1 with Remark 9: each analysis that applies, evaluated, with the cheapest first.

    Args:
        dimension: The number of coordinates.
        poincare: The Poincaré constant, as a number or as `poincare_constant` returns it.
        eps: The target is the set where F is within `eps` of its minimum.
        s: The exponent of Assumption 2: 0 for a Lipschitz F, and 1 for a smooth one.
        stochastic: Leave out the analyses that need exact gradients.
    """
    sizes, s = _log10_sizes(dimension, poincare, eps), within("s", s, 0, 1)
    rows = [_hitting_time_row(sizes, s, stochastic)]
    rows += [
        Complexity(source, setting, route, exponents, float(sizes @ exponents))
        for source, setting, *routes in _sampling_results(s, stochastic)
        for route, exponents in zip(("mean", "Remark 9"), routes, strict=True)
        if exponents is not None
    ]
    return sorted(rows, key=lambda row: row.log10_evaluations)


def _log10_sizes(dimension: int, poincare: Any, eps: float) -> np.ndarray:
    d, eps = checks.count("dimension", dimension), checks.positive("eps", eps)
    return np.array([math.log(d), read_poincare(poincare)[0], -math.log(eps)]) / math.log(10)


def _hitting_time_row(sizes: np.ndarray, s: float, stochastic: bool) -> Complexity:
    sizes = np.maximum(sizes, [0, 0, -np.inf])  # A Poincaré constant below 1 counts as 1.
    power = 2 + s / 2 if s < 1 else 2
    terms: list[Exponents] = [(3, 3, 0), (power, power, power)]
    larger = max(terms, key=sizes.dot)
    source = f"Theorem {8 if s == 1 else 7 if stochastic else 6}"
    method = "SGLD" if stochastic else "GLD"
    return Complexity(source, method, "hitting time", larger, float(sizes @ larger))


def _sampling_results(
    s: float, stochastic: bool
) -> Iterator[tuple[str, str, Exponents, Exponents | None]]:
    if s > 0 and not stochastic:
        j = 1 + 1 / s
        yield "Chewi et al. 2022", "GLD", (2 + 3 / s, j, 4 / s), (1 + 2 / s, j, 2 / s)
    if s <= 1 / 2 and not stochastic:
        k = 6 / (1 + s)
        by_mean = (8 - 3 * s + k, 3, (16 - 2 * s) / (1 + s))
        yield "Balasubramanian et al. 2022", "GLD", by_mean, (3 - 2 * s + k, 3, k)
    if s == 1:
        yield from _SMOOTH
