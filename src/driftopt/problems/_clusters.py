"""Clusters of particles, whose lowest known energies have stood for decades of searches."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from driftopt.problems._problem import Problem, cube

_SOURCE = "lowest known energy, Cambridge Cluster Database"

# fmt: off
_LENNARD_JONES = {
    2: -1.0, 3: -3.0, 4: -6.0, 5: -9.103852, 6: -12.712062, 7: -16.505384, 8: -19.821489,
    9: -24.113360, 10: -28.422532, 11: -32.765970, 12: -37.967600, 13: -44.326801, 14: -47.845157,
    15: -52.322627, 16: -56.815742, 17: -61.317995, 18: -66.530949, 19: -72.659782, 20: -77.177043,
    26: -108.315616, 38: -173.928427, 55: -279.248470,
}
_THOMSON = {
    2: 0.5, 3: 1.732051, 4: 3.674235, 5: 6.474691, 6: 9.985281, 7: 14.452977, 8: 19.675288,
    9: 25.759987, 10: 32.716949, 11: 40.596451, 12: 49.165253, 20: 150.881568, 32: 412.261275,
    50: 1055.182315, 100: 4448.350634,
}
# fmt: on


def lennard_jones(atoms: int = 13) -> Problem:
    """The energy of a cluster of atoms, the sum over pairs of 4 (r^-12 - r^-6).

    The variables are x, y and z of the first atom, then of the second, and so on.
    """
    optimum = _known_energy(_LENNARD_JONES, "atoms", atoms)

    def potential(squared: jax.Array) -> jax.Array:
        attraction = (1 / squared) ** 3
        return 4 * attraction * (attraction - 1)

    def fun(w: jax.Array) -> jax.Array:
        return _sum_over_pairs(potential, jnp.reshape(w, (atoms, 3)))

    return Problem(
        name=f"lennard-jones:{atoms}",
        fun=fun,
        **cube(0.8 * atoms ** (1 / 3), 3 * atoms),
        bounded=False,
        optimum=optimum,
        source=_SOURCE,
        tolerance=1e-3,
    )


def thomson(points: int = 100) -> Problem:
    """The energy of equal charges on the unit sphere, the sum over pairs of 1 / r.

    Each three consecutive variables are a direction, which is normalized to give a point.
    """
    optimum = _known_energy(_THOMSON, "points", points)

    def fun(w: jax.Array) -> jax.Array:
        directions = jnp.reshape(w, (points, 3))
        lengths = jnp.linalg.norm(directions, axis=1, keepdims=True)
        return _sum_over_pairs(jax.lax.rsqrt, directions / lengths)

    return Problem(
        name=f"thomson:{points}",
        fun=fun,
        **cube(1, 3 * points),
        bounded=False,
        optimum=optimum,
        source=_SOURCE,
        tolerance=1e-4,
    )


def _sum_over_pairs(potential: Callable[[jax.Array], jax.Array], points: jax.Array) -> jax.Array:
    """Sum a function of the squared distance over all pairs of rows of `points`."""
    # One dense matrix per axis does each pair twice, yet it vectorizes: from a few dozen points
    # on, the gradient is two to four times as fast on a CPU as with gathered pairs.
    squared = sum((axis[:, None] - axis) ** 2 for axis in points.T)
    # A distance of one on the diagonal keeps the gradient of the masked terms finite.
    diagonal = np.eye(len(points))
    return jnp.sum(potential(jnp.add(squared, diagonal)) * (1 - diagonal)) / 2


def _known_energy(energies: dict[int, float], name: str, size: int) -> float:
    if size not in energies:
        sizes = ", ".join(map(str, energies))
        raise ValueError(f"No optimum is stored for {size!r} {name}. Choose from {sizes}.")
    return energies[size]
