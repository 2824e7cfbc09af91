"""driftopt and five peers on rugged problems: the expected cost to reach a target.

compare  Every solver on every problem, 10 seeds. Writes tables and a figure.
extend   driftopt and each problem's best peer by evaluations, to 30 seeds.
retime   driftopt and each problem's fastest peer, afresh and back to back, 10 seeds.

The last two choose the peer from the runs of the first. Runs are stored as they finish, and
are not repeated unless --redo says so.
"""

from pathlib import Path

from benchmarks import options, profiles, scores, tables, tuned, untuned
from benchmarks.runner import DRIFTOPT, SOLVERS, complete
from benchmarks.store import DIRECTORY, Store

SETS = {"tuned": tuned, "untuned": untuned}
SEEDS = 10
EXTENDED_SEEDS = 30
LEGEND = (
    "A cell gives expected evaluations, expected warm seconds, and hits out of runs. A ratio is "
    "the peer's cost over driftopt's, so driftopt is ahead above one."
)


def compare(store, tasks, solvers, seeds):
    seeds = seeds or SEEDS
    for task in tasks:
        for solver in solvers:
            complete(store, solver, task, seeds)
    # A quick run on few seeds is still set against all that is known of the peers.
    table = store.table([task.name for task in tasks], SOLVERS, max(seeds, SEEDS))
    return table, [
        tables.summary(table),
        tables.against_best(table, scores.evaluations),
        tables.all_solvers(table),
    ]


def extend(store, tasks, solvers, seeds):
    rivals = _rivals(store, tasks, scores.evaluations)
    table = _duels(store, rivals, solvers, seeds or EXTENDED_SEEDS)
    return table, [tables.against_best(table, scores.evaluations)]


def retime(store, tasks, solvers, seeds):
    rivals = _rivals(store, tasks, scores.warm_seconds)
    timings = Store("retime")
    for solver in solvers:
        timings.discard(solver, [task.name for task in tasks])
    table = _duels(timings, rivals, solvers, seeds or SEEDS)
    return table, [tables.summary(table), tables.against_best(table, scores.warm_seconds)]


MODES = {"compare": compare, "extend": extend, "retime": retime}


def _rivals(store, tasks, cost):
    """Map each task to its best peer in the comparison."""
    table = store.table([task.name for task in tasks], SOLVERS, SEEDS)
    rivals = {task: scores.best_peer(table.get(task.name, {}), cost) for task in tasks}
    if unknown := [task.name for task, peer in rivals.items() if peer is None]:
        raise SystemExit(f"No peer has run on {', '.join(unknown)}: run the comparison first.")
    return rivals


def _duels(store, rivals, solvers, seeds):
    table = {}
    for task, peer in rivals.items():
        for solver in (DRIFTOPT, peer):
            if solver in solvers:
                complete(store, solver, task, seeds)
        table |= store.table([task.name], (DRIFTOPT, peer), seeds)
    return table


def _select(wanted, skipped):
    """Map each set to its tasks that are wanted, by their own name or the set's."""
    sets = {name: module.tasks() for name, module in SETS.items()}
    known = {*sets, *(task.name for tasks in sets.values() for task in tasks)}
    if unknown := {*wanted, *skipped} - known:
        raise SystemExit(f"Unknown problems: {', '.join(sorted(unknown))}. See --help.")
    return {
        name: [task for task in tasks if {name, task.name} & {*wanted} and task.name not in skipped]
        for name, tasks in sets.items()
    }


def _parse():
    parser = options.parser(__doc__)
    parser.add_argument("mode", nargs="?", choices=MODES, default="compare")
    parser.add_argument(
        "--problems",
        nargs="+",
        default=list(SETS),
        metavar="NAME",
        help="tuned, untuned, or problems of those modules such as lennard-jones:26",
    )
    parser.add_argument("--skip", nargs="+", default=[], metavar="NAME", help="problems to omit")
    parser.add_argument("--seeds", type=options.count, help="how many seeds to run")
    options.add_solver_options(parser)
    parser.add_argument("--output", type=Path, default=DIRECTORY, help="folder for the report")
    return parser.parse_args()


def main():
    args = _parse()
    store = Store("search")
    sections, results = [LEGEND], {}
    for name, tasks in _select(args.problems, args.skip).items():
        for solver in args.redo:
            store.discard(solver, [task.name for task in tasks])
        table, texts = MODES[args.mode](store, tasks, args.solvers, args.seeds)
        if table:
            title = f"{name.capitalize()} problems"
            results[title] = table
            sections += [f"## {title}", *texts]
    if not results:
        raise SystemExit("There are no runs to report.")

    report = "\n\n".join(sections)
    print(report)
    args.output.mkdir(parents=True, exist_ok=True)
    (args.output / f"{args.mode}.md").write_text(report + "\n")
    if args.mode == "compare":
        profiles.draw(results, args.output / "compare.png")


if __name__ == "__main__":
    main()
