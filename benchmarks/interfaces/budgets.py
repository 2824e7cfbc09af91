"""The best value within a small budget, as when the function is expensive."""

import math
from collections import Counter
from dataclasses import replace
from statistics import median

from benchmarks import tuned
from benchmarks.runner import DRIFTOPT, runs
from benchmarks.tables import figure, markdown

BUDGETS = (200, 500, 2000)
PEER = "l-bfgs-b"
TIE = 0.01
VERDICTS = ("better", "equal", "worse")
LEGEND = (
    "The median gap between the best value and the optimum, where one that meets the target counts "
    f"as the problem's tolerance. Gaps within {TIE:.0%} are equal. The ratio is the peer's gap "
    "over driftopt's."
)


def report(args):
    tasks = {task.name: task for task in tuned.tasks()}
    if unknown := {*(args.problems or ())} - {*tasks}:
        raise SystemExit(f"No {', '.join(sorted(unknown))} among {', '.join(tasks)}.")
    rows, counts = [], {budget: Counter() for budget in args.budgets or BUDGETS}
    for name in args.problems or tasks:
        for budget, count in counts.items():
            task = replace(tasks[name], budget=budget, warm_up=False)
            ours, theirs = (_gap(solver, task, args.seeds) for solver in (DRIFTOPT, PEER))
            verdict = _verdict(ours, theirs)
            count[verdict] += 1
            rows.append([name, f"{budget:,}", *map(figure, (ours, theirs, theirs / ours)), verdict])
    totals = [[f"{budget:,}", *(count[v] for v in VERDICTS)] for budget, count in counts.items()]
    return (
        LEGEND,
        markdown(["Problem", "Budget", DRIFTOPT, PEER, "Ratio", "driftopt is"], rows),
        markdown(["Budget", *map(str.capitalize, VERDICTS)], totals),
    )


def _gap(solver, task, seeds):
    return median(max(run.gap, task.problem.tolerance) for run in runs(solver, task, range(seeds)))


def _verdict(ours, theirs):
    if math.isclose(ours, theirs, rel_tol=TIE):
        return "equal"
    return "better" if ours < theirs else "worse"
