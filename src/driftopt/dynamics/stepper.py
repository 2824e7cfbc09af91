"""The one loop of Langevin steps: it feeds a rule with gradients, noise and settings."""

import functools
import math
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from driftopt.dynamics.gradient_noise import GradientNoise
from driftopt.dynamics.noise import gaussian
from driftopt.dynamics.schedule import Schedule
from driftopt.objective.compiler import compile_function, place, slice_size
from driftopt.objective.data import Block, rows_of
from driftopt.objective.oracle import Oracle
from driftopt.objective.program import Program

# One compiled call reads at most this many steps of a schedule.
_TABLE = 4096
# Each call maps its scratch memory anew, which for a large model costs as much as a few steps. So
# a call takes this many, if they fit in this many seconds.
_SEVERAL, _PATIENCE = 32, 1.0
# Noise is drawn ahead, for at most this many steps and numbers. Fused with a gradient that pads or
# joins arrays, as that of `w[0]` does, it would lose its vector instructions.
_AHEAD_STEPS, _AHEAD_NUMBERS = 256, 2**14
# Fewer coordinates than this do not fill vector registers, so steps fill them instead.
_FEW = 64


class Step(NamedTuple):
    """What one step has to go on. Gradients and noise are flat, one chain after another."""

    clock: jax.Array
    first: jax.Array  # The clock at the start of this call.
    value: jax.Array  # One for each chain. It is computed only if the rule reads it.
    gradient: jax.Array
    noise: jax.Array
    step_size: jax.Array
    beta: jax.Array
    noiseless: jax.Array  # The gradient before any `grad_noise`, with a row for each chain.


#: Takes the flat positions and its own carry, and gives the next. Equal rules share compiled code.
type Rule = Callable[[jax.Array, Any, Step], tuple[jax.Array, Any]]


