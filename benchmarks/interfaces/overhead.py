"""Time per evaluation above a cheap NumPy function that comes with its gradient."""

import itertools
import time
import timeit

import numpy as np

from benchmarks.interfaces import ripples
from benchmarks.runner import DRIFTOPT
from benchmarks.tables import figure, markdown

DIMENSIONS = (10, 100)
BUDGETS = (10_000, 100_000)
PEER = "basinhopping"
REPEATS = 3  # The fastest counts.
LEGEND = (
    "Microseconds per evaluation, less the function's own. Cold includes compiling. A ratio is "
    "the peer's overhead over driftopt's."
)


def report(args):
    rows = []
    for dimension, budget in itertools.product(
        args.dimensions or DIMENSIONS, args.budgets or BUDGETS
    ):
        own = _function_seconds(dimension)
        trials = [_trial(dimension, budget) for _ in range(REPEATS)]
        warm, cold, peer = np.min(trials, axis=0) - own
        figures = *(1e6 * each for each in (own, warm, cold, peer)), peer / warm, peer / cold
        rows.append([dimension, f"{budget:,}", *map(figure, figures)])
    times = ["Function", "driftopt warm", "driftopt cold", PEER]
    return LEGEND, markdown(["d", "Evaluations", *times, "Warm ratio", "Cold ratio"], rows)


def _trial(dimension, budget):
    """Seconds per evaluation: driftopt's warm and cold, and the peer's."""
    ours, theirs = (
        ripples.measure(solver, dimension, budget, compiled=False)[0] for solver in (DRIFTOPT, PEER)
    )
    warm = ours.seconds / ours.evaluations
    return warm, warm + ours.startup / ours.evaluations, theirs.seconds / theirs.evaluations


def _function_seconds(dimension, calls=1000):
    x = np.linspace(-ripples.HALF_WIDTH, ripples.HALF_WIDTH, dimension)
    timer = timeit.Timer(lambda: ripples.value_and_grad(x), timer=time.process_time)
    return min(timer.repeat(5, calls)) / calls
