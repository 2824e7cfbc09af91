"""Checks of single arguments, with errors that name the argument, the value and the fix."""

import math
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
lazy import jax  # `driftopt.torch` and `driftopt.theory` do without it.


def real(name: str, value: Any) -> float:
    """Return `value` as a float, which may be infinite but not NaN."""
    array = np.asarray(value)
    if array.shape != () or array.dtype.kind not in "fiu":
        raise TypeError(f"{name} must be a number, but it is {value!r}.")
    if np.isnan(array):
        raise ValueError(f"{name} is NaN; give a number.")
    return float(array)


def positive(name: str, value: Any, *, infinite: bool = False) -> float:
    """Return `value` as a float above zero."""
    number = real(name, value)
    if number <= 0 or (math.isinf(number) and not infinite):
        kind = "number" if infinite else "finite number"
        raise ValueError(f"{name} is {value!r}; give a {kind} above 0.")
    return number


def count(name: str, value: Any, *, least: int = 1) -> int:
    """Return `value` as an int. Whole floats pass, because people write 1e5."""
    number = real(name, value)
    if number < least or not number.is_integer():
        raise ValueError(f"{name} is {value!r}; give a whole number, {least} or more.")
    return int(number)


def finite(name: str, value: Any) -> float:
    number = real(name, value)
    if math.isinf(number):
        raise ValueError(f"{name} is {value!r}; give a finite number.")
    return number


def function(name: str, value: Any) -> Callable[..., Any]:
    if not callable(value):
        raise TypeError(f"{name} is {value!r}; give the function itself, without calling it.")
    return value


def writable(name: str, value: Any) -> Path:
    """Return `value` as the path of a file that can be written, before any work depends on that."""
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} is {value!r}; give the path of a file.")
    path = Path(value).expanduser().absolute()
    if obstacle := _obstacle(path.resolve()):
        raise ValueError(
            f"{name} is {str(path)!r}, which cannot be written ({obstacle}); give a file in a "
            "folder that exists and is writable."
        )
    return path


def _obstacle(path: Path) -> str | None:
    if path.exists() and not path.is_file():  # Saving would replace a device or a pipe.
        return "It is no regular file"
    if path.exists() and not os.access(path, os.W_OK):
        return "It is read-only"
    try:
        # Only trying shows what the system allows. Saving, too, begins with a longer name.
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=path.name):
            return None
    except OSError as error:
        return error.strerror


def generator(rng: Any) -> np.random.Generator:
    """A generator of our own, so that what else draws from `rng` cannot change a run."""
    if isinstance(rng, jax.Array) and jax.dtypes.issubdtype(rng.dtype, jax.dtypes.prng_key):
        rng = jax.random.key_data(rng)
    rng = rng.tolist() if isinstance(rng, jax.Array) else rng
    try:
        return np.random.default_rng(np.random.default_rng(rng).integers(2**63, size=4))
    except TypeError, ValueError:
        raise TypeError(
            f"rng is {rng!r}; give a whole number, 0 or more, or a numpy.random.Generator."
        ) from None
