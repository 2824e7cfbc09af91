"""A cheap, rugged function of any dimension, on which to time the solver and not the objective."""

import jax.numpy as jnp
import numpy as np

from benchmarks.isolation import fresh, peak_megabytes
from benchmarks.runner import DRIFTOPT, Task, load_engine, runs
from driftopt.problems import Problem

CENTRE = 1.3  # Away from the middle of the box, where a search may begin.
HALF_WIDTH = 5.0


def value(x, xp=jnp):
    z = x - CENTRE
    return xp.sum(z * z + 10 - 10 * xp.cos(6 * z))


def value_and_grad(x):
    z = x - CENTRE
    return value(x, np), 2 * z + 60 * np.sin(6 * z)


def measure(solver, dimension, budget, compiled):
    """Spend a whole budget in a fresh process. Return the `Run`, and the megabytes it added."""
    return fresh(_measure, solver, dimension, budget, compiled)


def _measure(solver, dimension, budget, compiled):
    problem = Problem(
        name="ripples",
        fun=value if compiled else lambda x: value(x, np),
        lower=np.full(dimension, -HALF_WIDTH),
        upper=np.full(dimension, HALF_WIDTH),
        bounded=False,
        optimum=-1.0,
        source="out of reach, so that no run ends early",
        tolerance=1e-3,
    )
    task = Task(problem, budget, compiled, None if compiled else value_and_grad)
    if solver == DRIFTOPT:
        load_engine()
    imports = peak_megabytes()
    (run,) = runs(solver, task, [0])
    return run, peak_megabytes() - imports
