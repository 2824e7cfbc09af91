"""Finds out whether the objective is noisy, by calling it again at one point."""

import contextlib
import math
from fractions import Fraction

import numpy as np

from driftopt.objective.ledger import Halt
from driftopt.objective.objective import Objective

# Repeated calls that differ by less than this share differ by rounding, as threaded sums do.
_REPEATABLE = 1e-11
_SAMPLES = 8
# A value that is a fraction with a denominator up to this may be a share of simulated events.
_MOST_EVENTS = 10**6


class NoiseFound(Exception):
    """The objective is noisy after all, so what the search has concluded does not stand."""


def may_be_a_count(value: float) -> bool:
    """A count of random events may well come out the same twice."""
    return math.isfinite(value) and float(Fraction(value).limit_denominator(_MOST_EVENTS)) == value


def measure_noise(objective: Objective, x: np.ndarray, value: float, *, thorough: bool) -> None:
    """Call once more, or if `thorough` several times. If any value differs, trust none."""
    plain, ledger = objective.plain, objective.ledger
    target, ledger.target = ledger.target, -math.inf
    try:
        draws = [value]
        while _alike(objective, draws[-1], value):
            if len(draws) >= (_SAMPLES if thorough else 2):
                return
            draws += plain.values(x[None])
        ledger.distrust()
        with contextlib.suppress(Halt):
            while len(draws) < _SAMPLES:
                draws += plain.values(x[None])
        finite = [draw for draw in draws if math.isfinite(draw)]
        objective.noise = float(np.std(finite))
        ledger.nominee = (float(np.mean(finite)), x)  # The answer, if the budget ends here.
    finally:
        ledger.target = target


def call_again(objective: Objective, x: np.ndarray, seen: float) -> float:
    """A Python function's value where it gave `seen`. Raises `NoiseFound`.

    The first look for noise may have fallen on a plateau or a penalty, where there is none.
    """
    ledger = objective.ledger
    (value,) = objective.plain.values(x[None])
    # A search that has hardly begun has not had the draws to pick a lucky one from.
    if not _alike(objective, value, seen) or (ledger.nfev > _SAMPLES and may_be_a_count(value)):
        measure_noise(objective, x, value if math.isfinite(value) else seen, thorough=True)
    if ledger.noisy:
        raise NoiseFound
    return value


def _alike(objective: Objective, a: float, b: float) -> bool:
    # Where terms cancel, their rounding is far more than the value suggests. Early values tell
    # their size, though the very first may be a penalty.
    history = objective.ledger.history
    size = max(abs(b), abs(history[len(history) // 4][2]) if history else 0.0)
    return a == b or abs(a - b) <= max(_REPEATABLE * abs(b), 8 * objective.epsilon * size)
