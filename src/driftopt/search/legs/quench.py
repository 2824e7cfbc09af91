"""One tick of a quench: the cold limit of the dynamics, sped up by L-BFGS within the bounds.

A trust radius stands in for a line search, so that every tick does the same work.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from driftopt.search.legs.leg import Lane, Leg
from driftopt.search.legs.memory import Entry, Memory

# Armijo's share of the promised decrease that a step must deliver.
_SUFFICIENT = 1e-4
# Powell's damping: one step may lower the curvature along itself to this share, and no further.
_DAMPING = 0.2
# The radius after a good step, as a multiple of that step.
_GROWTH = 3.0
# The least and the greatest share of a failed step to try next.
_BACKTRACK = (0.05, 0.5)
# The share of the stiffness that is remembered from one step to the next.
_STIFFNESS_DECAY = 0.7
# In units of the precision. A shorter first step would end the quench before it measured anything,
# so a curvature inherited from a steep wall would be handed on to every later hop.
_LEAST_FIRST_STEP = 10.0
# A quench that gets this many widths from the origin is running off to infinity.
RUNAWAY = 1e60


def quench(
    leg: Leg,
    lane: Lane,
    memory: Memory,
    value: jax.Array,
    gradient: jax.Array,
    lower: jax.Array,
    upper: jax.Array,
) -> tuple[Lane, Entry]:
    """Accept or reject the point that was just evaluated, and propose the next."""
    first = lane.ticks == 0
    accepted = value <= lane.threshold
    step = (lane.point - lane.z) / leg.metric
    stuck = (step == 0) & ((lane.z <= lower) | (lane.z >= upper))
    change, damped = _damped_change(lane, step, jnp.where(stuck, 0, gradient), stuck)
    softness = (step @ change) / (change @ change)
    learned = accepted & ~first & (softness > 0) & (softness < jnp.inf)
    entry = memory.entry(lane.pairs, step, change, learned)

    steepest = jnp.maximum(jnp.abs(gradient).max(), 1e-300)
    least = _LEAST_FIRST_STEP * leg.precision / steepest
    guess = jnp.minimum(jnp.maximum(leg.softness, least), leg.radius / steepest)
    lane = lane._replace(
        z=jnp.where(accepted, lane.point, lane.z),
        gradient=jnp.where(accepted, gradient, lane.gradient),
        value=jnp.where(accepted, value, jnp.where(first, jnp.inf, lane.value)),
        radius=jnp.where(first, leg.radius, _next_radius(lane, step, value, accepted)),
        softness=jnp.where(learned, softness, jnp.where(first, guess, lane.softness)),
        stiffness=jnp.where(
            learned, jnp.maximum(1 / softness, _STIFFNESS_DECAY * lane.stiffness), lane.stiffness
        ),
        pairs=lane.pairs + learned,
    )
    lane, length = _propose(leg, lane, partial(memory.solve, entry), lower, upper)

    # A damped step has just shown the forecast to be too low.
    settled = learned & ~damped & (lane.remaining <= _slack(leg, lane.value))
    calm = jnp.where(accepted, jnp.where(settled, lane.calm + 1, 0), lane.calm)
    moving = (length > leg.precision) & (jnp.abs(lane.point / leg.metric).max() < 10 * RUNAWAY)
    ended = (calm >= leg.calm) | ~moving | ~jnp.isfinite(lane.value)
    return lane._replace(point=jnp.where(moving, lane.point, lane.z), calm=calm, ended=ended), entry


def _damped_change(
    lane: Lane, step: jax.Array, gradient: jax.Array, stuck: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The change of the gradient, mixed with the model's own where the function curves down."""
    before = jnp.where(stuck, 0, lane.gradient)
    change, modelled = gradient - before, -lane.fraction * before
    seen, expected = step @ change, step @ modelled
    damped = seen < _DAMPING * expected
    weight = jnp.where(damped, (1 - _DAMPING) * expected / (expected - seen), 1)
    return weight * change + (1 - weight) * modelled, damped


def _next_radius(lane: Lane, step: jax.Array, value: jax.Array, accepted: jax.Array) -> jax.Array:
    length, slope = jnp.abs(step).max(), lane.gradient @ step
    vertex = -slope / (2 * (value - lane.value - slope))
    share = jnp.where(value < jnp.inf, jnp.clip(jnp.nan_to_num(vertex), *_BACKTRACK), 0.25)
    return jnp.where(accepted, jnp.maximum(lane.radius, _GROWTH * length), share * length)


def _propose(
    leg: Leg, lane: Lane, solve: Callable[..., jax.Array], lower: jax.Array, upper: jax.Array
) -> tuple[Lane, jax.Array]:
    """The lane with its next point, and the length of the step there."""
    # Coordinates that a plain gradient step takes to a bound go that way, and not the model's.
    plain = jnp.clip(-lane.softness * lane.gradient, -lane.radius, lane.radius)
    landing = lane.z + plain * leg.metric
    held = (landing < lower) | (landing > upper)
    newton = -solve(jnp.where(held, 0, lane.gradient), jnp.where(held, 0, lane.softness))
    # A hair further than the bound, so that rounding cannot leave it short.
    to_bound = (1 + 1e-9) * (jnp.clip(landing, lower, upper) - lane.z) / leg.metric
    full = jnp.where(held, to_bound, newton)
    fraction = jnp.minimum(1, lane.radius / jnp.abs(full).max())
    point = jnp.clip(lane.z + fraction * full * leg.metric, lower, upper)
    step = (point - lane.z) / leg.metric
    promise = jnp.minimum(lane.gradient @ step, 0)
    lane = lane._replace(
        point=point,
        fraction=fraction,
        threshold=lane.value + _SUFFICIENT * promise + _error(leg, lane.value),
        remaining=jnp.abs(lane.gradient @ full) / 2,
    )
    return lane, jnp.abs(step).max()


def _slack(leg: Leg, value: jax.Array) -> jax.Array:
    """The gain that is not worth going on for."""
    enough = jnp.maximum(leg.tolerance, (value - leg.bar) / leg.patience)
    return jnp.maximum(jnp.minimum(enough, (value - leg.goal) / leg.patience), _error(leg, value))


def _error(leg: Leg, value: jax.Array) -> jax.Array:
    return leg.noise + leg.epsilon * jnp.abs(value)
