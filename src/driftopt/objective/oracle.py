"""Gradients for Langevin dynamics, in the dtype of `x0`: exact ones, or those of minibatches."""

import copy
import math
import threading
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from driftopt.objective.compiler import default_device, place
from driftopt.objective.convention import first_call, trace_if_possible
from driftopt.objective.data import Data, needs_64_bits, shape_of
from driftopt.objective.differences import difference_gradient, take_differences
from driftopt.objective.domain import Domain
from driftopt.objective.function import Function
from driftopt.objective.plain import Plain, Tally
from driftopt.objective.program import Program
from driftopt.objective.space import Space
from driftopt.objective.tracing import Traced, Untraceable, trace_function


class Oracle:
    """The objective as a program for each shape of batch or, failing that, as plain calls."""

    def __init__(
        self, function: Function, domain: Domain, data: Data | None, x: np.ndarray, jit: bool | None
    ) -> None:
        """Make a first call, at `x`, with JAX as the caller has set it."""
        self._domain, self.data, self.dtype = domain, data, function.layout.dtype
        self.device, self.number, self.abandoned = default_device(), 0, threading.Event()
        caller_x64, wide = bool(jax.enable_x64.value), self.dtype == np.float64
        function = replace(function, x64=wide or caller_x64, narrow=not wide)
        if data:  # A loss that only uses operators would otherwise pass for NumPy code.
            uses_jax = not function.jac and (
                data.holds_jax_arrays or domain.layout.holds_jax_arrays
            )
            x64 = function.x64 or needs_64_bits(data.first)
            function = replace(function.on(data.first), needs_jax_arrays=uses_jax, x64=x64)
        self._plain = plain = Plain(function, Tally())
        try:
            self.first_value = first_call(plain, x, caller_x64=caller_x64)
        except Exception as error:
            if data and (shape := getattr(plain.returned, "shape", ())):
                raise ValueError(
                    f"The objective returned an array of shape {shape} for one batch, and not one "
                    "number. Return the mean of the rows' losses."
                ) from None
            _describe_batch(error, data and data.first)
            raise
        traced, self.why_plain = trace_if_possible(
            plain, x, jit, caller_x64=caller_x64, dtype=self.dtype
        )
        if data and self.why_plain:
            _refuse_text(data.first)
        self.function, self.start = plain.function, x
        self.is_compiled = bool(traced and traced.gradient)
        self._traces: dict[Hashable, Traced | None] = {
            shape_of(data and data.first): self._placed(traced)
        }

    @cached_property
    def space(self) -> Space:
        """Only finite differences need it, and it takes a second for ten million coordinates."""
        return Space(self._domain)

    @property
    def calls(self) -> int:
        """How many plain calls there have been."""
        return self._plain.ledger.nfev

    @property
    def has_gradient(self) -> bool:
        return self.is_compiled or bool(self.function.jac)

    @property
    def gradient_cost(self) -> int:
        """The most evaluations that a value and its gradient take."""
        return 1 if self.has_gradient else 2 * self.space.dimension + 1

    def shard(self, number: int, device: Any, abandoned: threading.Event) -> Oracle:
        """A copy on another device, whose steps end when `abandoned` is set."""
        twin = copy.copy(self)
        twin.device, twin.number, twin.abandoned = device, number, abandoned
        twin._traces = {shape: twin._placed(traced) for shape, traced in self._traces.items()}
        return twin

    def traced(self, batch: Any = None) -> Traced | None:
        """Programs for batches of this shape, with their constants on the device."""
        shape = shape_of(batch)
        if self.is_compiled and shape not in self._traces:
            try:
                self._traces[shape] = self._placed(
                    trace_function(self.function.on(batch), self.dtype)
                )
            except Untraceable:  # A plain call will show why.
                self._traces[shape] = None
        return self._traces.get(shape)

    def value(self, x: np.ndarray, batch: Any = None) -> float:
        """By a plain call."""
        try:
            return self._on(batch).values(x[None].astype(float))[0]
        except Exception as error:
            _describe_batch(error, batch)
            raise

    def evaluate(self, x: np.ndarray, batch: Any = None) -> tuple[float, np.ndarray]:
        """By plain calls: the value, and the user's `jac` or central differences."""
        if not np.isfinite(x).all():
            return math.nan, x
        plain, x = self._on(batch), x.astype(float)
        (value,), (gradient,) = plain.evaluate(x[None], [math.inf])
        if gradient is None and not math.isnan(value):
            space = self.space
            z = space.to_z(x)
            step = np.finfo(self.dtype).eps ** (1 / 3) * np.maximum(np.abs(z), space.width / 2)
            request = difference_gradient(space, z, value, step, central=True)
            gradient = space.spread(take_differences(plain.values, space, {0: request})[0])
        return value, np.full(len(x), math.nan) if gradient is None else gradient

    def _on(self, batch: Any) -> Plain:
        if self.data:  # It gets a copy, which it may keep or change.
            self._plain.function = self.function.on(jax.tree.map(np.array, batch))
        return self._plain

    def _placed(self, traced: Traced | None) -> Traced | None:
        if traced is None or traced.gradient is None:
            return None
        with jax.enable_x64(True):
            value, gradient = (
                Program(program.jaxpr, place(program.constants, self.device))
                for program in (traced.value, traced.gradient)
            )
        return Traced(value, gradient, traced.key)


def _describe_batch(error: Exception, batch: Any) -> None:
    if batch is not None:
        shapes = jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", batch)
        error.add_note(f"The batch was NumPy arrays: {shapes}. Its number of rows may vary.")


def _refuse_text(batch: Any) -> None:
    for path, leaf in jax.tree.leaves_with_path(batch):
        if leaf.dtype.kind in "OSUMm" or leaf.dtype.names:
            raise TypeError(
                f"data{jax.tree_util.keystr(path)} has dtype {leaf.dtype}, which JAX cannot take. "
                "Leave it out, or give its columns as arrays of numbers."
            )
