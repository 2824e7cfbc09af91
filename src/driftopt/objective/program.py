"""A traced function, with a fingerprint that says when its compiled code can be used again.

`jax.jit` keys on the function object, and so misses a changed global. Tracing afresh and keying on
what the trace does is always right, and lets new data of the same shape use the old code.
"""

import hashlib
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax.extend import core

# Parameters that hold the rules of custom derivatives. They cannot be compared, so a program that
# has them is identified by the trace of its derivative, where the rules are spelled out.
_RULES = {"jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees"}


@dataclass(frozen=True)
class Program:
    """A function of one vector, with all the arrays that it reads hoisted into `constants`."""

    jaxpr: Any
    constants: list[Any]

    def __call__(self, constants: list[Any], x: Any) -> list[Any]:
        split = len(self.jaxpr.constvars)
        x = x.astype(self.input.dtype)
        return jax.core.eval_jaxpr(self.jaxpr, constants[:split], x, *constants[split:])

    def on(self, constants: list[Any], x: Any, last: Any) -> list[Any]:
        """Call it with the leaves of `last`, such as a batch, in place of its last constants."""
        leaves = jax.tree.leaves(last)
        variables = self.jaxpr.invars[len(self.jaxpr.invars) - len(leaves) :]
        cast = [leaf.astype(v.aval.dtype) for leaf, v in zip(leaves, variables, strict=True)]
        return self([*constants[: len(constants) - len(cast)], *cast], x)

    @property
    def input(self) -> jax.ShapeDtypeStruct:
        aval = self.jaxpr.invars[0].aval
        return jax.ShapeDtypeStruct(aval.shape, aval.dtype)

    @cached_property
    def fingerprint(self) -> Hashable:
        """Equal for programs that differ at most in the values of their constants."""
        return _describe(self.jaxpr)

    @cached_property
    def primitives(self) -> set[str]:
        """The name of each operation in the program, however deeply nested."""
        return {equation.primitive.name for equation in _equations(self.jaxpr)}

    @cached_property
    def sizes(self) -> list[int]:
        """How many numbers the input holds, and each result along the way."""
        results = (variable for equation in _equations(self.jaxpr) for variable in equation.outvars)
        return [self.input.size, *(getattr(variable.aval, "size", 1) for variable in results)]

    @cached_property
    def epsilon(self) -> float:
        """The coarsest rounding that anything computed from the input goes through."""
        dependent, dtypes = {self.jaxpr.invars[0]}, {self.input.dtype}
        for equation in self.jaxpr.eqns:
            if any(not isinstance(v, core.Literal) and v in dependent for v in equation.invars):
                dependent.update(equation.outvars)
                dtypes.update(variable.aval.dtype for variable in equation.outvars)
        floats = [dtype for dtype in dtypes if jax.dtypes.issubdtype(dtype, np.floating)]
        return max(float(jax.dtypes.finfo(dtype).eps) for dtype in floats)

    @property
    def identity(self) -> Hashable:
        """Equal for programs that compute the same function of the same operands."""
        return self.fingerprint, *map(_digest, self.constants[: len(self.jaxpr.constvars)])


def trace(fun: Callable[..., Any], x: Any, *operands: Any) -> Program:
    """Trace `fun(x, *operands)`, as it is now."""
    # The new wrapper defeats JAX's own cache of traces.
    closed = jax.make_jaxpr(lambda *inputs: fun(*inputs))(x, *operands)
    return Program(closed.jaxpr, [*closed.consts, *operands])


def _describe(jaxpr: Any) -> Hashable:
    inputs = (*jaxpr.constvars, *jaxpr.invars)
    numbers = {variable: i for i, variable in enumerate(inputs)}

    def name(atom: Any) -> Hashable:
        return _digest(atom.val) if isinstance(atom, core.Literal) else numbers[atom]

    description: list[Hashable] = [variable.aval for variable in inputs]
    for equation in jaxpr.eqns:
        parameters = [(k, _parameter(v)) for k, v in equation.params.items() if k not in _RULES]
        description.append((equation.primitive, *map(name, equation.invars), *parameters))
        for variable in equation.outvars:
            numbers[variable] = len(numbers)
    return (*description, *map(name, jaxpr.outvars))


def _parameter(value: Any) -> Hashable:
    if isinstance(value, core.ClosedJaxpr):  # Constants of nested programs are compiled in.
        return (_describe(value.jaxpr), *map(_digest, value.consts))
    if isinstance(value, core.Jaxpr):
        return _describe(value)
    if isinstance(value, tuple | list):
        return tuple(map(_parameter, value))
    return value if isinstance(value, Hashable) else object()


def _digest(value: Any) -> Hashable:
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    array = np.asarray(value)
    data = array.tobytes()
    return array.dtype, array.shape, hashlib.blake2b(data).digest() if array.ndim else data


def _equations(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in core.jaxprs_in_params(equation.params):
            yield from _equations(inner)
