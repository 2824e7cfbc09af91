"""Passes over the data to reach a target: driftopt's defaults beside tuned SGD, Adam and SGLD.

Each peer has the best settings of a grid, chosen on the very seeds that it is scored on. It takes
reshuffled epochs, and its full loss is checked four times a pass, free of charge. driftopt gets
only the loss, the start, the data, the batch size and the target, and pays for its own checks.
"""

import itertools
import math
import sys
from pathlib import Path

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.figure import Figure

import driftopt
from benchmarks import options
from benchmarks.digits import digits
from benchmarks.tables import figure, markdown, share
from driftopt import problems

# The problem, the batch size and the most passes. The defaults were tuned on other instances.
TASKS = {
    "matrix square root": (lambda: problems.matrix_square_root(24, seed=1), 16, 200),
    "matrix completion": (lambda: problems.matrix_completion(150, seed=1), 32, 200),
    "phase retrieval, 6d": (lambda: problems.phase_retrieval(80, seed=1, ratio=6), 16, 500),
    "phase retrieval, 3d": (lambda: problems.phase_retrieval(80, seed=1, ratio=3), 16, 2000),
    "dictionary learning": (lambda: problems.dictionary_learning(32, seed=1), 32, 100),
    "digits": (digits, 32, 100),
}
FIRST_SEED = 1000
CHECKS = 4
LEVELS = 8
RATES = 10 ** np.arange(-3.5, 2.1, 0.25)
BETAS = 1e6, 1e10
HOPELESS = 3  # A setting is dropped if it misses on this many first seeds.


def with_optax(make):
    def begin(loss, w, rate, _beta):
        optimizer = make(rate)

        def step(state, _key, batch):
            w, inner = state
            updates, inner = optimizer.update(jax.grad(loss)(w, batch), inner)
            return optax.apply_updates(w, updates), inner

        return (w, optimizer.init(w)), step

    return begin


def with_blackjax(loss, w, rate, beta):
    sgld = blackjax.sgld(jax.grad(lambda w, batch: -loss(w, batch)))
    return (w,), lambda state, key, batch: (sgld.step(key, state[0], batch, rate, 1 / beta),)


PEERS = {
    "SGD": (with_optax(optax.sgd), RATES[4:], [math.inf]),
    "Adam": (with_optax(optax.adam), RATES[:13], [math.inf]),
    "BlackJAX SGLD": (with_blackjax, RATES[4:], BETAS),
}


def peer_runner(begin, problem, batch_size, most):
    """Return a function that gives the passes and the full loss at each check."""
    data = jax.tree.map(jnp.asarray, problem.data)
    rows = len(data[0])
    batches = rows // batch_size
    marks = np.linspace(0, batches, CHECKS + 1).astype(int)

    @jax.jit
    def run(w, key, rate, beta):
        state, step = begin(problem.loss, w, rate, beta)

        def epoch(carry):
            state, number, losses = carry
            order_key, noise_key = jax.random.split(jax.random.fold_in(key, number))
            order = jax.random.permutation(order_key, rows)

            def one(i, state):
                chosen = jax.lax.dynamic_slice_in_dim(order, i * batch_size, batch_size)
                batch = jax.tree.map(lambda array: array[chosen], data)
                return step(state, jax.random.fold_in(noise_key, i), batch)

            def stretch(state, span):
                state = jax.lax.fori_loop(*span, one, state)
                return state, problem.loss(state[0], data)

            state, seen = jax.lax.scan(stretch, state, (marks[:-1], marks[1:]))
            return state, number + 1, losses.at[number].set(seen)

        def going(carry):  # A NaN ends it too.
            return (carry[1] < most) & (carry[2].min() > problem.target)

        return jax.lax.while_loop(going, epoch, (state, 0, jnp.full((most, CHECKS), jnp.inf)))[2]

    passes = ((np.arange(most)[:, None] * batches + marks[1:]) * batch_size / rows).ravel()

    def losses(seed, *settings):
        return passes, np.ravel(run(problem.start(seed), jax.random.key(seed), *settings))

    return losses


def tuned_peer(name, problem, batch_size, most, seeds, levels):
    """The best settings, and their passes to each level on each seed."""
    begin, rates, betas = PEERS[name]
    run, best = peer_runner(begin, problem, batch_size, most), None
    for settings in itertools.product(rates, betas):
        runs = []
        for seed in seeds:
            runs.append(run(seed, *settings))
            misses = sum(not (losses <= problem.target).any() for _, losses in runs)
            if best and (misses > best[0][0] or misses == len(runs) == HOPELESS):
                break
        else:
            costs = np.array(
                [[p[losses <= level].min(initial=np.inf) for level in levels] for p, losses in runs]
            )
            lowest = np.median([np.fmin.reduce(losses) for _, losses in runs])
            # The most hits, then the fewest passes, then the lowest loss.
            rank = misses, np.minimum(costs[:, -1], most).mean(), lowest
            best = min(best or (rank, settings, costs), (rank, settings, costs), key=lambda b: b[0])
    return best[1:]


def untuned(problem, batch_size, most, seed, target):
    result = driftopt.minimize(
        problem.loss,
        problem.start(seed),
        data=problem.data,
        batch_size=batch_size,
        target=target,
        max_evals=most * (len(problem.data[0]) // batch_size),
        rng=seed,
    )
    return result.passes if result.success else np.inf


def cell(costs, settings=()):
    median = np.median(costs)
    chosen = "".join(f", {setting:.2g}" for setting in settings if setting < math.inf)
    return f"{figure(median if median < math.inf else None)} ({share(costs < math.inf)}{chosen})"


def main():
    parser = options.parser(__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", type=options.count, default=10)
    parser.add_argument("--figure", type=Path, help="where to draw the loss against the passes")
    args = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + args.seeds)
    drawing = Figure(figsize=(11, 6), layout="constrained")
    rows = []
    for number, name in enumerate(args.tasks, 1):
        make, batch_size, most = TASKS[name]
        problem = make()
        first = float(problem.loss(problem.start(FIRST_SEED), problem.data))
        levels = np.geomspace(first / 2, problem.target, LEVELS)
        ours = [[untuned(problem, batch_size, most, s, level) for level in levels] for s in seeds]
        outcomes = {"driftopt": ((), np.array(ours))}
        outcomes |= {p: tuned_peer(p, problem, batch_size, most, seeds, levels) for p in PEERS}
        rows.append([name, *(cell(costs[:, -1], chosen) for chosen, costs in outcomes.values())])
        print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
        axes = drawing.add_subplot(2, 3, number, title=name, xlabel="passes", ylabel="loss")
        for solver, (_, costs) in outcomes.items():
            style = "o--" if solver == "BlackJAX SGLD" else "o-"  # It often lies on SGD.
            axes.semilogy(np.median(costs, axis=0), levels, style, markersize=3, label=solver)
    print("Median passes (seeds that hit, then the chosen step size and beta).\n")
    print(markdown(["Problem", "driftopt", *PEERS], rows))
    if args.figure:
        drawing.axes[0].legend()
        drawing.savefig(args.figure, dpi=90)


if __name__ == "__main__":
    main()
