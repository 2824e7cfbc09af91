"""Gaussian noise as a pure function of (key, step, index).

Being elementwise, it fuses with the update that uses it and runs on vector instructions. It also
makes a run independent of how its steps are cut into slices.
"""

import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

# Steps and indices are 32-bit counters.
COUNTER_LIMIT = 2**32

# The fewest rounds at which Threefry-2x32 has no known statistical flaw, by its authors' tests
# (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", and the Random123 library).
_ROUNDS = 13
_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_KEY_PARITY = np.uint32(0x1BD11BDA)
# Taylor's series for sin(t)/t, highest power first: exact to float32 for |t| <= pi/2.
_SINC = [(-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(6))]
# An array of at most this many numbers does not repay the compiling of a generator of its own.
_POOLED = 2**14

#: Two 32-bit words, or two arrays of them.
type Key = jax.Array | tuple[jax.Array, jax.Array]


def new_key(rng: np.random.Generator) -> np.ndarray:
    """Draw the key of a noise stream."""
    return rng.integers(COUNTER_LIMIT, size=2, dtype=np.uint32)


def threefry(
    key: Key, a: jax.Array, b: jax.Array, rounds: int = _ROUNDS
) -> tuple[jax.Array, jax.Array]:
    """Threefry-2x32, unrolled. JAX's own is a loop on the CPU, which XLA cannot fuse."""
    keys = (key[0], key[1], key[0] ^ key[1] ^ _KEY_PARITY)
    a, b = a + keys[0], b + keys[1]
    for done in range(1, rounds + 1):
        shift = _ROTATIONS[(done - 1) % 8]
        a = a + b
        b = a ^ ((b << shift) | (b >> (32 - shift)))
        if done % 4 == 0:
            injection = done // 4
            a, b = a + keys[injection % 3], b + keys[(injection + 1) % 3] + injection
    return a, b


def gaussian(key: Key, step: jax.Array, index: jax.Array) -> jax.Array:
    """Standard normals in float32, one for each `index`, with tails out to 6.6 sigma."""
    a, b = threefry(key, step.astype(jnp.uint32), index.astype(jnp.uint32))
    # Box-Muller. Signed integers convert to floats in one instruction; unsigned ones do not.
    uniform = ((a >> 1).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-31
    angle = b.astype(jnp.int32).astype(jnp.float32) * (math.pi / 2**32)
    # XLA's sine is a scalar library call.
    square, sinc = angle * angle, jnp.float32(_SINC[0])
    for coefficient in _SINC[1:]:
        sinc = sinc * square + coefficient
    return jnp.sqrt(-2 * jnp.log(uniform)) * sinc * angle


def gaussians_like(key: jax.Array, step: jax.Array, arrays: Sequence[jax.Array]) -> list[jax.Array]:
    """Standard normals for each of `arrays`, indexed as if those were flattened and joined."""
    pools: list[list[jax.Array]] = []
    for is_small, run in itertools.groupby(arrays, lambda array: array.size <= _POOLED):
        neighbours = list(run)
        pools += [neighbours] if is_small else [[array] for array in neighbours]
    overflows = sum(array.size for array in arrays) > COUNTER_LIMIT
    noises, start = [], 0
    for number, pool in enumerate(pools):
        size = sum(array.size for array in pool)
        like = pool[0] if len(pool) == 1 else jnp.empty(size)
        if overflows:
            block = _rekeyed_block(key, step, np.uint32(number), like)
        else:
            block = _block(key, step, np.uint32(start % COUNTER_LIMIT), like)
        noises += [block] if len(pool) == 1 else _cut(block, pool)
        start += size
    return noises


@jax.jit  # Traced once for each shape.
def _block(key: jax.Array, step: jax.Array, start: jax.Array, like: jax.Array) -> jax.Array:
    # XLA compiles equal kernels once. The barrier keeps out the offset that would tell them apart.
    index = jax.lax.optimization_barrier(start) + _positions(like, range(like.ndim))
    return gaussian(key, step, index)


@jax.jit
def _rekeyed_block(
    key: jax.Array, step: jax.Array, number: jax.Array, like: jax.Array
) -> jax.Array:
    """Where the indices would run out, each block, and each row of a huge one, has its own key."""
    if max(like.shape, default=0) > COUNTER_LIMIT:
        raise ValueError(
            f"An array has shape {like.shape}, and the noise would repeat along an axis of more "
            f"than {COUNTER_LIMIT:,}. Give the array a second axis."
        )
    axes = range(like.ndim)
    lead = sum(math.prod(like.shape[axis:]) > COUNTER_LIMIT for axis in axes)
    row_key = threefry(key, number, _positions(like, axes[:lead]))
    return gaussian(row_key, step, _positions(like, axes[lead:]))


def _positions(like: jax.Array, axes: range) -> jax.Array:
    """Count through `axes` in row-major order. Unlike a reshaped range, it is sharded as `like`."""
    position = jnp.zeros_like(like, jnp.uint32)
    for axis in axes:
        along = [length if other == axis else 1 for other, length in enumerate(like.shape)]
        position *= np.uint32(like.shape[axis] % COUNTER_LIMIT)
        position += jax.lax.broadcasted_iota(jnp.uint32, along, axis)
    return position


def _cut(block: jax.Array, pool: list[jax.Array]) -> list[jax.Array]:
    starts = np.cumsum([0, *(array.size for array in pool[:-1])], dtype=np.uint32)
    # Without the barrier, XLA copies the generator and the offset into the kernel of each piece.
    block, hidden_starts = jax.lax.optimization_barrier((block, list(starts)))
    return [
        jax.lax.dynamic_slice_in_dim(block, start, array.size).reshape(array.shape)
        for start, array in zip(hidden_starts, pool, strict=True)
    ]
