"""How often a search with no target finds the optimum, and how often its success is false."""

from statistics import median

import driftopt
from benchmarks import tuned, untuned
from benchmarks.tables import figure, markdown, share

LEGEND = (
    "No target, and the default budget. A false success is one reported short of the optimum. "
    "Evaluations are the median."
)


def report(args):
    rows = []
    for name, module in (("tuned", tuned), ("untuned", untuned)):
        everything = []
        for task in module.tasks():
            if not args.problems or task.name in args.problems:
                outcomes = [_search(task.problem, seed) for seed in range(args.seeds)]
                rows.append(_row(task.name, outcomes))
                everything += outcomes
        rows += [_row(f"all {name}", everything)] if everything else []
    return LEGEND, markdown(["Problem", "Found", "Success", "False", "Evaluations"], rows)


def _search(problem, seed):
    result = driftopt.minimize(problem.fun, **problem.region, rng=seed, progress=False)
    return result.fun <= problem.target, result.success, result.nfev


def _row(name, outcomes):
    found, success, evaluations = zip(*outcomes, strict=True)
    false = sum(claimed and not right for right, claimed, _ in outcomes)
    return [name, share(found), share(success), false, figure(median(evaluations))]
