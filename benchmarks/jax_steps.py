"""`driftopt.optax.sgld` and `driftopt.simulate` beside BlackJAX's `sgld`.

speed  CPU microseconds for one step, gradient included, and seconds to compile.
rows   `simulate`'s cost and memory as the data grows, in memory and in a mapped file.
"""

import functools
import itertools
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import psutil
lazy import blackjax  # The processes that measure memory do without it.

import driftopt
from benchmarks import options
from benchmarks.isolation import fresh
from benchmarks.runner import timed
from benchmarks.tables import figure, markdown

STEP_SIZE = 1e-3
BETA = 1e4
FEATURES = 16
BATCH = 64
ROWS_STEPS = 50_000


class Case(NamedTuple):
    loss: Callable[..., Any]
    x0: Any
    steps: int  # About a third of a second's worth.
    data: Any = None
    batch_size: int | None = None


def bowl(params, _batch=None):
    return sum(jnp.sum(leaf**2) for leaf in params) / 2


def cross_entropy(layers, batch):
    x, labels = batch
    for weights, bias in layers[:-1]:
        x = jnp.tanh(x @ weights + bias)
    weights, bias = layers[-1]
    return optax.softmax_cross_entropy_with_integer_labels(x @ weights + bias, labels).mean()


def tensors(count, size, steps):
    return Case(bowl, [np.ones(size, np.float32)] * count, steps)


def network(widths, batch_size, steps, rows=10_000):
    rng = np.random.default_rng(0)
    layers = [
        (rng.standard_normal((m, n), np.float32) / m**0.5, np.zeros(n, np.float32))
        for m, n in itertools.pairwise(widths)
    ]
    x = rng.standard_normal((rows, widths[0]), np.float32)
    labels = rng.integers(widths[-1], size=rows, dtype=np.int32)
    return Case(cross_entropy, layers, steps, (x, labels), batch_size)


CASES = {
    "200x256": lambda: tensors(200, 256, 600),
    "8x2^20": lambda: tensors(8, 2**20, 5),
    "small-mlp": lambda: network((64, 32, 10), 32, 5000),
    "mlp": lambda: network((784, 256, 256, 10), 128, 50),
    "big-batch-mlp": lambda: network((64, 128, 128, 10), 2048, 50),
}


def optax_sampler(optimizer, loss):
    """Return how to make a state from a position, and how to step it with a key and a batch."""

    def step(state, _key, batch):
        params, inner = state
        updates, inner = optimizer.update(jax.grad(loss)(params, batch), inner, params)
        return optax.apply_updates(params, updates), inner

    return lambda params: (params, optimizer.init(params)), step


def blackjax_sampler(loss):
    sgld = blackjax.sgld(jax.grad(lambda params, batch: -loss(params, batch)))
    return sgld.init, lambda params, key, batch: sgld.step(key, params, batch, STEP_SIZE, 1 / BETA)


def compiled_runs(case, init, step):
    """Return a Python loop over a jitted step, a scan, and the seconds to compile the step."""

    def advance(carry, data):
        state, key = carry
        key, noise_key, batch_key = jax.random.split(key, 3)
        batch = None
        if data is not None:
            rows = jax.random.randint(batch_key, (case.batch_size,), 0, len(data[0]))
            batch = jax.tree.map(lambda array: array[rows], data)
        return step(state, noise_key, batch), key

    def scan(carry, data):
        return jax.lax.scan(lambda c, _: (advance(c, data), None), carry, length=case.steps)[0]

    def loop(carry, data):
        for _ in range(case.steps):
            carry = jitted(carry, data)
        return carry

    def start():
        return init(jax.tree.map(jnp.array, case.x0)), jax.random.key(0)

    def seconds_per_step(run):
        carry = jax.block_until_ready(start())
        (state, _), seconds = timed(lambda: jax.block_until_ready(run(carry, data)))
        _check_finite(state)
        return seconds / case.steps

    data, carry = jax.device_put(case.data), start()
    jitted, scanned = (jax.jit(function, donate_argnums=0) for function in (advance, scan))
    _, compiling = timed(lambda: jitted.lower(carry, data).compile())
    return *(functools.partial(seconds_per_step, run) for run in (loop, scanned)), compiling


def simulate_seconds(case, steps):
    settings = {"step_size": STEP_SIZE, "beta": BETA, "steps": steps, "rng": 0}
    batches = {"data": case.data, "batch_size": case.batch_size}
    run, seconds = timed(driftopt.simulate, case.loss, case.x0, **settings, **batches)
    _check_finite(run.x)
    return seconds


def simulate_runs(case, steps):
    """Timings of a call of one step, and of one with `steps` more."""
    return [functools.partial(simulate_seconds, case, count) for count in (1, 1 + steps)]


def fastest(timings, repeats):
    """Warm each up, then take them in turn, so that a drift in speed touches them all."""
    rounds = [[timing() for timing in timings] for _ in range(1 + repeats)]
    return np.min(rounds[1:], axis=0)


