"""Many steps of Langevin dynamics for many chains."""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from driftopt.dynamics.langevin import langevin_step
from driftopt.dynamics.noise import gaussian
from driftopt.dynamics.schedule import Schedule
from driftopt.objective.compiler import compile_function, default_device, place, slice_size
from driftopt.objective.program import Program
from driftopt.objective.tracing import Traced

# One compiled call reads at most this many steps of a schedule, and records at most this many
# steps and numbers.
_BLOCK = 4096
_BLOCK_NUMBERS = 2**20
# Fewer coordinates than this do not fill vector registers, so their noise is drawn ahead,
_FEW = 64
# for this many steps at once.
_AHEAD = 256


def run_dynamics(
    gradient: Traced | Callable[[np.ndarray], np.ndarray],
    starts: np.ndarray,
    key: np.ndarray,
    schedules: tuple[Schedule, Schedule],
    steps: int,
    record_every: int | None,
) -> tuple[np.ndarray, np.ndarray | None]:
    """The last position of the chain in each row of `starts`, and the path if it is recorded.

    `gradient` is a traced objective, or a Python function from rows of points to their gradients.
    """
    traced = gradient if isinstance(gradient, Traced) else None
    every = record_every or steps + 1
    path = np.empty((steps // every + 1, *starts.shape), starts.dtype) if record_every else None
    rows = 0
    if path is not None:
        path[0] = starts
        rows = int(np.clip(_BLOCK_NUMBERS // starts.size, 1, _BLOCK)) if traced else 1
    if not steps:
        return starts, path

    def tables(first: int) -> list[np.ndarray]:
        block = np.minimum(np.arange(first, first + _BLOCK), steps - 1)
        return [_cast(schedule(block), starts.dtype) for schedule in schedules]

    def orders(first: int, count: int) -> np.ndarray:
        return np.array([*key, first, count, min(every, steps)], np.uint32)

    device, settings = default_device(), tables(0)
    program = traced.gradient if traced else None
    w = place(starts.ravel(), device)
    inputs = place(program.constants, device) if program else starts
    loop = compile_function(
        ("simulate", traced and traced.key, starts.shape, rows),
        lambda *arguments: _loop(program, starts.shape, rows, *arguments),
        *(w, inputs, orders(0, 0), *settings),
        device=device,
        small=False,
        donate=(0,),
    )
    longest = _BLOCK if any(table.ndim for table in settings) else steps
    done, count, tabled = 0, 1, 0
    while done < steps:
        if done == tabled + longest:
            settings, tabled = tables(done), done
        count = min(count, steps - done, tabled + longest - done)
        if rows:
            count = min(count, rows * every - done % every)
        if not isinstance(gradient, Traced):
            count, inputs = 1, _cast(gradient(np.array(w).reshape(starts.shape)), starts.dtype)
        began = time.perf_counter()
        w, recorded = loop(w, inputs, orders(done, count), *settings)
        if path is not None:
            first, last = done // every, (done + count) // every
            path[first + 1 : last + 1] = np.asarray(recorded)[: last - first]
        w.block_until_ready()
        done, count = done + count, slice_size((time.perf_counter() - began) / count)
    return np.array(w).reshape(starts.shape), path


def _cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    with np.errstate(over="ignore"):  # Too large for float32 means infinite, as in compiled code.
        return values.astype(dtype)


def _loop(
    program: Program | None,
    shape: tuple[int, ...],
    rows: int,
    w: jax.Array,
    inputs: Any,
    orders: jax.Array,
    *settings: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """Take some steps. `inputs` are the program's constants or, without one, the gradients."""
    key, (first, count, every) = orders[:2], orders[2:]
    index, end = jnp.arange(w.size, dtype=jnp.uint32), first + count

    def step(clock: jax.Array, state: Any, noise: jax.Array) -> Any:
        w, recorded = state
        gradient = inputs
        if program is not None:
            gradient = jax.vmap(lambda x: program(inputs, x)[1])(w.reshape(shape))
        step_size, beta = (table[clock % _BLOCK] if table.ndim else table for table in settings)
        w = langevin_step(
            w, gradient.astype(w.dtype).ravel(), noise.astype(w.dtype), step_size, beta
        )
        if rows:  # The last step to write a row is the one that the row is for.
            recorded = recorded.at[clock // every - first // every].set(w.reshape(shape))
        return w, recorded

    def one_step(clock: jax.Array, state: Any) -> Any:
        return step(clock, state, gaussian(key, clock, index))

    def many_steps(batch: jax.Array, state: Any) -> Any:
        begin = first + batch * _AHEAD
        noise = gaussian(key, begin + jnp.arange(_AHEAD, dtype=jnp.uint32), index[:, None])
        stop = begin + jnp.minimum(end - begin, _AHEAD)
        return jax.lax.fori_loop(
            begin, stop, lambda clock, state: step(clock, state, noise[:, clock - begin]), state
        )

    state = w, jnp.zeros((rows, *shape), w.dtype)
    if program is None or w.size >= _FEW:  # Without a program, a call takes only one step.
        return jax.lax.fori_loop(first, end, one_step, state)
    return jax.lax.fori_loop(jnp.uint32(0), (count - 1) // _AHEAD + 1, many_steps, state)
