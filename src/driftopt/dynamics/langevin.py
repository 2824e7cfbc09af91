"""The paper's update, and the two departures from it that a search may ask for."""

from typing import Any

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


def reflect(w: Any, lower: Any, upper: Any, xp: Any = jnp) -> Any:
    """Mirror `w` into the bounds. A step longer than the box is wide ends on a face."""
    mirrored = xp.where(w < lower, 2 * lower - w, xp.where(w > upper, 2 * upper - w, w))
    return xp.clip(mirrored, lower, upper)
