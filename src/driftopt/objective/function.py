"""The user's callable: how to call it, and how to read what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from driftopt import checks
from driftopt.objective.layout import Layout


@dataclass(frozen=True)
class Function:
    """The objective with its calling convention."""

    fun: Callable[..., Any]
    layout: Layout
    args: tuple[Any, ...] = ()
    jac: Callable[..., Any] | bool = False
    vectorized: bool = False
    x64: bool = True  # JAX's 64-bit mode during a call.
    narrow: bool = False  # It must get the dtypes of x0, and not float64.
    needs_jax_arrays: bool = False
    batched: bool = False  # The first of `args` is a batch of data.
    length: int = 0  # How many `terms` a value has.

    def on(self, batch: Any) -> Function:
        """The same function, for this batch."""
        return replace(self, args=(batch, *self.args[self.batched :]), batched=True)

    def argument(self, x: Any) -> Any:
        """What to pass for the point `x`, or if vectorized for the points in its rows."""
        if not self.narrow and not self.vectorized and not self.needs_jax_arrays:
            return self.layout.unflatten(x)
        tree = self.layout.unflatten(x, narrow=self.narrow)
        if self.vectorized:  # SciPy's convention puts points along the last axis.
            tree = _map_arrays(lambda a: a.transpose(*range(1, a.ndim), 0), tree)
        return _map_arrays(jnp.asarray, tree) if self.needs_jax_arrays else tree

    def split(self, returned: Any) -> tuple[Any, Any]:
        """The value that `fun` returned, and with `jac=True` the gradient beside it."""
        if self.jac is not True:
            return returned, None
        if not isinstance(returned, (tuple, list)) or len(returned) != 2:
            raise TypeError(
                f"With jac=True the objective must return (value, gradient), not {returned!r}."
            )
        return returned[0], returned[1]

    def settled(self, returned: Any) -> Function:
        """The function as its first call has shown it to be."""
        return self

    def output(self, returned: Any, xp: Any = np) -> Any:
        """What it returned for one point, as the array to differentiate."""
        return read_values(returned, 1, xp)[0]

    def values(self, returned: Any, count: int) -> np.ndarray:
        """The objective at each of `count` points."""
        return read_values(returned, count)

    def terms(self, returned: Any, count: int) -> list[Any]:
        """For each point, the numbers that its value is made of, if there are several."""
        return [None] * count

    def slopes(self, returned: Any, gradient: Any, count: int) -> np.ndarray:
        """What a descent needs beside the value, flat, or if vectorized as one row per point."""
        return self.flat_gradient(gradient)

    def flat_gradient(self, gradient: Any, xp: Any = np) -> Any:
        """The gradient that the user returned, flat, or if vectorized as one row per point."""
        if gradient is None:
            raise TypeError("The gradient came back as None; is a return statement missing?")
        if self.vectorized:
            gradient = _map_arrays(lambda a: xp.moveaxis(a, -1, 0), gradient)
        return self.layout.flatten(gradient, "The gradient", batch=self.vectorized, xp=xp)


def read_function(
    fun: Any,
    layout: Layout,
    args: Any,
    jac: Any,
    kind: type[Function] = Function,
    **convention: Any,
) -> Function:
    """Check `fun`, `args` and `jac`, which are as in SciPy."""
    jac = False if means_differences(jac) else jac
    if not (callable(jac) or isinstance(jac, bool)):
        raise TypeError(f"jac is {jac!r}; give a function, True, or None for finite differences.")
    args = args if isinstance(args, tuple) else (args,)
    return kind(checks.function("fun", fun), layout, args, jac, **convention)


def means_differences(jac: Any) -> bool:
    return jac is None or (isinstance(jac, str) and jac in ("2-point", "3-point", "cs"))


def read_values(returned: Any, count: int, xp: Any = np) -> Any:
    """What the objective returned, as a vector of `count` real numbers."""
    if returned is None:
        raise TypeError("The objective returned None; is a return statement missing?")
    if isinstance(returned, tuple | list) and len(returned) == 2 != count:
        raise TypeError("The objective returned a pair; for (value, gradient), pass jac=True.")
    if np.ma.is_masked(returned):  # The number under a mask is no value.
        returned = returned.astype(float).filled(np.nan)
    try:
        values = xp.asarray(returned)
    except ValueError:  # Its parts differ in shape.
        values = np.array(None)
    if not is_real(values.dtype):
        hint = "; return its real part or its abs" if values.dtype.kind == "c" else ""
        raise TypeError(f"The objective returned {returned!r}, which is not a real number{hint}.")
    if values.size != count:
        fix = (
            "To fit residuals, give the function to driftopt.least_squares."
            if count == 1
            else f"With vectorized=True, reduce over axis 0 for each of the {count} points."
        )
        raise ValueError(
            f"The objective returned an array of shape {values.shape}, and not one number for each "
            f"point. {fix}"
        )
    return values.reshape(count)


def is_real(dtype: np.dtype) -> bool:
    return dtype.kind in "fiub" or jnp.issubdtype(dtype, jnp.floating)


def _map_arrays(change: Callable[[Any], Any], tree: Any) -> Any:
    return jax.tree.map(
        lambda leaf: change(leaf) if isinstance(leaf, np.ndarray | jax.Array) else leaf, tree
    )
