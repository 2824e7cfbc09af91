"""`driftopt.diagnose` against fresh runs and a brute-force grid.

calibration    Its steps for 95%, its settings and its cost.
extrapolation  Its forecasts for betas too cold to run, against the exact mean hitting time.
cold           The seconds that `driftopt diagnose` takes on a well in the plane, as typed.
"""

import itertools
import math
import resource
import subprocess
import sys
import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import driftopt
from benchmarks import options
from benchmarks.runner import timed
from benchmarks.tables import figure, markdown
from driftopt import problems

GRID_CHAINS, FRESH_CHAINS = 256, 2000
# The grid is told how long to wait: this many times what diagnose's advice needs.
PATIENCE = 4


class Case(NamedTuple):
    fun: Any
    x0: Any = None
    target: float | None = None
    bounds: Any = None


def builtin(name, x0=None, target=None):
    problem = problems.get(name)
    if x0 is None:
        return Case(problem.fun, None, target, problem.region["bounds"])
    return Case(problem.fun, np.full(problem.dimension, x0), target)


def trap_in_bowl(dimension, depth):
    """A deep well and a shallow one along the first axis, in an uneven bowl."""
    stiffness = np.linspace(1, 4, dimension - 1)

    def fun(w):
        wells = jnp.logaddexp(4 * (depth - 6 * (w[0] + 1) ** 2), -8 * (w[0] - 1) ** 2) / 4
        return depth - wells + jnp.sum(stiffness * w[1:] ** 2) / 2

    return Case(fun, np.ones(dimension), 0.9 * depth)


def tilted_valley(w):
    return jnp.square(w[0] ** 2 - 1) + 0.3 * w[0] + 5 * (w[1] - w[0] ** 2 / 2) ** 2


def ellipsoid(w):
    return jnp.sum(np.geomspace(1, 100, len(w)) * w**2) / 2


def muller_brown(w):
    x, y = w[0] - np.array([1, 0, -0.5, -1]), w[1] - np.array([0, 0.5, 1.5, 1])
    a, b, c = np.array([[-1, -1, -6.5, 0.7], [0, 0, 11, 0.6], [-10, -10, -6.5, 0.7]])
    return jnp.sum(np.array([-200, -100, -170, 15]) * jnp.exp(a * x**2 + b * x * y + c * y**2))


def rosenbrock(w):
    return jnp.sum(100 * (w[1:] - w[:-1] ** 2) ** 2 + (1 - w[:-1]) ** 2)


def chain_of_spins(w):
    return jnp.sum((w**2 - 1) ** 2 / 4 + 0.2 * w) + jnp.sum(jnp.diff(w) ** 2)


TUNED_ON = {
    "tilted-well:1": builtin("tilted-well:1", 0.96, 0.01),
    "tilted-valley:2": Case(tilted_valley, [1.0, 0.5], -0.25),
    "rastrigin:2": builtin("rastrigin:2"),
    "styblinski-tang:3": builtin("styblinski-tang:3"),
    "tilted-well:4": builtin("tilted-well:4", 0.96, 0.5),
    "absolute-value:5": builtin("absolute-value:5", 3.1, 0.2),
    "ellipsoid:10": Case(ellipsoid, np.ones(10), 0.01),
    "trap-in-bowl:20": trap_in_bowl(20, 3),
    "trap-in-bowl:50": trap_in_bowl(50, 5),
}
HELD_OUT = {
    "griewank:1": Case(lambda w: w**2 / 4000 - jnp.cos(w), 40.0),
    "muller-brown:2": Case(muller_brown, [0.62, 0.03], -140),
    "ackley:3": builtin("ackley:3"),
    "levy:5": builtin("levy:5", target=1),
    "rosenbrock:8": Case(rosenbrock, np.zeros(8), 1),
    "spins:16": Case(chain_of_spins, np.ones(16), -1),
    "phase-retrieval:32": builtin("phase-retrieval:32", target=0.05),
}
CASES = TUNED_ON | HELD_OUT


def run(case, found, setting, chains, max_steps, rng):
    """`hitting_times` from the starts that `diagnose` assumes."""
    where = {"x0": case.x0, "bounds": case.bounds}
    if case.x0 is None:
        where["starts"] = rng.uniform(*np.transpose(case.bounds), (chains, found.dimension))
    step_size, beta = setting
    settings = {"step_size": step_size, "beta": beta, "chains": chains, "max_steps": max_steps}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return driftopt.hitting_times(case.fun, **where, target=found.target, **settings, rng=rng)


