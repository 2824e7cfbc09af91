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
    def blank(cls, lanes: int, dimension: int, *, needed: bool = True) -> "Memory":
        # More pairs save evaluations, until the pairs cost more than an objective of that size.
        slots = int(np.clip(2**15 // dimension, 8, 32)) if needed else 0
        return cls(*(np.zeros((lanes, slots, width)) for width in (dimension, dimension, slots)))

    def add(
        self, pairs: jax.Array, step: jax.Array, change: jax.Array, keep: jax.Array
    ) -> "Memory":
        """Store pair number `pairs`, or if not `keep`, leave its slot empty."""
        slot = pairs.astype(jnp.int32) % len(self.steps)
        here = jnp.arange(len(self.steps)) == slot
        step, change = jnp.where(keep, step, 0), jnp.where(keep, change, 0)
        steps, changes = self.steps.at[slot].set(step), self.changes.at[slot].set(change)
        inverse = jnp.where(here | here[:, None] | (pairs == 0), 0, self.inverse)
        column = jnp.where(here, 1, -inverse @ (steps @ change)) / (step @ change)
        return Memory(steps, changes, jnp.where(here & keep, column[:, None], inverse))

    def solve(self, gradient: jax.Array, diagonal: jax.Array) -> jax.Array:
        """The inverse Hessian times `gradient`, starting from the estimate `diagonal`."""
        forward = self.inverse @ (self.steps @ gradient)
        estimate = diagonal * (gradient - forward @ self.changes)
        pivots = jax.lax.slice_in_dim(self.inverse.ravel(), 0, None, len(self.steps) + 1)
        residual = forward / jnp.where(pivots > 0, pivots, 1) - self.changes @ estimate
        return estimate + (residual @ self.inverse) @ self.steps
