"""The paper's update, and the two departures from it that a search may ask for."""

import jax
import jax.numpy as jnp


def langevin_step(
    w: jax.Array, gradient: jax.Array, noise: jax.Array, step_size: jax.Array, beta: jax.Array
) -> jax.Array:
    """One step of gradient Langevin dynamics."""
    return w - step_size * gradient + jnp.sqrt(2 * step_size / beta) * noise


def tame(gradient: jax.Array, limit: jax.Array) -> jax.Array:
    """Cap each component of the gradient, so that a steep wall cannot fling the chain away."""
    return jnp.clip(gradient, -limit, limit)


def reflect(w: jax.Array, lower: jax.Array, upper: jax.Array) -> jax.Array:
    """Mirror `w` into the bounds. A step longer than the box is wide ends on a face."""
    mirrored = jnp.where(w < lower, 2 * lower - w, jnp.where(w > upper, 2 * upper - w, w))
    return jnp.clip(mirrored, lower, upper)
