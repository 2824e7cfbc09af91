"""Markdown tables."""

from benchmarks import scores
from benchmarks.runner import DRIFTOPT, SOLVERS

ABSENT = "-"
COSTS = {
    "Evaluations": scores.evaluations,
    "Warm seconds": scores.warm_seconds,
    "Cold seconds": scores.cold_seconds,
}


def markdown(header, rows):
    """Lay out a table so that it also reads well as plain text."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |" for row in cells)


def figure(number):
    """Three significant digits, with thousands separated."""
    if number is None:
        return ABSENT
    return f"{float(f'{number:.3g}'):,.0f}" if number >= 100 else f"{number:.3g}"


def share(flags):
    """How many are true, out of how many."""
    flags = list(flags)
    return f"{sum(map(bool, flags))}/{len(flags)}"


def all_solvers(table):
    """Each solver on each problem: expected evaluations, expected warm seconds and hits."""
    solvers = _present(table)
    rows = [
        [problem, *(_cell(row.get(solver)) for solver in solvers)] for problem, row in table.items()
    ]
    return markdown(["Problem", *solvers], rows)


def summary(table, costs=COSTS):
    """What each solver solves, and its cost over driftopt's as a geometric mean."""
    rows = []
    for solver in _present(table):
        entries = [row[solver] for row in table.values() if solver in row]
        problems = share(map(scores.hits, entries))
        runs = [run for entry in entries for run in entry]
        seconds = figure(sum(run.seconds for run in runs))
        rows.append([solver, problems, _hits(runs), seconds, *_ratios(table, costs, solver)])
    rows.append(["best peer for each problem", *[ABSENT] * 3, *_ratios(table, costs, None)])
    totals = ["Problems solved", "Runs that hit", "Total seconds"]
    return markdown(["Solver", *totals, *(f"{name} ratio" for name in costs)], rows)


def against_best(table, cost):
    """driftopt beside the peer with the least `cost` on each problem."""
    ratios = scores.advantages(table, cost)
    rows = []
    for problem, row in table.items():
        peer = scores.best_peer(row, cost)
        cells = _cell(row.get(DRIFTOPT)), peer or ABSENT, _cell(row.get(peer))
        rows.append([problem, *cells, figure(ratios.get(problem))])
    rows.append(["geometric mean", "", "", "", figure(scores.mean_advantage(table, cost))])
    rows.append(["worst", "", "", "", figure(min(ratios.values(), default=None))])
    return markdown(["Problem", DRIFTOPT, "Peer", "Peer's cost", "Ratio"], rows)


def _present(table):
    return [solver for solver in SOLVERS if any(solver in row for row in table.values())]


def _ratios(table, costs, peer):
    return [figure(scores.mean_advantage(table, cost, peer)) for cost in costs.values()]


def _hits(runs):
    return share(run.hit for run in runs)


def _cell(runs):
    if not runs:
        return ABSENT
    if not scores.hits(runs):
        return _hits(runs)
    evaluations, seconds = scores.evaluations(runs), scores.warm_seconds(runs)
    return f"{figure(evaluations)}, {figure(seconds)} s, {_hits(runs)}"
