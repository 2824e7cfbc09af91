"""Time and memory against the dimension."""

import itertools

from benchmarks.interfaces import ripples
from benchmarks.runner import DRIFTOPT
from benchmarks.tables import figure, markdown

DIMENSIONS = (1, 2, 1000, 100_000)
PATHS = {"compiled": True, "jac=": False}
PEER = "l-bfgs-b"
LEGEND = (
    "Warm microseconds per evaluation, the function included, and the peak megabytes that the runs "
    "add to a fresh process after its imports. A ratio is the peer's figure over driftopt's."
)


def report(args):
    rows = []
    for path, dimension in itertools.product(PATHS, args.dimensions or DIMENSIONS):
        for budget in args.budgets or [_budget(dimension)]:
            (ours, our_memory), (theirs, their_memory) = (
                ripples.measure(solver, dimension, budget, PATHS[path])
                for solver in (DRIFTOPT, PEER)
            )
            our_time, their_time = (1e6 * run.seconds / run.evaluations for run in (ours, theirs))
            times = our_time, their_time, their_time / our_time
            memories = our_memory, their_memory, their_memory / our_memory if our_memory else None
            rows.append(
                [path, f"{dimension:,}", f"{ours.evaluations:,}", *map(figure, times + memories)]
            )
    columns = [
        name for unit in ("µs", "MB") for name in (f"{DRIFTOPT} {unit}", f"{PEER} {unit}", "Ratio")
    ]
    return LEGEND, markdown(["Path", "d", "Evaluations", *columns], rows)


def _budget(dimension):
    """Enough evaluations to hide the fixed cost of a call, within a few seconds."""
    return min(max(10**7 // dimension, 500), 20_000)
