"""The five peers, each at its best case.

They get exact gradients where they can use them, one call for a whole population, and no bounds
on a local search where the box is only a starting region. Each function here is one attempt;
`search` repeats it until the meter ends the run. Settings not given are the library's defaults.
"""

import contextlib
import itertools
import warnings

import cma
import numpy as np
from scipy import optimize

from benchmarks.meter import Finished

UNLIMITED = 10**9


def search(peer, meter, task, seed):
    """Run a peer, restarting it whenever it stops early, until the meter is finished."""
    rng = np.random.default_rng([seed, 1])  # Not the stream that drew the problem's instance.
    descent = _descent(meter, task)
    with contextlib.suppress(Finished), warnings.catch_warnings(action="ignore"):
        for restart in itertools.count():
            PEERS[peer](meter, task.problem, descent, rng, restart)


def lbfgsb(meter, problem, descent, rng, restart):
    descent(None, rng.uniform(problem.lower, problem.upper))


def basinhopping(meter, problem, descent, rng, restart):
    optimize.basinhopping(
        meter.value,
        rng.uniform(problem.lower, problem.upper),
        niter=UNLIMITED,
        minimizer_kwargs={"method": descent},
        rng=rng,
    )


def dual_annealing(meter, problem, descent, rng, restart):
    optimize.dual_annealing(
        meter.value,
        optimize.Bounds(problem.lower, problem.upper),
        minimizer_kwargs={"method": descent},
        rng=rng,
    )


def differential_evolution(meter, problem, descent, rng, restart):
    batched = meter.objective.batch is not None
    result = optimize.differential_evolution(
        (lambda columns: meter.values(columns.T)) if batched else meter.value,
        optimize.Bounds(problem.lower, problem.upper),
        vectorized=batched,
        updating="deferred" if batched else "immediate",
        polish=False,  # SciPy's own polish would not use the gradient.
        rng=rng,
    )
    descent(None, result.x)


def cma_es(meter, problem, descent, rng, restart):
    # The search runs in the unit cube, so that one step size suits sides of any length.
    options = {
        "bounds": [0, 1] if problem.bounded else [None, None],
        "popsize": int(4 + 3 * np.log(problem.dimension)) * 2**restart,
        "randn": lambda *shape: rng.standard_normal(shape),
        "seed": np.nan,  # Leaves NumPy's global generator alone.
        "verbose": -9,
    }
    strategy = cma.CMAEvolutionStrategy(rng.uniform(size=problem.dimension), 0.25, options)
    while not strategy.stop():
        population = strategy.ask()
        points = problem.lower + np.array(population) * (problem.upper - problem.lower)
        strategy.tell(population, meter.values(points).tolist())


def _descent(meter, task):
    """Return L-BFGS-B on the metered objective, in the form of a custom method for SciPy."""
    problem = task.problem
    exact = meter.objective.value_and_grad is not None
    bounds = optimize.Bounds(problem.lower, problem.upper) if problem.bounded else None
    # SciPy's stopping rule, tightened where it would give up just short of the target.
    ftol = min(2.2e-9, 1e-3 * problem.tolerance / max(abs(problem.optimum), 1))

    def descend(_fun, x0, **_unused):
        return optimize.minimize(
            meter.value_and_grad if exact else meter.value,
            x0,
            jac=exact,
            method="L-BFGS-B",
            bounds=bounds,
            options={"ftol": ftol / task.strictness, "gtol": 1e-5 / task.strictness},
        )

    return descend


PEERS = {
    "l-bfgs-b": lbfgsb,
    "basinhopping": basinhopping,
    "dual_annealing": dual_annealing,
    "differential_evolution": differential_evolution,
    "cma-es": cma_es,
}
