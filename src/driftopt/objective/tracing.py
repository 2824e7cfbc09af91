"""Turns the objective into programs for its value and its gradient, if that is faithful."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from cachetools import LRUCache, cached

from driftopt.objective.compiler import remember
from driftopt.objective.function import Function
from driftopt.objective.program import Program, trace


class Untraceable(Exception):
    """The objective cannot be compiled. The message says why."""


@dataclass(frozen=True)
class Traced:
    """The objective as programs of one flat vector."""

    value: Program
    gradient: Program | None  # It gives the value too. None if JAX cannot differentiate it.
    key: Any  # Equal only if the same compiled code serves.


def trace_function(function: Function, dtype: Any = float) -> Traced:
    """Trace the objective as it is now. Raises `Untraceable`."""
    with jax.enable_x64(function.x64):
        x = jax.ShapeDtypeStruct((function.layout.size,), jax.dtypes.canonicalize_dtype(dtype))
        retrace = _tracer(function, x)
        value = retrace(_value)
        _check_steady(value.identity, lambda: retrace(_value))
        if function.jac:
            gradient = retrace(_value_and_jac)
            return Traced(value, gradient, (value.fingerprint, gradient.fingerprint))
        try:
            return _differentiate(value)
        except ValueError, TypeError, NotImplementedError:
            return Traced(value, None, value.fingerprint)


@cached(LRUCache(maxsize=64), key=lambda identity, again: identity, lock=threading.Lock())
def _check_steady(identity: Hashable, again: Callable[[], Program]) -> None:
    """Trace a second time, unless an earlier search has seen this very trace twice."""
    if again().identity != identity:
        raise Untraceable("it changes from one call to the next")


def _tracer(function: Function, x: Any) -> Callable[[Callable[..., Any]], Program]:
    """Numbers in `args` become inputs, so that new ones need no compiling, if the code allows.

    The arrays of a batch are always inputs, and the last.
    """
    leaves, structure = jax.tree.flatten(function.args)
    batch = range(len(jax.tree.leaves(function.args[: function.batched])))
    choices = dict.fromkeys(
        (*(i for i, leaf in enumerate(leaves) if _kind(leaf) in kinds and i not in batch), *batch)
        for kinds in (("f", "c", "i", "u"), ("f", "c"), ())
    )
    remaining = list(choices)

    def retrace(form: Callable[..., Any]) -> Program:
        def call(x: jax.Array, *inputs: Any) -> Any:
            given = dict(zip(remaining[0], inputs, strict=True))
            args = jax.tree.unflatten(
                structure, [given.get(i, old) for i, old in enumerate(leaves)]
            )
            return form(function, function.argument(x[None] if function.vectorized else x), args)

        while True:
            try:
                return trace(call, x, *(leaves[i] for i in remaining[0]))
            except Exception as error:  # A plain call worked, so this is no bug of the user's.
                del remaining[0]
                if not remaining:
                    raise Untraceable(f"tracing it raised {type(error).__name__}") from error

    return retrace


def _kind(leaf: Any) -> str | None:
    # Subclasses, such as masked arrays, mean more than their numbers.
    plain = type(leaf) in (int, float, np.ndarray) or isinstance(leaf, np.number)
    return np.asarray(leaf).dtype.kind if plain else None


def _value(function: Function, argument: Any, args: tuple[Any, ...]) -> jax.Array:
    value = function.output(function.split(function.fun(argument, *args))[0], jnp)
    return value if jnp.issubdtype(value.dtype, jnp.floating) else value.astype(float)


def _value_and_jac(function: Function, argument: Any, args: tuple[Any, ...]) -> Any:
    value, gradient = function.split(function.fun(argument, *args))
    if callable(function.jac):
        gradient = function.jac(argument, *args)
    return function.output(value, jnp), function.flat_gradient(gradient, jnp).ravel()


def _differentiate(value: Program) -> Traced:
    def derive() -> Program:
        def output(x: jax.Array, *constants: Any) -> jax.Array:
            return value(list(constants), x)[0]

        def both(x: jax.Array, *constants: Any) -> Any:
            if not (shape := value.jaxpr.outvars[0].aval.shape):
                return jax.value_and_grad(output)(x, *constants)
            # A custom backward rule, such as an ODE solver's, has no forward one.
            backward = shape < x.shape or "custom_vjp_call" in value.primitives
            jacobian = (jax.jacrev if backward else jax.jacfwd)(output)
            return output(x, *constants), jacobian(x, *constants)

        program = trace(both, value.input, *value.constants)
        return Program(program.jaxpr, program.constants[: len(program.jaxpr.constvars)])

    key: Hashable
    if any(name.startswith("custom_") for name in value.primitives):
        bare = derive()
        key = value.fingerprint, bare.fingerprint
    else:
        bare, key = remember(("gradient", value.fingerprint), derive), value.fingerprint
    return Traced(value, Program(bare.jaxpr, [*bare.constants, *value.constants]), key)