@jax.enable_x64(False)  # Otherwise BlackJAX promotes float32.
def speed(args):
    stepping, compiling = [], []
    for name in args.cases:
        case = CASES[name]()
        samplers = (
            optax_sampler(optax.sgd(STEP_SIZE), case.loss),
            blackjax_sampler(case.loss),
            optax_sampler(driftopt.optax.sgld(STEP_SIZE, BETA, key=0), case.loss),
        )
        loops, scans, compiles = zip(*(compiled_runs(case, *s) for s in samplers), strict=True)
        first, more = simulate_seconds(case, 1), 4 * case.steps
        *times, short, long = fastest([*loops, *scans, *simulate_runs(case, more)], args.repeats)
        for way, (sgd, peer, ours) in {
            "optax, from Python": times[:3],
            "optax, in scan": times[3:],
            "simulate": (*times[3:5], (long - short) / more),
        }.items():
            stepping.append([name, way, *map(figure, (1e6 * sgd, 1e6 * peer, 1e6 * ours))])
            stepping[-1].append(figure(peer / ours))
        compiling.append([name, *map(figure, (*compiles, first, short))])
    return (
        "CPU microseconds per step in float32. SGD is optax.sgd, the same step with no noise. All "
        "draw a fresh batch at each step and reuse their buffers. simulate stands beside the "
        "others' scans, less the cost of a call. A ratio is BlackJAX's time over driftopt's.",
        markdown(["Case", "Interface", "SGD", "BlackJAX", "driftopt", "Ratio"], stepping),
        "CPU seconds to trace and compile a step, and for simulate to take one step.",
        markdown(["Case", "SGD", "BlackJAX", "optax", "First simulate", "Later ones"], compiling),
    )


def squared_error(w, batch):
    x, y = batch
    return jnp.mean((x @ w - y) ** 2)


def write_regression(folder, count):
    """Write rows of features and their targets, a piece at a time."""
    rng = np.random.default_rng(0)
    x, y = (
        np.lib.format.open_memmap(folder / f"{name}{count}.npy", "w+", np.float32, shape)
        for name, shape in (("x", (count, FEATURES)), ("y", (count,)))
    )
    for start in range(0, count, 10**5):
        piece = x[start : start + 10**5]
        rng.standard_normal(dtype=np.float32, out=piece)
        y[start : start + 10**5] = piece.sum(axis=1)
    x.flush()
    y.flush()


def regression(folder, count, mmap_mode):
    data = tuple(np.load(folder / f"{name}{count}.npy", mmap_mode) for name in "xy")
    return Case(squared_error, np.zeros(FEATURES, np.float32), ROWS_STEPS, data, BATCH)


def rows(args):
    table = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for count in args.rows:
            write_regression(folder, count)
        for place, mmap_mode in {"Memory": None, "Mapped file": "r"}.items():
            cases = [regression(folder, count, mmap_mode) for count in args.rows]
            timings = [timing for case in cases for timing in simulate_runs(case, case.steps)]
            short, long = fastest(timings, args.repeats).reshape(-1, 2).T
            costs = (long - short) / ROWS_STEPS
            for count, case, cost, call in zip(args.rows, cases, costs, short, strict=True):
                size = sum(array.nbytes for array in case.data) / 1e6
                peak = fresh(_peak_anonymous_megabytes, folder, count, mmap_mode)
                figures = size, 1e6 * cost, cost / costs[0], 1e3 * call, peak
                table.append([place, f"{count:,}", *map(figure, figures)])
    header = ["Data in", "Rows", "Data MB", "us per step", "Growth", "ms per call", "Peak MB"]
    legend = (
        f"Least squares on {FEATURES} features, in {ROWS_STEPS:,} batches of {BATCH}; CPU time. "
        "The file is in the page cache. The peak is a fresh process's anonymous memory, imports "
        "included, sampled every millisecond (on Linux; elsewhere mapped pages count too)."
    )
    return legend, markdown(header, table)


SECTIONS = {"speed": speed, "rows": rows}


def _check_finite(tree):
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
        raise RuntimeError("A run diverged, so its time is void.")


def _peak_anonymous_megabytes(folder, count, mmap_mode):
    samples, done = [], threading.Event()

    def watch():
        while not done.wait(1e-3):
            memory = psutil.Process().memory_info()
            samples.append(memory.rss - getattr(memory, "shared", 0))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        simulate_seconds(regression(folder, count, mmap_mode), ROWS_STEPS)
    finally:
        done.set()
        watcher.join()
    return max(samples) / 1e6


def main():
    parser = options.parser(__doc__)
    options.add_sections(parser, SECTIONS)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument(
        "--rows", nargs="+", type=options.count, default=[10**power for power in range(4, 8)]
    )
    parser.add_argument("--repeats", type=options.count, default=3, help="the fastest one counts")
    options.print_sections(SECTIONS, parser.parse_args())


if __name__ == "__main__":
    main()
