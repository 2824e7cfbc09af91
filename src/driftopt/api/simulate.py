"""`simulate`: check the arguments, then run the raw dynamics."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import psutil

from driftopt import checks
from driftopt.dynamics.gradient_noise import GradientNoise
from driftopt.dynamics.noise import COUNTER_LIMIT, new_key
from driftopt.dynamics.schedule import read_schedule
from driftopt.dynamics.simulation import run_dynamics
from driftopt.objective.data import read_data
from driftopt.objective.domain import Domain, read_domain
from driftopt.objective.function import read_function
from driftopt.objective.oracle import Oracle
from driftopt.objective.passes import refuse_missing_numbers

# Besides the path, a run holds this many copies of the positions.
_WORKING_COPIES = 4


@dataclass(frozen=True)
class Simulation:
    """Where the chains went. Arrays are NumPy, in the structure and dtype of `x0`."""

    x: Any  #: The last positions, of shape `(chains, *x0.shape)`.
    path: Any  #: With `record_every`, the positions at `path_steps`, along one more leading axis.
    path_steps: np.ndarray | None  #: 0, `record_every`, twice that, and so on.
    diverged: np.ndarray  #: For each chain, whether it ended on NaN or infinity.


def simulate(
    fun: Callable[..., Any],
    x0: Any = None,
    *,
    step_size: Any,
    beta: Any,
    steps: int,
    chains: int | None = None,
    starts: Any = None,
    args: Any = (),
    jac: Callable[..., Any] | bool | None = None,
    jit: bool | None = None,
    data: Any = None,
    batch_size: int | None = None,
    grad_noise: Any = None,
    rng: Any = None,
    record_every: int | None = None,
) -> Simulation:
    """Run `w <- w - step_size * grad + sqrt(2 * step_size / beta) * noise`, and nothing else.

    >>> import jax.numpy as jnp
    >>> bowl = lambda w: jnp.sum(w**2) / 2
    >>> run = simulate(bowl, 0.0, step_size=0.1, beta=10, steps=200, chains=100_000, rng=0)
    >>> print(run.x.shape, run.x.var().round(2))
    (100000,) 0.11

    Args:
        fun: The objective, with `args`, `jac` and `jit` as in `minimize`.
        x0: Where every chain starts. The dynamics runs in its dtype.
        step_size: A number, a function of the step's index, or an array with one for each step.
        beta: The inverse temperature, in the same forms. Infinity gives gradient descent.
        steps: How many steps each chain takes.
        chains: How many independent chains to run: by default one, or one for each of `starts`.
        starts: In place of `x0`, starting points along a leading axis. Chains take them in turn.
        data: With it, `fun(x, batch, *args)` is a mean loss, and each step of each chain takes a
            fresh batch. `data` and `batch_size` are as in `minimize`.
        grad_noise: Noise to add to each gradient: a standard deviation, or `(key, x) -> noise`.
        rng: A seed or a `numpy.random.Generator`.
        record_every: Keep the positions at every so many steps.
    """
    steps = checks.count("steps", steps, least=0)
    record_every = None if record_every is None else checks.count("record_every", record_every)
    schedules = read_schedule("step_size", step_size, steps), read_schedule("beta", beta, steps)
    key = new_key(checks.generator(rng))
    domain, positions = read_chains(x0, starts, chains, steps, record_every=record_every)
    layout = domain.layout
    oracle, noise = read_gradients(fun, domain, args, jac, jit, data, batch_size, grad_noise)
    with jax.enable_x64(True):
        x, path = run_dynamics(oracle, positions, key, schedules, noise, steps, record_every)
        diverged = ~np.isfinite(x).all(axis=1)
        if oracle.data and diverged.any():
            oracle.data.measure()
            refuse_missing_numbers(oracle)
        warn_if_diverged(diverged)
        # Narrowing copies, and the path may fill the memory.
        narrow = any(slot.dtype != layout.dtype for slot in layout.slots)
        return Simulation(
            layout.unflatten(x, narrow=narrow),
            None if path is None else layout.unflatten(path, narrow=narrow),
            None if record_every is None else np.arange(0, steps + 1, record_every),
            diverged,
        )


def read_chains(
    x0: Any,
    starts: Any,
    chains: Any,
    steps: int,
    *,
    bounds: Any = None,
    record_every: int | None = None,
) -> tuple[Domain, np.ndarray]:
    """The domain, and a row for each chain with where it starts."""
    if (x0 is None) == (starts is None):
        raise ValueError("Give either x0, where all chains start, or starts, with one for each.")
    domain = read_domain(x0, bounds, starts)
    layout, given = domain.layout, len(domain.starts)
    chains = given if chains is None else checks.count("chains", chains)
    _check_size(chains, given, layout.size, layout.dtype, steps, record_every)
    return domain, domain.starts.astype(layout.dtype)[np.arange(chains) % given]


def read_gradients(
    fun: Any,
    domain: Domain,
    args: Any,
    jac: Any,
    jit: bool | None,
    data: Any = None,
    batch_size: Any = None,
    grad_noise: Any = None,
) -> tuple[Oracle, GradientNoise | None]:
    """The source of gradients, and the noise to add to them. It calls `fun` once."""
    function = read_function(fun, domain.layout, args, jac)
    oracle = Oracle(function, domain, read_data(data, batch_size), domain.starts[0], jit)
    return oracle, None if grad_noise is None else GradientNoise(grad_noise, oracle.function)


def warn_if_diverged(diverged: np.ndarray) -> None:
    if diverged.any():
        warnings.warn(
            f"{diverged.sum():,} of {len(diverged):,} chains ended on NaN or infinity. "
            "The likely cause is too large a step_size.",
            RuntimeWarning,
            stacklevel=3,
        )


def _check_size(
    chains: int, starts: int, size: int, dtype: np.dtype, steps: int, record_every: int | None
) -> None:
    if chains < starts:
        raise ValueError(f"chains is {chains}, but there are {starts} starts; leave chains out.")
    if max(steps, chains * size) >= COUNTER_LIMIT:
        raise ValueError(
            f"steps is {steps:,}, and chains times coordinates is {chains * size:,}. The noise "
            f"repeats unless both are below {COUNTER_LIMIT:,}; split the run, with other seeds."
        )
    records = 0 if record_every is None else steps // record_every + 1
    needed = (records + _WORKING_COPIES) * chains * size * dtype.itemsize
    if needed > (free := psutil.virtual_memory().available):
        fix = "Raise record_every, or run fewer chains" if records else "Run fewer chains"
        raise MemoryError(
            f"This needs {needed / 1e9:,.1f} GB, and {free / 1e9:.1f} GB are free. {fix}."
        )
