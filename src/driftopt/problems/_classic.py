"""Classic test functions, turned and moved so that neither the axes nor the centre help."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from driftopt.problems._problem import Problem, check_size, cube, random_rotation

# Keeps the derivative of a square root finite at zero, in float32 too, and changes no other value.
_TINY = 1e-36


def rastrigin(dimension: int = 10, seed: int = 0) -> Problem:
    """A bowl under a lattice of deep ripples, rotated and shifted."""

    def shape(z: jax.Array) -> jax.Array:
        return jnp.sum(z**2 + 20 * jnp.sin(jnp.pi * z) ** 2)

    return _displaced("rastrigin", shape, dimension, seed, half_width=5.12, tolerance=1e-4)


def ackley(dimension: int = 30, seed: int = 0) -> Problem:
    """A narrow funnel in a rippled plain, rotated and shifted."""

    def shape(z: jax.Array) -> jax.Array:
        radius = jnp.sqrt(jnp.mean(z**2) + _TINY)
        ripple = jnp.mean(jnp.cos(2 * jnp.pi * z))
        return -20 * jnp.expm1(-0.2 * radius) - jnp.e * jnp.expm1(ripple - 1)

    return _displaced("ackley", shape, dimension, seed, half_width=32, tolerance=1e-3)


def griewank(dimension: int = 10, seed: int = 0) -> Problem:
    """A wide bowl with a product of cosines at the bottom, rotated and shifted."""

    def shape(z: jax.Array) -> jax.Array:
        frequencies = 1 / np.sqrt(np.arange(1, dimension + 1))
        return jnp.sum(z**2) / 4000 + 1 - jnp.prod(jnp.cos(z * frequencies))

    return _displaced("griewank", shape, dimension, seed, half_width=600, tolerance=1e-4)


def levy(dimension: int = 30, seed: int = 0) -> Problem:
    """A bowl whose ripples grow with the distance from its bottom, rotated and shifted."""

    def shape(z: jax.Array) -> jax.Array:
        u = z / 4  # The usual statement has 1 + u; a whole period drops out of each squared sine.
        first = jnp.sin(jnp.pi * u[0]) ** 2
        middle = jnp.sum(u[:-1] ** 2 * (1 + 10 * jnp.sin(jnp.pi * u[:-1] + 1) ** 2))
        last = u[-1] ** 2 * (1 + jnp.sin(2 * jnp.pi * u[-1]) ** 2)
        return first + middle + last

    return _displaced("levy", shape, dimension, seed, half_width=10, tolerance=1e-4)


def styblinski_tang(dimension: int = 20, seed: int = 0) -> Problem:
    """A tilted double well along each of a set of rotated axes."""
    check_size("dimension", dimension)
    rotation = random_rotation(dimension, np.random.default_rng(seed))
    well = np.polynomial.Polynomial([0, 2.5, -8, 0, 0.5])
    bottom = float(np.min(well.deriv().roots()))
    depth = float(well(bottom))
    minimizer = rotation.T @ np.full(dimension, bottom)

    def fun(w: jax.Array) -> jax.Array:
        z = jnp.matmul(rotation, w)
        return jnp.sum(0.5 * z**4 - 8 * z**2 + 2.5 * z - depth)

    # An unlucky rotation carries the minimizer out of the usual box, which then has to grow.
    half_width = max(10, np.ceil(np.abs(minimizer).max() + 1))
    return Problem(
        name=f"styblinski-tang:{dimension}",
        fun=fun,
        **cube(half_width, dimension),
        source="exact: each well is lowered by its least value",
        tolerance=1e-4,
        minimizer=minimizer,
    )


def schwefel(dimension: int = 10) -> Problem:
    """A separable function whose best minimum lies near a corner, far from the next best."""
    check_size("dimension", dimension)
    peak = 420.9687463599821  # Where w sin(sqrt|w|) is greatest on [-500, 500].
    height = float(peak * np.sin(np.sqrt(peak)))

    def fun(w: jax.Array) -> jax.Array:
        return jnp.sum(height - w * jnp.sin(jnp.sqrt(jnp.abs(w) + _TINY)))

    return Problem(
        name=f"schwefel:{dimension}",
        fun=fun,
        **cube(500, dimension),
        source="exact: each term is lowered by its least value in the box",
        tolerance=1e-3,
        minimizer=np.full(dimension, peak),
    )


def _displaced(
    family: str,
    shape: Callable[[jax.Array], jax.Array],
    dimension: int,
    seed: int,
    *,
    half_width: float,
    tolerance: float,
) -> Problem:
    """Rotate a function that is least at the origin, and move it within the box's middle half."""
    check_size("dimension", dimension)
    rng = np.random.default_rng(seed)
    rotation = random_rotation(dimension, rng)
    centre = rng.uniform(-half_width / 2, half_width / 2, dimension)

    def fun(w: jax.Array) -> jax.Array:
        return shape(jnp.matmul(rotation, w - centre))

    return Problem(
        name=f"{family}:{dimension}",
        fun=fun,
        **cube(half_width, dimension),
        source="exact: non-negative, and zero at the shifted origin",
        tolerance=tolerance,
        minimizer=centre.copy(),
    )
