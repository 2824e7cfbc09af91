"""Small wells with minimum zero, whose hitting times and Poincaré constants can be computed."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from driftopt.problems._problem import Problem, Vector, check_size, cube

_NON_NEGATIVE = "exact: non-negative, and zero at the minimizer"


def quadratic(dimension: int = 1) -> Problem:
    """The bowl |w|^2 / 2, on which Langevin dynamics is the Ornstein-Uhlenbeck process."""
    check_size("dimension", dimension)

    def fun(w: jax.Array) -> jax.Array:
        return jnp.sum(w**2) / 2

    return _well(f"quadratic:{dimension}", fun, 5, np.zeros(dimension))


def absolute_value(dimension: int = 1) -> Problem:
    """The sum of |w|: Lipschitz, with a kink at the minimum."""
    check_size("dimension", dimension)

    def fun(w: jax.Array) -> jax.Array:
        return jnp.sum(jnp.abs(w))

    return _well(f"absolute-value:{dimension}", fun, 20, np.zeros(dimension))


def double_well(dimension: int = 1) -> Problem:
    """The sum of (w^2 - 1)^2: equal wells at -1 and 1, behind barriers of height one."""
    check_size("dimension", dimension)

    def fun(w: jax.Array) -> jax.Array:
        return jnp.sum((w**2 - 1) ** 2)

    return _well(f"double-well:{dimension}", fun, 3, np.ones(dimension))


def tilted_well(dimension: int = 1) -> Problem:
    """The double well plus 0.3 w, which makes the right-hand well a trap."""
    check_size("dimension", dimension)
    well = np.polynomial.Polynomial([1, 0.3, -2, 0, 1])
    bottom = float(np.min(well.deriv().roots()))
    depth = float(well(bottom))

    def fun(w: jax.Array) -> jax.Array:
        return jnp.sum((w**2 - 1) ** 2 + 0.3 * w - depth)

    return _well(
        f"tilted-well:{dimension}",
        fun,
        3,
        np.full(dimension, bottom),
        "exact: each well is lowered by its least value",
    )


def straight_valley() -> Problem:
    """Two wells in the plane, joined by a straight valley: (x^2 - 1)^2 + y^2 / 2."""

    def fun(w: jax.Array) -> jax.Array:
        return jnp.square(w[0] ** 2 - 1) + w[1] ** 2 / 2

    return _well("straight-valley", fun, 4, np.array([1.0, 0.0]))


def curved_valley() -> Problem:
    """Two wells in the plane, joined by a parabolic valley: (x^2 - 1)^2 + (y - x^2 / 2)^2."""

    def fun(w: jax.Array) -> jax.Array:
        return jnp.square(w[0] ** 2 - 1) + jnp.square(w[1] - w[0] ** 2 / 2)

    return _well("curved-valley", fun, 4, np.array([1.0, 0.5]))


def _well(
    name: str,
    fun: Callable[[jax.Array], jax.Array],
    half_width: float,
    minimizer: Vector,
    source: str = _NON_NEGATIVE,
) -> Problem:
    box = cube(half_width, len(minimizer))
    return Problem(name=name, fun=fun, **box, source=source, tolerance=1e-6, minimizer=minimizer)
