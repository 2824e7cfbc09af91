"""The rule that steps chains and notes when each first meets the target."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from driftopt.dynamics.langevin import langevin_step, reflect
from driftopt.dynamics.stepper import Step
from driftopt.objective.program import Program

#: The step of a hit that has not happened.
NEVER = np.uint32(2**32 - 1)
# A Gaussian walk overshoots a level by -zeta(1/2) / sqrt(2 pi) of its step's deviation, on average.
# Moving the edge of the target out by as much cancels the error of order sqrt(step_size).
_OVERSHOOT = 0.5825971579390107


class Notes(NamedTuple):
    """The carry of `Watch`."""

    first: Any  # For each chain, the step of its hit and, if it is wanted, of its corrected hit.
    target: Any
    walls: Any  # The lower and upper bounds, if there are any.
    settings: Any  # In place of the stepper's: a step size and a beta for each of the positions.
    loss: Any  # With data: the constants of the full loss, or else its values and gradients.


@dataclass(frozen=True)
class Watch:
    """A rule for `Stepper`. A step looks at the position that it leaves."""

    loss_key: Hashable = None
    loss: Program | None = field(default=None, compare=False)  # On all of the data.

    def __call__(self, w: jax.Array, notes: Notes, step: Step) -> tuple[jax.Array, Notes]:
        chains = len(notes.first[0])
        value, gradient = self._judge(w.reshape(chains, -1), notes, step)
        gaps = [value - notes.target]
        if len(notes.first) > 1:
            variance = 2 * step.step_size / step.beta * jnp.sum(gradient**2, axis=1)
            gaps.append(gaps[0] - _OVERSHOOT * jnp.sqrt(jnp.where(variance < jnp.inf, variance, 0)))
        first = jnp.where(jnp.stack(gaps) <= 0, jnp.minimum(notes.first, step.clock), notes.first)
        step_size, beta = (step.step_size, step.beta) if notes.settings is None else notes.settings
        w = langevin_step(w, step.gradient, step.noise, step_size, beta)
        if notes.walls is not None:
            w = reflect(w.reshape(chains, -1), *notes.walls).ravel()
        return w, notes._replace(first=first)

    def _judge(self, points: jax.Array, notes: Notes, step: Step) -> Any:
        """The true values and gradients, which a batch does not give."""
        if notes.loss is None:
            return step.value, step.noiseless
        if self.loss is None:
            return notes.loss
        return jax.vmap(functools.partial(self.loss, notes.loss))(points)
