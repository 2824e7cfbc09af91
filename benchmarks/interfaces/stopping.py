"""Evaluations until the search of an easy function ends by itself, with no target."""

import itertools
from statistics import median

import jax.numpy as jnp
import numpy as np
from scipy import optimize

import driftopt
from benchmarks.meter import Meter
from benchmarks.objectives import Compiled, Plain
from benchmarks.tables import figure, markdown, share

DIMENSIONS = (10,)
CONDITIONS = (10, 10_000)
PATHS = {"JAX": jnp, "NumPy": np}
REGIONS = {"start": None, "box": (-5, 5)}
LEGEND = (
    "A rotated quadratic, with gradients (JAX) and without (NumPy). The gap is the worst seed's. "
    "The peer is one run of basinhopping with its default 100 hops and L-BFGS-B. The ratio is its "
    "evaluations over driftopt's median."
)


def report(args):
    rows = []
    for dimension, condition, path, region in itertools.product(
        args.dimensions or DIMENSIONS, CONDITIONS, PATHS, REGIONS
    ):
        fun = _quadratic(dimension, condition, PATHS[path])
        x0 = np.ones(dimension)
        bounds = REGIONS[region] and [REGIONS[region]] * dimension
        where = {"bounds": bounds} if bounds else {"x0": x0}
        results = [
            driftopt.minimize(fun, **where, rng=seed, progress=False) for seed in range(args.seeds)
        ]
        counts = [result.nfev for result in results]
        gap = np.max([result.fun for result in results])
        peer = _basinhopping(Compiled(fun) if path == "JAX" else Plain(fun), x0, bounds)
        figures = median(counts), max(counts), gap, peer, peer / median(counts)
        successes = share(result.success for result in results)
        rows.append([dimension, f"{condition:,}", path, region, successes, *map(figure, figures)])
    case = ["d", "Condition", "Path", "Given"]
    outcome = ["Success", "Median evaluations", "Most", "Gap", "basinhopping", "Ratio"]
    return LEGEND, markdown(case + outcome, rows)


def _quadratic(dimension, condition, xp):
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.standard_normal((dimension, dimension)))[0]
    centre = rng.uniform(-2, 2, dimension)
    curvatures = np.geomspace(1, condition, dimension)
    return lambda x: xp.sum(curvatures * (rotation @ (x - centre)) ** 2)


def _basinhopping(objective, x0, bounds):
    meter = Meter(objective, target=-np.inf, budget=np.inf)
    exact = objective.value_and_grad is not None
    optimize.basinhopping(
        meter.value_and_grad if exact else meter.value,
        x0,
        minimizer_kwargs={"method": "L-BFGS-B", "jac": exact, "bounds": bounds},
        rng=0,
    )
    return meter.evaluations
