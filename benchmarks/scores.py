"""Expected cost to reach the target, and ratios of it.

A `row` maps each solver to its runs on one problem, and a `table` maps each problem to its row.
"""

from statistics import geometric_mean

from benchmarks.runner import DRIFTOPT


def hits(runs):
    return sum(run.hit for run in runs)


def evaluations(runs):
    """All evaluations over the number of hits. A solver that never hits is granted one hit."""
    return sum(run.evaluations for run in runs) / max(hits(runs), 1)


def warm_seconds(runs):
    return sum(run.seconds for run in runs) / max(hits(runs), 1)


def cold_seconds(runs):
    return warm_seconds(runs) + runs[0].startup


def best_peer(row, cost):
    """The cheapest of the peers that hit. If none does, the cheapest, and of equals the nearest."""

    def rank(peer):
        runs = row[peer]
        return not hits(runs), cost(runs), min(run.gap for run in runs)

    return min((solver for solver in row if solver != DRIFTOPT), key=rank, default=None)


def advantages(table, cost, peer=None):
    """Map each problem to a peer's cost over driftopt's; by default the best peer's.

    A problem that neither side solves says nothing about their costs, and is left out.
    """
    ratios = {}
    for problem, row in table.items():
        ours, theirs = row.get(DRIFTOPT), row.get(peer or best_peer(row, cost))
        if ours and theirs and hits(ours + theirs):
            ratios[problem] = cost(theirs) / cost(ours)
    return ratios


def mean_advantage(table, cost, peer=None):
    """The geometric mean of `advantages`, or None if there are none."""
    ratios = advantages(table, cost, peer)
    return geometric_mean(ratios.values()) if ratios else None
