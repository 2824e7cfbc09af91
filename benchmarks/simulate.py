"""`driftopt.simulate` beside BlackJAX's `sgld`, on sum((w^2 - 1)^2).

speed   Warm nanoseconds per coordinate per step.
memory  Peak memory of a fresh process, and of one that takes 100 times the steps.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
lazy import blackjax  # The processes that measure memory do without it.

import driftopt
from benchmarks import options
from benchmarks.isolation import fresh, peak_megabytes
from benchmarks.runner import timed
from benchmarks.tables import figure, markdown

# Chains, dimension, and enough steps that the fixed cost of a call matters little.
SHAPES = {
    "1x10": (1, 10, 500_000),
    "64x10": (64, 10, 15_000),
    "1024x100": (1024, 100, 300),
    "1x1000000": (1, 1_000_000, 30),
}
MEMORY_SHAPES = ("64x10", "1024x100")
DTYPES = ("float32", "float64")
STEP_SIZE = 1e-3
BETA = 4.0


def wells(w):
    return jnp.sum((w**2 - 1) ** 2)


def driftopt_run(x0, chains, steps):
    settings = {"step_size": STEP_SIZE, "beta": BETA, "steps": steps, "chains": chains}
    return driftopt.simulate(wells, x0, **settings, rng=0).x


def blackjax_runs(x0, chains, steps):
    """Return compiled runs with the chains under `vmap`, and with them stacked as one position."""
    sgld = blackjax.sgld(lambda w, _batch: -jax.grad(wells)(w))

    def chain(key, start):
        def step(w, step_key):
            return sgld.step(step_key, w, None, STEP_SIZE, 1 / BETA), None

        # Splitting once is faster than splitting in the loop.
        return jax.lax.scan(step, start, jax.random.split(key, steps))[0]

    def mapped(key, starts):
        return jax.vmap(chain)(jax.random.split(key, chains), starts)

    def compiled(function):
        with jax.enable_x64(x0.dtype == np.float64):  # Otherwise BlackJAX promotes float32.
            arguments = jax.random.key(0), jnp.tile(x0, (chains, 1))
            executable = jax.jit(function).lower(*arguments).compile()
        return lambda: np.asarray(executable(*arguments))

    return compiled(mapped), compiled(chain)


def speed(args):
    rows = []
    for shape, dtype in itertools.product(args.shapes or SHAPES, args.dtypes or DTYPES):
        chains, dimension, steps = SHAPES[shape]
        x0 = np.ones(dimension, dtype)
        run = functools.partial(driftopt_run, x0, chains, steps)
        run()
        ours, mapped, stacked = (
            min(_seconds(each, dtype) for _ in range(args.repeats)) / (chains * dimension * steps)
            for each in (run, *blackjax_runs(x0, chains, steps))
        )
        figures = 1e9 * ours, 1e9 * mapped, mapped / ours, 1e9 * stacked, stacked / ours
        rows.append([shape, dtype, f"{steps:,}", *map(figure, figures)])
    header = ["Chains x d", "Type", "Steps", "driftopt", "BlackJAX", "Ratio", "Stacked", "Ratio"]
    legend = (
        "Nanoseconds per coordinate per step. BlackJAX runs under jit, scan and vmap; stacked, it "
        "takes all chains as one position, which only a sum over chains allows. driftopt's time "
        "includes retracing. A ratio is BlackJAX's time over driftopt's."
    )
    return legend, markdown(header, rows)


def memory(args):
    rows = []
    for shape, dtype in itertools.product(args.shapes or MEMORY_SHAPES, args.dtypes or DTYPES[:1]):
        chains, dimension, steps = SHAPES[shape]
        steps //= 10
        short, long = (fresh(_peak, chains, dimension, dtype, n) for n in (steps, 100 * steps))
        rows.append([shape, dtype, f"{steps:,}", *map(figure, (short, long, long / short))])
    header = ["Chains x d", "Type", "Steps", "Peak MB", "At 100 times the steps", "Ratio"]
    return "driftopt's peak memory, imports included.", markdown(header, rows)


SECTIONS = {"speed": speed, "memory": memory}


def _seconds(run, dtype):
    x, seconds = timed(run)
    if x.dtype != dtype or not np.isfinite(x).all():
        raise RuntimeError(f"A {dtype} run diverged or changed its type, so its time is void.")
    return seconds


def _peak(chains, dimension, dtype, steps):
    driftopt_run(np.ones(dimension, dtype), chains, steps)
    return peak_megabytes()


def main():
    parser = options.parser(__doc__)
    options.add_sections(parser, SECTIONS)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES)
    parser.add_argument("--repeats", type=options.count, default=2, help="the fastest one counts")
    options.print_sections(SECTIONS, parser.parse_args())


if __name__ == "__main__":
    main()
