"""Gaussian noise as a pure function of (key, step, index).

Being elementwise, it fuses with the update that uses it and runs on vector instructions. It also
makes a run independent of how its steps are cut into slices.
"""

import math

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


def new_key(rng: np.random.Generator) -> np.ndarray:
    """Draw the key of a noise stream."""
    return rng.integers(COUNTER_LIMIT, size=2, dtype=np.uint32)


def threefry(
    key: jax.Array, a: jax.Array, b: jax.Array, rounds: int = _ROUNDS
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


def gaussian(key: jax.Array, step: jax.Array, index: jax.Array) -> jax.Array:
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