class Stepper:
    """Advances chains in compiled calls that are short enough for Ctrl-C. Use it in 64-bit mode."""

    def __init__(
        self,
        oracle: Oracle,
        rule: Rule,
        key: np.ndarray,
        schedules: tuple[Schedule, Schedule],
        gradient_noise: GradientNoise | None = None,
    ) -> None:
        self.rows = 0  # Of data, so far.
        self.pace = math.inf  # Seconds for one step.
        self._oracle, self._rule, self._key = oracle, rule, key
        self._gradient_noise = gradient_noise
        with jax.enable_x64(True):
            self._noise_constants = place(
                gradient_noise and gradient_noise.constants, oracle.device
            )
        self.bookmark = [0, 0]  # The number of the block of batches, and how many it has given.
        self._block, self._chains = Block(None, 0), 0
        self._size = oracle.function.layout.size

        @functools.lru_cache(64)
        def tables(page: int) -> list[np.ndarray]:
            steps = np.arange(page * _TABLE, (page + 1) * _TABLE)
            return [_cast(schedule(steps), oracle.dtype) for schedule in schedules]

        self._tables = tables

    def advance(
        self,
        w: jax.Array | np.ndarray,
        carry: Any,
        clock: int,
        most: int,
        chain: int | np.ndarray = 0,
    ) -> tuple[jax.Array, Any, int]:
        """Take from one to `most` steps, and say how many. It uses up `w` and `carry`.

        `w` holds flat positions on the oracle's device, for chains numbered from `chain` on, or
        with the numbers in `chain` if it is an array.
        """
        oracle, chains = self._oracle, w.size // self._size
        if oracle.abandoned.is_set():
            raise CancelledError
        began = time.perf_counter()
        count = min(most, max(slice_size(self.pace), min(_SEVERAL, int(_PATIENCE / self.pace))))
        settings = self._tables(clock // _TABLE)
        if any(table.ndim for table in settings):
            count = min(count, _TABLE - clock % _TABLE)
        if oracle.data:
            while self.bookmark[1] >= self._block.size or chains != self._chains:
                if self._chains:
                    self.bookmark[:] = self.bookmark[0] + 1, 0
                rng = np.random.default_rng([*self._key, self.bookmark[0], oracle.number])
                self._block, self._chains = oracle.data.draw(rng, chains, count), chains
            count = min(count, self._block.size - self.bookmark[1])
        batch = self._block.batch(0, 0)
        traced = oracle.traced(batch)
        program = traced.gradient if traced else None
        if program is None:
            count, inputs = 1, self._evaluate(np.array(w).reshape(chains, -1))
        else:
            inputs = program.constants, self._block.batches
        orders = np.array([*self._key, clock, count, self.bookmark[1]], np.uint32)
        orders = np.append(orders, np.asarray(chain, np.uint32))
        noise = self._gradient_noise
        arguments = w, carry, inputs, self._noise_constants, orders, *settings
        compiling = time.perf_counter()
        loop = compile_function(
            ("steps", self._rule, traced and traced.key, noise and noise.key, self._size),
            functools.partial(_loop, self._rule, program, noise, self._size),
            *arguments,
            device=oracle.device,
            small=False,
            donate=(0, 1),
        )
        began += time.perf_counter() - compiling
        w, carry = jax.block_until_ready(loop(*arguments))
        self.pace = (time.perf_counter() - began) / count
        if oracle.data:
            self.bookmark[1] += count
            self.rows += count * chains * rows_of(batch)
        return w, carry, count

    def _evaluate(self, points: np.ndarray) -> Any:
        oracle = self._oracle
        both = [
            oracle.evaluate(x, self._block.batch(self.bookmark[1], i)) for i, x in enumerate(points)
        ]
        return [_cast(np.array(part), oracle.dtype) for part in zip(*both, strict=True)]


def _cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    with np.errstate(over="ignore"):  # Too large for float32 means infinite, as in compiled code.
        return values.astype(dtype)


def _loop(
    rule: Rule,
    program: Program | None,
    gradient_noise: GradientNoise | None,
    size: int,
    w: jax.Array,
    carry: Any,
    inputs: Any,
    noise_constants: Any,
    orders: jax.Array,
    *settings: jax.Array,
) -> tuple[jax.Array, Any]:
    """`inputs` are the program's constants and batches or, without one, values and gradients."""
    key, (first, count, used), chains = orders[:2], orders[2:5], orders[5:]
    index = (chains[:, None] * size + jnp.arange(w.size // len(chains), dtype=jnp.uint32)).ravel()
    end = first + count

    def evaluate(clock: jax.Array, points: jax.Array) -> Any:
        if program is None:
            return inputs
        constants, block = inputs
        batches = jax.tree.map(lambda leaf: leaf[clock - first + used], block)
        if len(points) > 1:
            return jax.vmap(functools.partial(program.on, constants))(points, batches)
        # XLA has slower kernels for products with a batch axis, even one of length 1.
        lone = program.on(constants, points[0], jax.tree.map(lambda leaf: leaf[0], batches))
        return [part[None] for part in lone]

    def step(clock: jax.Array, state: Any, noise: jax.Array) -> Any:
        w, carry = state
        points = w.reshape(-1, size)
        value, noiseless = evaluate(clock, points)
        gradient = noiseless
        if gradient_noise:
            gradient += gradient_noise(noise_constants, key, clock, index.reshape(-1, size), points)
        step_size, beta = (table[clock % _TABLE] if table.ndim else table for table in settings)
        flat = gradient.astype(w.dtype).ravel(), noise.astype(w.dtype)
        return rule(w, carry, Step(clock, first, value, *flat, step_size, beta, noiseless))

    if program is None:  # A call takes only one step.
        return step(first, (w, carry), gaussian(key, first, index))
    ahead, along = min(_AHEAD_STEPS, max(_AHEAD_NUMBERS // w.size, 1)), int(w.size < _FEW)

    def many_steps(lap: jax.Array, state: Any) -> Any:
        begin = first + lap * ahead
        clocks = begin + jnp.arange(ahead, dtype=jnp.uint32)
        noise = gaussian(key, jnp.expand_dims(clocks, 1 - along), jnp.expand_dims(index, along))

        def one_step(clock: jax.Array, state: Any) -> Any:
            own = jax.lax.dynamic_index_in_dim(noise, clock - begin, along, keepdims=False)
            return step(clock, state, own)

        return jax.lax.fori_loop(begin, begin + jnp.minimum(end - begin, ahead), one_step, state)

    return jax.lax.fori_loop(jnp.uint32(0), (count - 1) // ahead + 1, many_steps, (w, carry))
