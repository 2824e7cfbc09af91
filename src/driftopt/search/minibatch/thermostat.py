"""One step of SGLD, which chooses whichever of its two settings the user has left open.

Around a minimum, a chain's loss settles above the bottom by

    step_size * E|gradient|^2 / 4  +  dimension / (2 * beta),

the heat of the gradients plus that of the added noise. Both settings are chosen to make this a
share of the gap between the loss and a floor. So a chain stays hot while it is far above the floor,
in a spurious minimum too, and cools by itself as it gets there. The step is then Polyak's.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from driftopt.dynamics.langevin import langevin_step, reflect, tame
from driftopt.dynamics.stepper import Step

# The step as a multiple of gap / |gradient|^2. At 2, that of one batch solves a quadratic.
_BATCH_STEP = 2.0
# The heat to aim for, and the least that is added as noise, as shares of the gap.
_HEAT, _LEAST_HEAT = 0.5, 0.01
# Over about how many steps the gap and the gradient's length, and each component, are averaged.
_RECENT, _LONG = 20, 100
# No coordinate's step is lengthened more than this many times.
_STRETCH = 100


class Gauges(NamedTuple):
    """The numbers that a chain carries. They travel as one vector."""

    floor: Any = 0.0
    share: Any = 0.0  # Of the full heat.
    # The longest step, as that multiple for the running means, which keep a lucky batch in check.
    stride: Any = 0.0
    age: Any = 0.0  # In steps.
    gap: Any = 0.0
    slope: Any = 0.0  # The mean of |gradient|^2, in the metric.
    square: Any = 0.0  # The mean square of its components.
    # Sums over a stint, of the batches' losses less the floor.
    total: Any = 0.0
    total_square: Any = 0.0


class Carry(NamedTuple):
    gauges: Any
    squares: Any  # The mean square of each component of the gradient.
    reach: Any  # About the longest step along each axis, near the origin.
    bounds: Any  # The lower and the upper, or None.


@dataclass(frozen=True)
class Thermostat:
    """A rule for the `Stepper`."""

    chooses_step: bool
    chooses_beta: bool

    def __call__(self, w: jax.Array, carry: Carry, step: Step) -> tuple[jax.Array, Carry]:
        gauges, gradient = Gauges(*carry.gauges), step.gradient
        height = step.value[0] - gauges.floor
        gauges = gauges._replace(
            age=gauges.age + 1,
            total=gauges.total + height,
            total_square=gauges.total_square + height**2,
        )
        if self.chooses_step or self.chooses_beta:
            moved, squares, gauges = self._adapt(w, carry, gauges, jnp.abs(height), step)
            carry = carry._replace(squares=squares)
        else:
            moved = langevin_step(w, gradient, step.noise, step.step_size, step.beta)
        if carry.bounds is not None:
            moved = reflect(moved, *carry.bounds)
        return moved, carry._replace(gauges=jnp.array(gauges))

    def _adapt(
        self, w: jax.Array, carry: Carry, gauges: Gauges, gap: jax.Array, step: Step
    ) -> tuple[jax.Array, jax.Array, Gauges]:
        def blend(mean: jax.Array, new: jax.Array, steps: int) -> jax.Array:
            # A batch that sways its own step biases the chain, so a cold one averages for longer.
            rate = jnp.maximum(1 / gauges.age, gauges.share / steps).astype(mean.dtype)
            return mean + rate * (new - mean)

        tiny = np.finfo(w.dtype).tiny
        gradient = jnp.where(carry.reach > 0, step.gradient, 0)
        squares = blend(carry.squares, gradient**2, _LONG)
        square = blend(gauges.square, jnp.mean(gradient**2), _LONG)
        stretch = jnp.ones((), w.dtype)
        if self.chooses_step:  # Each axis is scaled by the size of its gradients, as in RMSProp.
            doubt = (1 / gauges.age + _STRETCH**-2).astype(w.dtype)
            stretch = jax.lax.rsqrt(squares / (square.astype(w.dtype) + tiny) + doubt)
        slope = jnp.sum(stretch * gradient**2) + tiny
        gauges = gauges._replace(
            gap=blend(gauges.gap, gap, _RECENT),
            slope=blend(gauges.slope, slope, _RECENT),
            square=square,
        )

        energy = gauges.share * gauges.gap
        step_size = usual = step.step_size
        if self.chooses_step:
            usual = jnp.minimum(gauges.stride * energy / gauges.slope, tiny**-0.5)
            step_size = jnp.minimum(_BATCH_STEP * gap / slope, usual)
        beta = step.beta
        if self.chooses_beta:
            least = _LEAST_HEAT * jnp.minimum(energy, gap)  # The mean lags behind a quick fall.
            heat = jnp.maximum(_HEAT * energy - usual * gauges.slope / 4, least)
            beta = w.size / (2 * heat)
        step_size, beta = stretch * step_size.astype(w.dtype), beta.astype(w.dtype)
        if not self.chooses_step:
            return langevin_step(w, gradient, step.noise, step_size, beta), squares, gauges
        # Where the gradient vanishes, nothing else limits the step.
        move = langevin_step(jnp.zeros_like(w), gradient, step.noise, step_size, beta)
        return w + tame(move, carry.reach + jnp.abs(w)), squares, gauges
