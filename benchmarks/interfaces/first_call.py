"""The first and second calls on a small JAX function, in a fresh process."""

import itertools

import jax
from scipy import optimize

from benchmarks.interfaces import ripples
from benchmarks.isolation import fresh
from benchmarks.runner import load_engine, timed
from benchmarks.tables import figure, markdown

DIMENSIONS = (2, 10)
# A user who has not touched JAX's settings is in float32, and driftopt has more to check there.
SETTINGS = {"float32": False, "float64": True}
LEGEND = (
    "Seconds for a call with only bounds and a seed, without imports. The peer is dual_annealing "
    "with its defaults, on the function under jit. A ratio is its time over driftopt's."
)


def report(args):
    rows = []
    for dimension, setting in itertools.product(args.dimensions or DIMENSIONS, SETTINGS):
        ours, theirs = (
            fresh(_two_calls, solver, dimension, SETTINGS[setting]) for solver in (_driftopt, _peer)
        )
        cells = [figure(x) for a, b in zip(ours, theirs, strict=True) for x in (a, b, b / a)]
        rows.append([dimension, setting, *cells])
    calls = ["First call", "Peer", "Ratio", "Second call", "Peer", "Ratio"]
    return LEGEND, markdown(["d", "JAX is set to", *calls], rows)


def _two_calls(solver, dimension, x64):
    jax.config.update("jax_enable_x64", x64)
    search = solver([(-ripples.HALF_WIDTH, ripples.HALF_WIDTH)] * dimension)
    return [timed(search, seed)[1] for seed in (0, 1)]


def _driftopt(bounds):
    minimize = load_engine()
    return lambda seed: minimize(ripples.value, bounds=bounds, rng=seed, progress=False)


def _peer(bounds):
    jitted = jax.jit(ripples.value)
    return lambda seed: optimize.dual_annealing(lambda x: float(jitted(x)), bounds, rng=seed)
