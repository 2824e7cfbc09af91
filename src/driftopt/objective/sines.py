"""Stops XLA from computing one sine many times.

Its CPU backend takes sines and cosines for cheap, and copies them into every kernel that reads
them. They are not: in the gradient of three nested oscillators, the copies were most of the time.
"""

from typing import Any

import jax
from jax.extend import core
from jax.interpreters import mlir

from driftopt.objective.compiler import as_one_kernel

# A kernel of its own runs on one thread, so larger arrays are left to XLA.
_LARGEST = 2**14


def _standing_alone(original: core.Primitive) -> core.Primitive:
    """The same operation as a kernel of its own, which nothing can be fused with."""

    def call(x: jax.Array, **params: Any) -> jax.Array:
        return as_one_kernel(lambda x: [original.bind(x, **params)], x)[0]

    twin = core.Primitive(f"lone_{original.name}")
    twin.def_effectful_abstract_eval(original.abstract_eval)
    mlir.register_lowering(twin, mlir.lower_fun(original.bind, multiple_results=False))
    mlir.register_lowering(twin, mlir.lower_fun(call, multiple_results=False), platform="cpu")
    return twin


_TWINS = {original: _standing_alone(original) for original in (jax.lax.sin_p, jax.lax.cos_p)}


def computed_once(jaxpr: Any) -> Any:
    """The same program, for compiling only: it can be neither differentiated nor batched."""
    return jaxpr.replace(eqns=list(map(_rewrite, jaxpr.eqns)))


def _rewrite(equation: Any) -> Any:
    if equation.primitive.name == "jit":
        inner = equation.params["jaxpr"].map_jaxpr(computed_once)
        return equation.replace(params=equation.params | {"jaxpr": inner})
    if equation.primitive in _TWINS and equation.outvars[0].aval.size <= _LARGEST:
        return equation.replace(primitive=_TWINS[equation.primitive])
    return equation
