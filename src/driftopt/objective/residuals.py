"""A function that returns a vector, whose sum of squares is the objective."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from scipy import sparse

from driftopt.objective.function import Function, is_real

# A Jacobian of this many numbers takes 2 GiB, and a quench holds a few.
_MOST_DERIVATIVES = 2**28
# Each step of a quench factors a dense matrix of this order, in about a second.
_MOST_PARAMETERS = 5000


@dataclass(frozen=True)
class SumOfSquares:
    """Marks the function of `least_squares` on its way through `minimize`."""

    residuals: Callable[..., Any]


@dataclass(frozen=True)
class Residuals(Function):
    """In place of a gradient it gives the residuals, and after them any Jacobian, in one vector."""

    name: str = "The residual function"

    def settled(self, returned: Any) -> Residuals:
        output, size = self.output(returned), self.layout.size
        length = output.size if output.size > 1 or np.isfinite(output).all() else 0
        if length * size > _MOST_DERIVATIVES or size > _MOST_PARAMETERS:
            raise ValueError(
                f"{self.name} has a Jacobian of {length:,} by {size:,}, and the limit is "
                f"{_MOST_PARAMETERS:,} columns and {_MOST_DERIVATIVES:,} numbers. Give the sum of "
                "squares to minimize, which needs no Jacobian."
            )
        return replace(self, length=length)

    def output(self, returned: Any, xp: Any = np) -> Any:
        return self.rows(returned, 1, xp)[0]

    def values(self, returned: Any, count: int) -> np.ndarray:
        rows = self.rows(returned, count)
        return np.einsum("ij,ij->i", rows, rows)

    def terms(self, returned: Any, count: int) -> list[Any]:
        return list(self.rows(returned, count).copy())  # The user may fill the same array again.

    def slopes(self, returned: Any, gradient: Any, count: int) -> np.ndarray:
        jacobians = self.flat_gradient(gradient).reshape(count, -1)
        joined = np.concatenate([self.rows(returned, count), jacobians], axis=1)
        return joined if self.vectorized else joined[0]

    def parts(self, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The residuals in `slopes`, and the Jacobian if there is one."""
        residuals, rest = slopes[: self.length], slopes[self.length :]
        return residuals, rest.reshape(self.length, -1) if len(rest) else None

    def rows(self, returned: Any, count: int, xp: Any = np) -> Any:
        """What the function returned for `count` points, as a row of real numbers for each."""
        is_clean = type(returned) is np.ndarray and returned.dtype == float and count == 1
        if is_clean and returned.size == self.length > 0:
            return returned.reshape(1, -1)
        array = self._numbers(returned, self.name, xp)
        if self.vectorized and array.shape[-1:] != (count,):
            raise ValueError(
                f"{self.name} returned shape {array.shape}; with vectorized=True give a column "
                f"for each of the {count} points."
            )
        if xp is np and array.size == count < self.length * count and not np.isfinite(array).any():
            return np.full((count, self.length), np.nan)  # A lone NaN says that the model failed.
        rows = _as_real(array.reshape(-1, count), xp).T
        if not rows.size or self.length not in (0, rows.shape[1]):
            before = f", and {self.length:,} before" if self.length else ""
            raise ValueError(
                f"{self.name} returned {rows.shape[1]:,} numbers{before}. Return as many at every "
                "point, with NaN where the model fails."
            )
        return rows.astype(float, copy=False) if xp is np else rows

    def flat_gradient(self, gradient: Any, xp: Any = np) -> Any:
        """The user's Jacobian, with a row for each residual, and if vectorized for each point."""
        size = self.layout.size
        if sparse.issparse(gradient):
            gradient = gradient.toarray()
        elif not self.layout.is_array and jax.tree_util.is_tree_node(type(gradient)):
            gradient = self.layout.flatten(gradient, "The Jacobian", batch=True, xp=xp)
        array = _as_real(self._numbers(gradient, "The Jacobian function", xp), xp)
        shape, count = array.shape, array.shape[-1] if self.vectorized else 1
        is_transposed = shape[:2] == (size, self.length) and 1 != size != self.length != 1
        if array.size != self.length * size * count or is_transposed:
            raise ValueError(
                f"The Jacobian has shape {shape}; give ({self.length}, {size}), with a row for "
                "each number returned and a column for each coordinate."
            )
        return xp.moveaxis(array.reshape(self.length, size, count), -1, 0)

    def _numbers(self, returned: Any, name: str, xp: Any) -> Any:
        if returned is None:
            raise TypeError(f"{name} returned None; is a return statement missing?")
        if np.ma.isMaskedArray(returned):  # A mask marks data to leave out.
            kept = returned.compressed()  # NumPy also masks what a failed model gives.
            returned = kept if len(kept) >= max(self.length, 1) else np.nan
        try:
            array = xp.asarray(returned)
        except ValueError, TypeError:  # Its parts differ in shape.
            array = np.array(None)
        if not (is_real(array.dtype) or array.dtype.kind == "c"):
            raise TypeError(
                f"{name} returned a {type(returned).__name__} that is no array of numbers; "
                "concatenate its parts, or if one is the Jacobian, pass jac=True."
            )
        return array


def _as_real(array: Any, xp: Any) -> Any:
    """A complex residual is two real ones."""
    return xp.concatenate([array.real, array.imag]) if array.dtype.kind == "c" else array
