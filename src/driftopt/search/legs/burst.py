"""One tick of a burst: a Langevin step from the point that was just evaluated."""

import jax
import jax.numpy as jnp

from driftopt.dynamics.langevin import langevin_step, reflect, tame
from driftopt.dynamics.noise import gaussian
from driftopt.search.legs.leg import Lane, Leg


def burst(
    leg: Leg, lane: Lane, value: jax.Array, gradient: jax.Array, lower: jax.Array, upper: jax.Array
) -> Lane:
    """Step on, unless the value is not finite, which ends the leg."""
    key = jnp.array([leg.key_high, leg.key_low]).astype(jnp.uint32)
    index = leg.stream.astype(jnp.uint32) + jnp.arange(len(gradient), dtype=jnp.uint32)
    noise = gaussian(key, leg.clock + lane.ticks, index)
    drift = tame(gradient, leg.max_drift / leg.step_size)
    point = langevin_step(
        lane.point, drift * leg.metric, noise * leg.metric, leg.step_size, leg.beta
    )
    point = jnp.where(leg.reflects, reflect(point, lower, upper), jnp.clip(point, lower, upper))
    finite = jnp.isfinite(value)
    return lane._replace(
        point=jnp.where(jnp.isfinite(point), point, lane.point),
        z=lane.point,
        value=jnp.where(finite, value, jnp.inf),
        ended=~finite,
    )
