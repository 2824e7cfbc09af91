"""`hitting_times`: check the arguments, then run chains to the target."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from driftopt import checks
from driftopt.analysis.hitting.race import Course, Race
from driftopt.analysis.hitting.times import HittingTimes
from driftopt.analysis.hitting.watch import NEVER
from driftopt.api.simulate import read_chains, read_gradients, warn_if_diverged
from driftopt.dynamics.noise import new_key
from driftopt.dynamics.schedule import Schedule, read_schedule
from driftopt.dynamics.shards import over_devices
from driftopt.objective.oracle import Oracle

# Steps of a schedule that are read at once.
_PAGE = 2**16
# Nearer to the origin than this, noise that rounds away is too faint to matter.
_FAR = 100


def hitting_times(
    fun: Callable[..., Any],
    x0: Any = None,
    *,
    target: float,
    step_size: Any,
    beta: Any,
    max_steps: int,
    chains: int | None = None,
    continuous: bool = False,
    starts: Any = None,
    bounds: Any = None,
    args: Any = (),
    jac: Callable[..., Any] | bool | None = None,
    jit: bool | None = None,
    data: Any = None,
    batch_size: int | None = None,
    grad_noise: Any = None,
    rng: Any = None,
) -> HittingTimes:
    """Run the dynamics of `simulate`, until each chain first has a value of `target` or less.

    >>> import jax.numpy as jnp
    >>> bowl = lambda w: jnp.sum(w**2) / 2
    >>> hits = hitting_times(
    ...     bowl, 2.0, target=0.1, step_size=0.1, beta=174, chains=10_000, max_steps=100, rng=0
    ... )
    >>> print(hits.steps.mean().round(1), hits.censored.any())
    14.8 False

    Args:
        fun: The objective. Arguments that are not listed here are as in `simulate`.
        target: A value of the objective. With `data` it is judged on the full loss, at each step.
        max_steps: A chain that has not hit after this many steps is censored.
        chains: How many independent chains to run: by default 1,000, or one for each of `starts`.
        continuous: Correct the times, though not `steps`, for the visits to the target that fall
            between two steps. That leaves an error of order `step_size`, in place of its root.
        bounds: As in `minimize`. A step out of them is reflected, as `GLD` does it.
    """
    target = checks.finite("target", target)
    max_steps = checks.count("max_steps", max_steps)
    sizes = read_schedule("step_size", step_size, max_steps)
    schedules = sizes, read_schedule("beta", beta, max_steps)
    key = new_key(checks.generator(rng))
    chains = 1000 if chains is None and starts is None else chains
    domain, positions = read_chains(x0, starts, chains, max_steps + 1, bounds=bounds)
    _check_rounding(positions, schedules)
    oracle, noise = read_gradients(fun, domain, args, jac, jit, data, batch_size, grad_noise)

    def run(oracle: Oracle, own: slice) -> Race:
        course = Course(oracle, domain, target, noise)
        race = Race(
            course,
            positions[own],
            key,
            schedules,
            continuous=bool(continuous),
            first_number=own.start,
        )
        race.run(max_steps)
        return race

    races = over_devices(oracle, len(positions), run)
    first, diverged = np.hstack([r.first for r in races]), np.hstack([r.diverged for r in races])
    warn_if_diverged(diverged)
    missed, steps = first == NEVER, np.minimum(first, max_steps).astype(int)
    if continuous:
        _check_correction(steps, missed)
    times = _diffusion_time(sizes, np.append(steps[-1], max_steps))
    return HittingTimes(
        steps=steps[0],
        censored=missed[0],
        diverged=diverged,
        times=np.where(missed[-1], math.inf, times[:-1]),
        horizon=float(times[-1]),
        steady=not any(schedule(np.arange(1)).ndim for schedule in schedules),
    )


def _check_rounding(positions: np.ndarray, schedules: tuple[Schedule, Schedule]) -> None:
    """Far from the origin, a short step is lost in the rounding of the position."""
    step_size, beta = (schedule(np.arange(_PAGE)) for schedule in schedules)
    farthest, noise = np.abs(positions).max(), np.sqrt(2 * step_size / beta).max()
    if farthest > _FAR and 0 < noise < 100 * np.spacing(farthest):
        raise ValueError(
            f"Near {farthest:.3g}, {positions.dtype} numbers are too far apart for steps of about "
            f"{noise:.3g}. Give x0 as float64, or move the problem to the origin."
        )


def _diffusion_time(sizes: Schedule, steps: np.ndarray) -> np.ndarray:
    """The sum of the step sizes before each of `steps`."""
    if (size := sizes(np.arange(1))).ndim == 0:
        return steps * size
    times, elapsed = np.zeros(len(steps)), 0.0
    for begin in range(0, steps.max(), _PAGE):
        sums = elapsed + np.cumsum(sizes(np.arange(begin, begin + _PAGE)))
        here = (begin < steps) & (steps <= begin + _PAGE)
        times[here], elapsed = sums[steps[here] - begin - 1], sums[-1]
    return times


def _check_correction(steps: np.ndarray, missed: np.ndarray) -> None:
    """It is the first term of a series, so it must be small."""
    hits, corrected = (~missed).sum(axis=1)
    if steps[0].sum() > 2 * steps[1].sum() or corrected > 2 * hits + 5:
        raise ValueError(
            "continuous=True would more than halve the hitting times, so the steps are too coarse "
            "for this target to be corrected. Lower step_size, or check that the objective can "
            "reach the target."
        )
