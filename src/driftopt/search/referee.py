"""Judges points of a noisy objective, where the lowest value seen is mostly luck."""

import contextlib
import math

import numpy as np

from driftopt.objective.ledger import Halt, is_infeasible
from driftopt.objective.objective import Objective
from driftopt.search.minima import Bottom
from driftopt.search.run import Chain

#: How many fresh calls make one mean.
SAMPLES = 32
# How many standard errors a mean may be off by.
_ERRORS = 3


def weigh(objective: Objective, z: np.ndarray) -> Chain[Bottom]:
    """The mean at `z`. It becomes the best point if two means in a row are the lowest."""
    ledger, points = objective.ledger, np.tile(z, (SAMPLES, 1))
    values = yield points
    if _mean(values) < ledger.value:
        # Among many means some are low by luck too, so the higher of two is the one that counts.
        values = max(values, (yield points), key=_mean)
    mean = _mean(values)
    if mean < ledger.value:
        ledger.improve(objective.space.chart.to_x(z), mean, ledger.nfev)
        ledger.chronicle()
    is_value = math.isfinite(mean) and not is_infeasible(mean)
    deviation = float(values[values < math.inf].std()) if is_value else 0.0
    return Bottom(z, mean, _ERRORS * deviation / math.sqrt(SAMPLES))


def settle(objective: Objective) -> int:
    """Give the answer a mean that had no part in choosing it. Returns how many calls that took."""
    ledger, plain = objective.ledger, objective.plain
    _, x = ledger.leader
    if x is None:
        return 0
    values: list[float] = []
    with contextlib.suppress(Halt):
        if ledger.x is None:  # A lucky draw must not stand, even if time is up.
            with ledger.overtime():
                values += plain.values(x[None])
        while len(values) < SAMPLES:
            values += plain.values(x[None])
    # A mean that was weighed in full is better than one that the budget cut short.
    if len(values) == SAMPLES or (values and ledger.x is None):
        ledger.restate(x, _mean(np.array(values)))
    return len(values)


def _mean(values: np.ndarray) -> float:
    """Of the calls that gave a value, unless most failed. Simulators do fail now and then."""
    defined = values[values < math.inf]
    return float(defined.mean()) if 2 * len(defined) >= len(values) else math.inf
