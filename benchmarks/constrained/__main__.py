"""Problems with constraints, beside restarted SLSQP and differential evolution.

classic   g01 to g13: the expected cost of a feasible point within 1e-4 of the optimum.
stopping  The same with no target: what is solved, at what cost, and false successes.
others    Both, on problems that nothing was tuned on. It runs only if it is named.

An evaluation is a distinct point at which the objective, a constraint or a slope is computed.
"""

import warnings
from statistics import geometric_mean, median

import jax.numpy as jnp
import numpy as np
from scipy.optimize import NonlinearConstraint

import driftopt
from benchmarks import options, scores
from benchmarks.constrained import classic, others
from benchmarks.constrained.solvers import FEASIBLE, SOLVERS, runs
from benchmarks.tables import figure, markdown, share

# The evaluations that all of a solver's runs on one problem share, without slopes and with them.
ALLOTMENT = {False: 15_000, True: 4000}
# g02 has far more local minima than the rest.
HARD, HARD_SHARE = "g02", 15


def check(problem):
    """The formulas must give the published optimum at the published point."""
    value = problem.objective()(np.array(problem.point, float))
    assert abs(value - problem.optimum) <= 1e-6 * abs(problem.optimum), problem.formulas
    assert problem.violation(problem.point) <= 1e-3, problem.formulas


def race(problems, args):
    problems = chosen(problems, args)
    for problem in problems.values():
        check(problem)
    for slopes in (False, True):
        # Differential evolution has no use for slopes.
        names = [name for name in args.solvers if not (slopes and name == "DE")]
        table = {}
        for title, problem in problems.items():
            allotment = ALLOTMENT[slopes] * (HARD_SHARE if title == HARD else 1)
            table[title] = {
                name: min(
                    (runs(s, problem, args.seeds, allotment, slopes=slopes) for s in SOLVERS[name]),
                    key=lambda done: (not scores.hits(done), scores.evaluations(done)),
                )
                for name in names
            }
        rows = [[title, *map(cell, row.values())] for title, row in table.items()]
        rows.append(["solved", *(share(scores.hits(r[n]) for r in table.values()) for n in names)])
        for label, cost in {
            "evaluations": scores.evaluations,
            "seconds": scores.warm_seconds,
        }.items():
            rows.append(
                [f"{label} over {names[0]}'s", *(ratio(table, n, names[0], cost) for n in names)]
            )
        yield "With exact slopes:" if slopes else "With values alone:"
        yield markdown(["Problem", *names], rows)


def cell(done):
    if not scores.hits(done):
        return f"> {figure(scores.evaluations(done))}"
    cost = f"{figure(scores.evaluations(done))}, {figure(scores.warm_seconds(done))} s"
    return f"{cost}, {share(run.hit for run in done)}"


def ratio(table, name, base, cost):
    """The geometric mean over the problems that both solve."""
    both = [row for row in table.values() if scores.hits(row[name]) and scores.hits(row[base])]
    return figure(
        geometric_mean(cost(row[name]) / cost(row[base]) for row in both) if both else None
    )


def stopping(problems, args):
    rows = []
    for title, problem in chosen(problems, args).items():
        rows.append([title])
        for xp in (np, jnp):
            results = [search(problem, xp, seed, args.max_evals) for seed in range(args.stops)]
            solved = [
                r.fun <= problem.target and problem.violation(r.x) <= FEASIBLE for r in results
            ]
            false = sum(r.success and not hit for r, hit in zip(results, solved, strict=True))
            cost = figure(median(r.nfev for r in results))
            rows[-1] += [share(solved), share(r.success for r in results), false, cost]
    columns = "solved", "success", "false", "nfev"
    header = [f"{path} {column}" for path in ("NumPy", "JAX") for column in columns]
    return [markdown(["Problem", *header], rows)]


def search(problem, xp, seed, max_evals):
    with warnings.catch_warnings(action="ignore"):
        return driftopt.minimize(
            problem.objective(xp),
            bounds=problem.bounds,
            constraints=NonlinearConstraint(*problem.constraints(xp)),
            jit=xp is jnp,
            max_evals=max_evals,
            rng=seed,
            progress=False,
        )


def chosen(problems, args):
    return {name: problems[name] for name in problems if name in (args.problems or problems)}


SECTIONS = {
    "classic": lambda args: race(classic.PROBLEMS, args),
    "stopping": lambda args: stopping(classic.PROBLEMS, args),
    "others": lambda args: [*race(others.PROBLEMS, args), *stopping(others.PROBLEMS, args)],
}

if __name__ == "__main__":
    parser = options.parser(__doc__)
    parser.add_argument("sections", nargs="*", choices=SECTIONS, default=["classic", "stopping"])
    parser.add_argument("--seeds", type=options.count, default=20, help="for runs to a target")
    parser.add_argument("--stops", type=options.count, default=1, help="seeds with no target")
    parser.add_argument("--max-evals", type=options.count, default=50_000, help="with no target")
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS, default=list(SOLVERS))
    parser.add_argument("--problems", nargs="+", metavar="NAME")
    options.print_sections(SECTIONS, parser.parse_args())
