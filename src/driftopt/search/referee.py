"""Judges points of a noisy objective, where the lowest value seen is mostly luck."""

import math

import numpy as np

from driftopt.objective.objective import Objective
from driftopt.search.minima import Bottom

#: How many fresh calls make one mean.
SAMPLES = 32


def judge(objective: Objective, z: np.ndarray, samples: int = SAMPLES) -> Bottom:
    """The mean at `z`. It becomes the best point if that mean is the lowest."""
    ledger = objective.ledger
    points = np.tile(z, (samples, 1))
    values = objective.values(points)
    if values.mean() < ledger.value and ledger.remaining >= samples:
        # That mean was picked for being low, so an unpicked one is what gets reported.
        picked, values = values.mean(), objective.values(points)
        if values.mean() < ledger.value and (
            picked <= ledger.target or values.mean() > ledger.target
        ):
            ledger.improve(objective.space.chart.to_x(z), float(values.mean()), ledger.nfev)
            ledger.chronicle()
    mean = float(values.mean())
    return Bottom(z, mean, 3 * float(values.std()) / math.sqrt(samples) if mean < math.inf else 0.0)
