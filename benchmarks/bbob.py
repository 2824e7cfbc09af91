"""The 24 BBOB functions as plain Python without gradients, to 1e-3 in 10,000 d evaluations.

Runs are stored as they finish, and are not repeated unless --redo says so.
"""

import ioh
import numpy as np

from benchmarks import options, scores, tables
from benchmarks.runner import DRIFTOPT, Task, complete
from benchmarks.store import Store
from driftopt.problems import Problem

SOLVERS = (DRIFTOPT, "dual_annealing", "differential_evolution", "cma-es")
FUNCTIONS = range(1, 25)
BUDGET_PER_DIMENSION = 10_000
TOLERANCE = 1e-3
COSTS = {"Evaluations": scores.evaluations, "Seconds": scores.warm_seconds}
LEGEND = (
    "Each instance is run once. A cell gives expected evaluations, expected seconds, and hits out "
    "of runs; driftopt's seconds include compiling. A problem is solved if any instance is. A "
    "ratio is the peer's cost over driftopt's, so driftopt is ahead above one."
)


def task(number, dimension, instance, solver):
    function = ioh.get_problem(number, instance, dimension, ioh.ProblemClass.BBOB)
    # BBOB adds a constant of up to 1,000 to each function. SciPy's stopping rules are relative to
    # the value, and would end the search early, so the peers are spared it.
    offset = 0.0 if solver == DRIFTOPT else function.optimum.y
    problem = Problem(
        name=f"f{number}:{dimension}:{instance}",
        fun=lambda x: function(x) - offset,
        lower=np.array(function.bounds.lb),
        upper=np.array(function.bounds.ub),
        optimum=function.optimum.y - offset,
        source="the ioh package",
        tolerance=TOLERANCE,
    )
    return Task(problem, BUDGET_PER_DIMENSION * dimension, compiled=False, warm_up=False)


def compare(store, number, dimension, args):
    """Return each solver's runs on all instances of one function."""
    row = {}
    for solver in SOLVERS:
        tasks = [task(number, dimension, i + 1, solver) for i in range(args.instances)]
        names = [each.name for each in tasks]
        if solver in args.redo:
            store.discard(solver, names)
        if solver in args.solvers:
            for each in tasks:
                complete(store, solver, each, seeds=1)
        if runs := [run for run in store.load(solver) if run.problem in names]:
            row[solver] = runs
    return row


def _label(number):
    return f"f{number} {ioh.problem.BBOB.problems[number]}"


def _parse():
    parser = options.parser(__doc__)
    numbers = {"nargs": "+", "type": options.count, "metavar": "N"}
    parser.add_argument(
        "--functions", choices=FUNCTIONS, default=FUNCTIONS, help="of 1 to 24", **numbers
    )
    parser.add_argument("--dimensions", default=[5, 10], help="by default 5 and 10", **numbers)
    parser.add_argument("--instances", type=options.count, default=3, help="how many to run")
    options.add_solver_options(parser, SOLVERS)
    args = parser.parse_args()
    if min(args.dimensions) < 2:
        parser.error("BBOB functions have at least 2 dimensions")
    return args


def main():
    args = _parse()
    store = Store("bbob")
    sections, everything = [LEGEND], {}
    for dimension in args.dimensions:
        rows = {_label(n): compare(store, n, dimension, args) for n in args.functions}
        if table := {label: row for label, row in rows.items() if row}:
            everything |= {(label, dimension): row for label, row in table.items()}
            sections += [f"## d = {dimension}", tables.all_solvers(table)]
            sections.append(tables.summary(table, COSTS))
    if not everything:
        raise SystemExit("There are no runs to report.")
    if len(args.dimensions) > 1:
        sections += ["## All dimensions", tables.summary(everything, COSTS)]
    print(*sections, sep="\n\n")


if __name__ == "__main__":
    main()
