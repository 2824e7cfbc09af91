"""Finds out how the objective wants to be called, by calling it. Tracing alone can mislead."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from driftopt.objective.function import Function
from driftopt.objective.plain import Plain
from driftopt.objective.tracing import Traced, Untraceable, trace_function

# JAX's ways of saying that float32 and float64 do not mix.
_DTYPE_COMPLAINTS = ("float32", "float16")


def first_call(plain: Plain, x: np.ndarray, *, caller_x64: bool) -> float:
    """Evaluate `x`, changing `plain.function` until it is a convention that works."""
    while True:
        try:
            (value,) = plain.values(x[None])
        except Exception as error:
            remedy = _remedy(plain.function, error, caller_x64)
            if remedy is None:
                raise
            plain.function = remedy
        else:
            plain.function = plain.function.settled(plain.returned)
            return value


def trace_if_possible(
    plain: Plain, x: np.ndarray, jit: bool | None, *, caller_x64: bool, dtype: Any = float
) -> tuple[Traced | None, str]:
    """After the first call: the traced objective, and if it uses JAX but is not compiled, why."""
    uses_jax = isinstance(plain.returned, jax.Array)
    if not (jit or (jit is None and uses_jax and not plain.function.jac)):
        return None, ""
    try:
        traced = trace_function(plain.function, dtype)
        if plain.function.x64 and not caller_x64 and "random_bits" in traced.value.primitives:
            # The same key draws other numbers in float64, so the first value was not the user's.
            plain.function = replace(plain.function, x64=False, narrow=True)
            plain.ledger.forget()
            plain.values(x[None])
            traced = trace_function(plain.function, dtype)
    except Untraceable as error:
        if jit:
            raise TypeError(
                f"jit=True, but the objective cannot be compiled: {error}. "
                "Write it with jax.numpy and without side effects, or leave jit out."
            ) from error.__cause__
        return None, str(error)
    return traced, "" if traced.gradient else "JAX cannot differentiate it"


def _remedy(function: Function, error: Exception, caller_x64: bool) -> Function | None:
    lacks_at = (
        isinstance(error, AttributeError)
        and isinstance(error.obj, np.ndarray)
        and hasattr(jax.Array, error.name or "")
    )
    indexed_by_tracer = isinstance(error, jax.errors.TracerArrayConversionError)
    if (lacks_at or indexed_by_tracer) and not function.needs_jax_arrays:
        return replace(function, needs_jax_arrays=True)
    mixed = isinstance(error, TypeError) and any(word in str(error) for word in _DTYPE_COMPLAINTS)
    if mixed and not function.narrow:
        return replace(function, x64=caller_x64, narrow=True)
    return None
