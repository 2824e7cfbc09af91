"""Landscapes whose constants are known, and a gradient noise that meets the assumptions."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

#: The norm of `signs`, and so both sigma and G0.
SIGMA = 1.0
#: How far the upper well of a `Trap` is above the lower one.
GAP = 0.2


def signs(key, w):
    """Bounded, because Gaussian noise would break Assumption 5."""
    return SIGMA / math.sqrt(w.size) * jax.random.rademacher(key, w.shape, w.dtype)


METHODS = {"GLD": None, "SGLD": signs}


def funnel(s, axes=1.0):
    """A cone at s = 0 and a bowl at s = 1. Its mean under the Gibbs measure is at most d / beta."""
    return lambda w: jnp.sum((axes * w) ** 2) ** ((1 + s) / 2) / (1 + s)


class Trap(NamedTuple):
    """Two wells on a line, whose slope (s = 0) or curvature (s = 1) is 1 or -1 everywhere.

    So the barrier changes the Poincaré constant, and leaves L alone.
    """

    s: int
    barrier: float

    def fun(self, w):
        rise, fall = self._runs
        first, second = rise, (1 + self.s) * rise + fall
        bends = jax.nn.relu(w - second) ** (1 + self.s) - jax.nn.relu(w - first) ** (1 + self.s)
        return jnp.sum(jnp.abs(w) ** (1 + self.s) + 2 * bends) / (1 + self.s)

    @property
    def upper_well(self):
        return (1 + self.s) * sum(self._runs)

    @property
    def _runs(self):
        """From the lower and from the upper well to the bend that is next to it."""
        return [height ** (1 / (1 + self.s)) for height in (self.barrier + GAP, self.barrier)]
