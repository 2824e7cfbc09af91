"""How often a search with no target reports success away from the global minimum."""

import sys
from statistics import mean, median
from unittest import mock

import jax.numpy as jnp
import numpy as np

import driftopt
from benchmarks import tuned, untuned
from benchmarks.tables import figure, markdown, share
from driftopt import problems
from driftopt.search.evidence import Outcomes

MORE_RUNS = 5
LEGEND = (
    "No target, and the default budget. A false success is one reported short of the optimum. The "
    "bound is the mean of evidence.chance over the successes. Beside it is how often one more run "
    f"did end lower, from {MORE_RUNS} fresh runs after each false one. Evaluations are a median."
)


def boxed(name, fun, dimension, half_width, tolerance=1e-4):
    """A problem whose optimum is 0."""
    corner = np.full(dimension, float(half_width))
    return problems.Problem(
        name=name, fun=fun, lower=-corner, upper=corner, source="exact", tolerance=tolerance
    )


def two_funnels(dimension):
    """Lunacek's double Rastrigin, whose wider funnel is the higher."""

    def fun(x):
        wide = dimension + 0.6 * jnp.sum((x + 2.5) ** 2)
        ripples = 10 * jnp.sum(1 - jnp.cos(2 * jnp.pi * (x - 2.5)))
        return jnp.minimum(jnp.sum((x - 2.5) ** 2), wide) + ripples

    return boxed(f"two-funnels:{dimension}", fun, dimension, 5)


def many_bowls(dimension, count=30):
    """The lowest of bowls with random centres, shapes and depths."""
    rng = np.random.default_rng(dimension)
    centres, stiffness = rng.uniform(-4, 4, (count, dimension)), rng.lognormal(0, 1, (count, 1))
    depths = np.linspace(0, 5, count)

    def fun(x):
        return jnp.min(depths + jnp.sum(stiffness * (x - centres) ** 2, axis=1))

    return boxed(f"many-bowls:{dimension}", fun, dimension, 5)


def needle(dimension, volume):
    """A bowl that leads away from a deeper well, which fills this share of the box."""
    radius = volume ** (1 / dimension)

    def fun(x):
        inside = ((x - 0.9 * (1 - radius)) / radius) ** 2
        return jnp.where(inside.max() < 1, inside.mean(), 1 + jnp.mean((x + 0.7) ** 2))

    return boxed(f"needle:{dimension}, {volume:g}", fun, dimension, 1)


def bukin(x):
    return 100 * jnp.sqrt(jnp.abs(x[1] - 0.01 * (x[0] - 10) ** 2)) + 0.01 * jnp.abs(x[0])


def _named(*names):
    return [problems.get(name) for name in names]


# The problems of each group, and the seeds for each problem.
GROUPS = {
    "easy": (
        lambda: _named("quadratic:10", "absolute-value:5", "curved-valley", "tilted-well:4"),
        30,
    ),
    "multi-funnel": (
        lambda: [*map(two_funnels, (2, 5)), *map(many_bowls, (2, 5, 20)), *_named("schwefel:5")],
        30,
    ),
    "needle": (
        lambda: [
            *(needle(d, volume) for d in (2, 10) for volume in (1e-2, 1e-3, 1e-5)),
            boxed("bukin", bukin, 2, 3),
        ],
        20,
    ),
    "tuned": (lambda: [task.problem for task in tuned.tasks()], 5),
    "untuned": (lambda: [task.problem for task in untuned.tasks()], 3),
}


def report(args):
    rows = []
    for group in args.groups:
        (make, seeds), everything = GROUPS[group], []
        for problem in make():
            if not args.problems or problem.name in args.problems:
                outcomes = [_search(problem, seed) for seed in range(args.seeds or seeds)]
                rows.append(_row(problem.name, outcomes))
                print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
                everything += outcomes
        rows += [_row(f"all {group}", everything)] if everything else []
    header = ["Problem", "Found", "Success", "False", "Bound", "One more lower", "Evaluations"]
    return LEGEND, markdown(header, rows)


def _search(problem, seed):
    result = driftopt.minimize(problem.fun, **problem.region, rng=seed, progress=False)
    found, lower = result.fun <= problem.target, 0.0
    if result.success and not found:
        values = [_one_run(problem, [seed, more]) for more in range(1, MORE_RUNS + 1)]
        lower = mean(value < result.fun - problem.tolerance for value in values)
    return found, result.success, result.evidence.chance, lower, result.nfev


class _Ended(Exception):
    pass


def _one_run(problem, seed):
    """Where the first run of a new search ends. It begins with a sweep, as late runs do."""

    def end(_outcomes, outcome):
        raise _Ended(outcome.value)

    sweeping = mock.patch("driftopt.search.hopping.constants.SWEEP_AFTER", 0)
    try:
        with mock.patch.object(Outcomes, "add", end), sweeping:
            return driftopt.minimize(problem.fun, **problem.region, rng=seed, progress=False).fun
    except _Ended as ended:
        return ended.args[0]


def _row(name, outcomes):
    found, success, chance, lower, evaluations = map(np.array, zip(*outcomes, strict=True))
    rates = [f"{each[success].mean():.1%}" if success.any() else "-" for each in (chance, lower)]
    false = np.sum(success & ~found)
    return [name, share(found), share(success), false, *rates, figure(median(evaluations.tolist()))]
