"""The traced objective on its device, and the pace at which it can be evaluated."""

import copy
import math
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from driftopt.objective.compiler import SMALL, compile_function, place, slice_size
from driftopt.objective.ledger import Ledger
from driftopt.objective.program import Program
from driftopt.objective.space import Space
from driftopt.objective.tracing import Traced


class Compiled:
    """Values at many points in one call, and the gradient's program for an engine to fuse."""

    def __init__(self, traced: Traced, space: Space, ledger: Ledger, device: Any) -> None:
        assert traced.gradient is not None
        self.traced, self.key, self.device = traced, traced.key, device
        self.chart, value, gradient = place(
            (space.chart, traced.value.constants, traced.gradient.constants), self.device
        )
        self.gradient = Program(traced.gradient.jaxpr, gradient)
        self._value = Program(traced.value.jaxpr, value)
        self._ledger = ledger
        self._pace = math.inf
        # The last row holds the number of points. Every call pays to copy all the rows.
        self._batch = np.zeros(
            (int(np.clip(2**13 // space.dimension, 1, 32)) + 1, traced.value.input.shape[0])
        )
        self._values = compile_function(
            ("values", self.key),
            self._loop,
            self._batch,
            value,
            device=self.device,
            small=space.dimension <= SMALL,
        )

    def with_ledger(self, ledger: Ledger) -> Compiled:
        """The same code and constants, for another run."""
        twin = copy.copy(self)
        twin._ledger, twin._batch = ledger, self._batch.copy()
        return twin

    def affordable(self) -> int:
        """How many evaluations fit in one slice."""
        return slice_size(self._pace, self._ledger.max_time - self._ledger.seconds)

    def took(self, seconds: float, evaluations: int) -> None:
        self._pace = seconds / evaluations

    def values(self, points: np.ndarray) -> list[float]:
        """The value at each row of `points`."""
        values: list[float] = []
        while len(values) < len(points):
            room = min(len(self._batch) - 1, self.affordable())
            batch = points[len(values) :][: self._ledger.grant(room)]
            self._batch[: len(batch)] = batch
            self._batch[-1, 0] = len(batch)
            began = time.perf_counter()
            found = np.asarray(self._values(self._batch, self._value.constants))[: len(batch)]
            self.took(time.perf_counter() - began, len(batch))
            values += found.tolist()
            self._ledger.record_many(batch, values[-len(batch) :])
        return values

    def _loop(self, batch: jax.Array, constants: list[Any]) -> jax.Array:
        def evaluate(row: jax.Array, values: jax.Array) -> jax.Array:
            return values.at[row].set(self._value(constants, batch[row])[0].astype(float))

        return jax.lax.fori_loop(0, batch[-1, 0].astype(int), evaluate, jnp.zeros(len(batch)))
