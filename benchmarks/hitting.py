"""`driftopt.hitting_times` beside the same experiment written with BlackJAX's `sgld`."""

import math
from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np

import driftopt
from benchmarks import options
from benchmarks.runner import timed
from benchmarks.tables import figure, markdown
from driftopt import problems

MAX_STEPS = 10**6


class Experiment(NamedTuple):
    fun: Any
    x0: np.ndarray
    target: float
    step_size: float
    beta: float
    chains: int


def ramp(dimension):
    return np.full(dimension, 3 / math.sqrt(dimension))


WELL, BOWL = problems.get("tilted-well:1").fun, problems.get("quadratic:1").fun
EXPERIMENTS = {
    "well-1": Experiment(WELL, np.array([0.96]), 0.1, 0.01, 4, 2000),
    "well-1-few": Experiment(WELL, np.array([0.96]), 0.1, 0.01, 8, 100),
    "wells-4": Experiment(WELL, np.full(4, 0.96), 0.5, 0.02, 4, 1000),
    "bowl-1": Experiment(BOWL, ramp(1), 0.5, 0.01, 1, 100_000),
    "bowl-10": Experiment(BOWL, ramp(10), 0.5, 0.005, 20, 4000),
    "bowl-100": Experiment(BOWL, ramp(100), 0.5, 0.01, 70, 200),
}


def driftopt_run(experiment):
    hits = driftopt.hitting_times(**experiment._asdict(), max_steps=MAX_STEPS, rng=0)
    return hits.steps


def blackjax_runs(experiment):
    """Compiled runs: all chains under `vmap`, stacked as one position, and one after another."""
    fun, x0, target, step_size, beta, chains = experiment

    def first_hits(key, w, values):
        sgld = blackjax.sgld(lambda w, _batch: -jax.grad(lambda w: values(w).sum())(w))

        def step(state):
            w, out, steps, clock = state
            w = sgld.step(jax.random.fold_in(key, clock), w, None, step_size, 1 / beta)
            return w, out & (values(w) > target), steps + out, clock + 1

        out = values(w) > target
        state = w, out, jnp.zeros(out.shape, jnp.int32), jnp.int32(0)
        return jax.lax.while_loop(lambda s: s[1].any() & (s[3] < MAX_STEPS), step, state)[2]

    def one(key):
        return first_hits(key, jnp.asarray(x0), fun)

    def compiled(function):
        with jax.enable_x64(x0.dtype == np.float64):
            key = jax.random.key(0)
            executable = jax.jit(function).lower(key).compile()
        return lambda: np.asarray(executable(key))

    return (
        compiled(lambda key: jax.vmap(one)(jax.random.split(key, chains))),
        compiled(lambda key: first_hits(key, jnp.tile(x0, (chains, 1)), jax.vmap(fun))),
        compiled(lambda key: jax.lax.map(one, jax.random.split(key, chains))),
    )


def compare(name, dtype, repeats):
    experiment = EXPERIMENTS[name]
    experiment = experiment._replace(x0=experiment.x0.astype(dtype))
    ours, cold = timed(driftopt_run, experiment)
    runs = lambda: driftopt_run(experiment), *blackjax_runs(experiment)
    seconds = np.full(len(runs), math.inf)
    for _ in range(repeats):
        for i, run in enumerate(runs):
            steps, took = timed(run)
            if abs(steps.mean() - ours.mean()) > 5 * ours.std() * math.sqrt(2 / len(ours)):
                raise RuntimeError(f"The runs of {name} disagree, so their times are void.")
            seconds[i] = min(seconds[i], took / steps.sum() * ours.sum())
    ratios = seconds[1] / seconds[0], seconds[1:].min() / seconds[0]
    figures = ours.mean(), cold, *seconds, *ratios
    return [name, dtype, f"{experiment.chains:,}", *map(figure, figures)]


def main():
    parser = options.parser(__doc__)
    parser.add_argument("names", nargs="*", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--dtype", choices=("float32", "float64"), default="float64")
    parser.add_argument("--repeats", type=options.count, default=2, help="the fastest one counts")
    args = parser.parse_args()
    header = ["Experiment", "Type", "Chains", "Mean steps", "First call", "driftopt", "vmap"]
    header += ["Stacked", "In turn", "Ratio to vmap", "Ratio to the best"]
    print(
        "Warm CPU seconds, scaled to equal totals of steps. BlackJAX runs in a compiled while loop "
        "that ends at the hit: under vmap, with all chains stacked as one position, or one chain "
        "after another. driftopt's time includes retracing. A ratio is BlackJAX's over driftopt's.",
        markdown(header, [compare(name, args.dtype, args.repeats) for name in args.names]),
        sep="\n\n",
    )


if __name__ == "__main__":
    main()
