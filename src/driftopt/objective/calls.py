"""A traced function as compiled calls, for searches that are not compiled themselves."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from driftopt.objective.compiler import compile_function, default_device, place
from driftopt.objective.function import Function
from driftopt.objective.layout import Layout
from driftopt.objective.tracing import Traced, trace_function


def as_compiled_calls(function: Function, traced: Traced) -> Function:
    """The same function, of flat vectors, with its derivative as `jac` if JAX has one."""
    return replace(
        function,
        fun=_Call(function, "value", traced),
        jac=_Call(function, "gradient", traced) if traced.gradient else False,
        layout=Layout(np.zeros(function.layout.size)),
        args=(),
        vectorized=False,
        x64=True,
        narrow=False,
        needs_jax_arrays=False,
    )


class _Call:
    def __init__(self, function: Function, part: str, traced: Traced | None = None) -> None:
        traced, device = traced or trace_function(function), default_device()
        self._function, self._part, program = function, part, getattr(traced, part)

        def last(constants: list[Any], x: jax.Array) -> jax.Array:
            return program(constants, x)[-1]

        self._constants = place(program.constants, device)
        arguments = self._constants, np.zeros(program.input.shape)
        self._call = compile_function(
            (part, "call", traced.key), last, *arguments, device=device, small=False
        )

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self._call(self._constants, x))

    def __reduce__(self) -> Any:
        return _Call, (self._function, self._part)  # A worker compiles it for itself.
