"""Fits with many local minima: the expected cost to reach the best known sum of squares.

The solvers named are run afresh, and the others' runs come from the store. So after one full run,
`--solvers driftopt` is enough for new ratios.
"""

import math
import sys
import time
from statistics import geometric_mean

from benchmarks import options, scores
from benchmarks.fits import runs
from benchmarks.fits.peers import PEERS
from benchmarks.fits.problems import HELD_OUT, PROBLEMS, TOLERANCE
from benchmarks.runner import DRIFTOPT
from benchmarks.store import Store
from benchmarks.tables import ABSENT, COSTS, figure, markdown, share

SOLVERS = (DRIFTOPT, *PEERS)
LEGEND = (
    "Costs are expected ones: the sum over all seeds, divided by the hits. A ratio is the best "
    "peer's cost over driftopt's, so driftopt is ahead above one. A peer shown as > N was cut off "
    "once it could be the best in neither evaluations nor seconds."
)


def measure(store, fit, solvers, seeds, exact):
    for solver in solvers:
        store.discard(solver, [fit.name])
    residuals = runs.Residuals(fit, exact) if {*solvers} & {*PEERS} else None
    for solver in sorted(solvers, key=SOLVERS.index):
        print(f"{time.strftime('%X')} {fit.name}, {solver}", file=sys.stderr)
        if solver == DRIFTOPT:
            done = runs.driftopt_runs(fit, exact, seeds)
        else:
            done = runs.peer_runs(solver, fit, residuals, seeds, _rival(store, fit))
        for run in list(done):  # An interrupted solver leaves no runs.
            store.append(run)


def against_best(table):
    """driftopt beside the best peer by each cost, which need not be the same peer."""
    table = {problem: _uncut(row) for problem, row in table.items() if DRIFTOPT in row}
    for title, cost in COSTS.items():
        if not (ratios := scores.advantages(table, cost)):
            continue
        rows = []
        for problem, ratio in ratios.items():
            ours, peer = table[problem][DRIFTOPT], scores.best_peer(table[problem], cost)
            theirs = table[problem][peer]
            cells = figure(cost(ours)), _hits(ours), peer, figure(cost(theirs)), _hits(theirs)
            rows.append([problem, *cells, figure(ratio)])
        rows.append(["geometric mean", *[""] * 5, figure(geometric_mean(ratios.values()))])
        yield markdown([title, DRIFTOPT, "Hits", "Best peer", "Cost", "Hits", "Ratio"], rows)
        yield f"Losses: {', '.join(name for name in ratios if ratios[name] < 1) or 'none'}."


def all_solvers(table):
    rows = [[name, *(_cell(row.get(solver)) for solver in SOLVERS)] for name, row in table.items()]
    return markdown(["Evaluations", *SOLVERS], rows)


def new_records(table, fits):
    """A warning for each fit whose best known value a run has beaten."""
    for fit in fits:
        gaps = [run.gap for entry in table.get(fit.name, {}).values() for run in entry]
        if min(gaps, default=0) < -TOLERANCE * fit.optimum:
            yield f"A run on {fit.name} ended {-min(gaps):.3g} below the best known value."


def _rival(store, fit):
    """The least expected evaluations, and the least seconds, of the peers so far."""
    row = _uncut(store.table([fit.name], PEERS, math.inf).get(fit.name, {}))
    entries = [entry for entry in row.values() if scores.hits(entry)]
    costs = scores.evaluations, scores.warm_seconds
    return [min(map(cost, entries), default=math.inf) for cost in costs]


def _uncut(row):
    return {solver: entry for solver, entry in row.items() if not any(map(runs.is_cut_off, entry))}


def _hits(entry):
    return share(run.hit for run in entry)


def _cell(entry):
    if not entry:
        return ABSENT
    cut, hits = sum(map(runs.is_cut_off, entry)), scores.hits(entry)
    cost = figure(sum(run.evaluations for run in entry) / max(hits + cut, 1))
    return f"> {cost}" if cut or not hits else cost


def main():
    fits = {fit.name: fit for fit in PROBLEMS + HELD_OUT}
    parser = options.parser(__doc__)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--problems", nargs="+", choices=fits, metavar="NAME", help=", ".join(fits))
    which.add_argument("--held-out", action="store_true", help="the fits that are not for tuning")
    parser.add_argument(
        "--solvers",
        nargs="*",
        choices=SOLVERS,
        default=SOLVERS,
        metavar="SOLVER",
        help=f"whom to run, of {', '.join(SOLVERS)}; with no names, only report the stored runs",
    )
    parser.add_argument("--seeds", type=options.count, default=10, help="how many seeds to run")
    parser.add_argument("--jax", action="store_true", help="compiled, with the exact Jacobian")
    args = parser.parse_args()

    default = HELD_OUT if args.held_out else PROBLEMS
    chosen = [fits[name] for name in args.problems] if args.problems else default
    store = Store("fits-jax" if args.jax else "fits-numpy")
    for fit in chosen:
        measure(store, fit, args.solvers, args.seeds, args.jax)
    table = store.table([fit.name for fit in chosen], SOLVERS, math.inf)
    print(LEGEND, all_solvers(table), *against_best(table), *new_records(table, chosen), sep="\n\n")


if __name__ == "__main__":
    main()