def grid(case, found):
    """Eight step sizes by sixteen betas. A smooth minimum is stable at all of the steps."""
    eps, d = found.target - found.minimum.value, found.dimension
    with jax.enable_x64(True):
        curvature = np.linalg.eigvalsh(np.atleast_2d(jax.hessian(case.fun)(found.x))).max()
    stable = 2 / curvature if 0 < curvature < 1e6 else 2 * eps / d  # The latter is for a kink.
    powers = np.arange(-12.0, 4) if d < 10 else np.arange(-4, 4, 0.5)
    return itertools.product(stable * 2 ** -np.arange(0.25, 8), d / eps * 2**powers)


def brute_force(case, found, rng):
    """The steps for 95% at each setting at which no chain diverged, and the steps spent."""
    needed, spent = {}, 0
    for setting in grid(case, found):
        hits = run(case, found, setting, GRID_CHAINS, math.ceil(PATIENCE * found.steps.value), rng)
        spent += hits.steps[~hits.diverged].sum()
        if not hits.diverged.any() and (steps := hits.steps_for(0.95)).kind == "estimated":
            needed[setting] = steps.value
    return needed, spent


def calibrate(name, seed):
    case, rng = CASES[name], np.random.default_rng([seed, 1])
    found, seconds = timed(driftopt.diagnose, **case._asdict(), rng=seed)
    row = [name, "yes" if name in HELD_OUT else "no"]
    if found.steps.kind != "estimated":
        return [*row, str(found.steps), *"-" * 9]

    def fresh(setting):
        hits = run(case, found, setting, FRESH_CHAINS, math.ceil(20 * found.steps.value), rng)
        return hits.steps_for(0.95).value

    advised = found.advice.setting
    actual = fresh(advised)
    row += map(figure, (found.steps.value, found.steps.value / actual))
    (needed, spent), grid_seconds = timed(brute_force, case, found, rng)
    cost = spent / (found.trial_steps + found.search_evaluations), seconds, grid_seconds
    if not needed:
        return [*row, *"-" * 5, *map(figure, cost)]
    best = min(needed, key=needed.get)
    ties = np.array([setting for setting, steps in needed.items() if steps <= 1.2 * needed[best]])
    nearest = np.exp(np.abs(np.log(ties / advised)).max(axis=1).min())
    figures = *np.divide(advised, best), len(ties), nearest, actual / fresh(best), *cost
    return [*row, *map(figure, figures)]


def calibration(args):
    header = ["Landscape", "Held out", "Steps for 95%", "Over fresh runs", "Step size over best"]
    header += ["Beta over best", "Ties", "Factor to nearest tie", "Steps over best"]
    header += ["Grid's evaluations over ours", "Seconds", "Grid's seconds"]
    legend = (
        f"Fresh runs have {FRESH_CHAINS:,} chains. The grid has 128 settings of {GRID_CHAINS} "
        f"chains, cut off at {PATIENCE} times the advised steps, and its best is run afresh. Ties "
        "are its settings within 20% of the best. Seconds are CPU time, compiling included."
    )
    return legend, markdown(header, [calibrate(name, args.seed) for name in args.cases])


def extrapolation(args):
    well, step_size, rows = problems.get("tilted-well:1").fun, 0.02, []
    for beta in 20, 30, 60:
        settings = {"target": 0.1, "beta": beta, "step_size": step_size}
        mean = driftopt.diagnose(well, 0.96, **settings, rng=args.seed).advice.mean_steps
        phi = driftopt.lyapunov_potential(well, x0=0.96, beta=beta, target=0.1)
        exact = phi.mean_hitting_time(0.96) / step_size
        rows.append([beta, str(mean), f"{exact:.3g}", figure(mean.value / exact)])
    legend = f"The tilted well, at a step size of {step_size}."
    return legend, markdown(["Beta", "Mean steps", "The diffusion's", "Ratio"], rows)


def cold(args):
    rows = []
    for words in "tilted-well:2 --x0 1", "curved-valley", "tilted-well:2 --x0 1 --beta 30":
        command = [sys.executable, "-m", "driftopt", "diagnose", *words.split()]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([*command, "--seed", str(args.seed)], check=True, capture_output=True)
        rows.append([words, figure(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)])
    return "CPU seconds of a fresh process, imports included.", markdown(["Problem", "Cold"], rows)


SECTIONS = {"calibration": calibration, "extrapolation": extrapolation, "cold": cold}


def main():
    parser = options.parser(__doc__)
    options.add_sections(parser, SECTIONS)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    parser.add_argument("--seed", type=int, default=0)
    options.print_sections(SECTIONS, parser.parse_args())


if __name__ == "__main__":
    main()
