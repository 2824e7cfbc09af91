"""The L-BFGS estimate of the inverse Hessian, as a few products of matrices with vectors.

The usual two-loop recursion is two triangular solves in disguise (Byrd, Nocedal and Schnabel,
1994). Keeping that triangle's inverse leaves no loop to run, or to compile.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Memory(NamedTuple):
    """A ring of curvature pairs. A slot whose row and column of `inverse` are zero is empty."""

    steps: Any
    changes: Any  # Of the gradient, over each step.
    inverse: Any  # Of the matrix of steps[i] @ changes[j], for i no newer than j.

    @classmethod
    def blank(cls, lanes: int, dimension: int) -> Memory:
        # More pairs save evaluations, until the pairs cost more than an objective of that size.
        slots = int(np.clip(2**15 // dimension, 8, 32))
        return cls(*(np.zeros((lanes, slots, width)) for width in (dimension, dimension, slots)))

    def entry(self, pairs: jax.Array, step: jax.Array, change: jax.Array, keep: Any) -> Entry:
        """What it takes to store pair number `pairs`, or if not `keep`, to leave its slot empty."""
        slot = pairs.astype(jnp.int32) % len(self.steps)
        here = jnp.arange(len(self.steps)) == slot
        step, change = jnp.where(keep, step, 0), jnp.where(keep, change, 0)
        inverse = jnp.where(here | here[:, None] | (pairs == 0), 0, self.inverse)
        column = jnp.where(here, 1, -inverse @ (self.steps @ change)) / (step @ change)
        return Entry(slot, step, change, jnp.where(here & keep, column[:, None], inverse))

    def solve(self, entry: Entry, gradient: jax.Array, diagonal: jax.Array) -> jax.Array:
        """The inverse Hessian times `gradient`, as if `entry` were stored, from `diagonal` on."""
        inverse, here = entry.inverse, jnp.arange(len(self.steps)) == entry.slot

        def project(old: jax.Array, new: jax.Array, vector: jax.Array) -> jax.Array:
            return jnp.where(here, new @ vector, old @ vector)

        def combine(old: jax.Array, new: jax.Array, weights: jax.Array) -> jax.Array:
            return jnp.where(here, 0, weights) @ old + jnp.where(here, weights, 0).sum() * new

        steps, changes = (self.steps, entry.step), (self.changes, entry.change)
        forward = inverse @ project(*steps, gradient)
        estimate = diagonal * (gradient - combine(*changes, forward))
        pivots = jax.lax.slice_in_dim(inverse.ravel(), 0, None, len(self.steps) + 1)
        residual = forward / jnp.where(pivots > 0, pivots, 1) - project(*changes, estimate)
        return estimate + combine(*steps, residual @ inverse)

    def store(self, entry: Entry) -> Memory:
        put = jax.lax.dynamic_update_index_in_dim
        steps = put(self.steps, entry.step, entry.slot, 0)
        return Memory(steps, put(self.changes, entry.change, entry.slot, 0), entry.inverse)


class Entry(NamedTuple):
    """A pair on its way into the ring. Within a fused kernel, XLA would copy the ring."""

    slot: Any
    step: Any
    change: Any
    inverse: Any
