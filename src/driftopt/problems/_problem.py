"""The record that describes a built-in problem."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

type Vector = NDArray[np.float64]

PLANTED = "exact: a sum of squares that vanishes at the planted parameters"


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """An objective with a known minimum, and the box in which to look for it.

    Attributes:
        name: The family and size, as `driftopt.problems.get` reads them.
        fun: A plain `jax.numpy` function of a flat vector, at the precision JAX is set to.
        lower, upper: The corners of the box.
        bounded: False where the box is only a starting region, which a search may leave.
        optimum: The least value of `fun`.
        source: How `optimum` is known.
        tolerance: How near to `optimum` counts as solved.
        minimizer: One point that attains `optimum`, or None where none is stored.
    """

    name: str
    fun: Callable[[Any], jax.Array] = field(repr=False)
    lower: Vector = field(repr=False)
    upper: Vector = field(repr=False)
    bounded: bool = True
    optimum: float = 0.0
    source: str
    tolerance: float
    minimizer: Vector | None = field(default=None, repr=False)

    @property
    def dimension(self) -> int:
        """The number of variables."""
        return self.lower.size

    @property
    def target(self) -> float:
        """The value at or below which the problem is solved."""
        return self.optimum + self.tolerance

    @property
    def region(self) -> dict[str, Any]:
        """The keywords that tell `driftopt.minimize` where to search."""
        if self.bounded:
            return {"bounds": list(zip(self.lower.tolist(), self.upper.tolist(), strict=True))}
        return {"x0": (self.lower + self.upper) / 2, "scale": (self.upper - self.lower) / 2}


def cube(half_width: float, dimension: int) -> dict[str, Any]:
    """Return `Problem`'s keywords for a cube centred on the origin."""
    upper = np.full(dimension, float(half_width))
    return {"lower": -upper, "upper": upper}


def check_size(name: str, size: int, least: int = 1) -> None:
    """Raise ValueError unless `size` is an integer of at least `least`."""
    if not isinstance(size, int | np.integer) or size < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {size!r}.")


def random_rotation(dimension: int, rng: np.random.Generator) -> Vector:
    """Draw an orthogonal matrix uniformly."""
    q, r = np.linalg.qr(rng.standard_normal((dimension, dimension)))
    return q * np.sign(np.diag(r))  # Undoes LAPACK's choice of signs, which would bias the draw.
