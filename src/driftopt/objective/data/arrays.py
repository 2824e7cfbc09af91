"""Data as arrays. Rows are gathered on the host, so a step costs the same for any number."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from driftopt import checks
from driftopt.objective.data.batches import (
    Block,
    as_arrays,
    capacity_for,
    is_array,
    native,
    rows_of,
)

_DEFAULT_BATCH_SIZE = 32


class Arrays:
    """A pytree of arrays with a shared first axis, in memory or mapped from a file."""

    endless = False

    def __init__(self, data: Any, batch_size: Any) -> None:
        self._arrays = as_arrays(data, "data")
        self.rows = rows_of(self._arrays)
        self.holds_jax_arrays = any(
            isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(data, is_leaf=is_array)
        )
        wanted = min(_DEFAULT_BATCH_SIZE, self.rows) if batch_size is None else batch_size
        self._size = checks.count("batch_size", wanted)
        if self._size > self.rows:
            raise ValueError(
                f"batch_size is {self._size:,}, but data has only {self.rows:,} rows along its "
                "first axis; give at most that many."
            )
        self.batches = self.rows // self._size
        # A sweep takes one row from each stretch for each batch, in case the rows are sorted.
        self._stretches = np.arange(self._size) * self.rows // self._size
        self._shifts = np.random.default_rng(0).integers(self.batches, size=self._size)
        self.first = self._at(self._rows_of_batches(0, 1)[0])

    def measure(self, batches: float = math.inf, seconds: float = math.inf) -> None:
        """Arrays know their size."""

    def draw(self, rng: np.random.Generator, chains: int, steps: int) -> Block:
        """For some steps, a batch for each chain: with replacement, unless it is all the rows."""
        shape = capacity_for(self.first, chains), chains, self._size
        if self._size == self.rows:
            rows = np.broadcast_to(np.arange(self.rows), shape)
        else:
            rows = rng.integers(self.rows, size=shape)
        return Block(self._at(rows), shape[0])

    def sweep(self) -> Iterator[Block]:
        """Every row once. Those left over join the last batch."""
        is_longer = np.diff(self._stretches, append=self.rows) > self.batches
        left_over = self._stretches[is_longer] + self.batches
        even, capacity = self.batches - bool(len(left_over)), capacity_for(self.first)
        for first in range(0, even, capacity):
            rows = self._rows_of_batches(first, capacity)
            yield Block(self._at(rows), min(capacity, even - first), rows)
        if len(left_over):
            rows = np.append(self._rows_of_batches(even, 1), left_over)[None]
            yield Block(self._at(rows), 1, rows)

    def _rows_of_batches(self, first: int, count: int) -> np.ndarray:
        numbers = np.arange(first, first + count)[:, None]
        return self._stretches + (numbers + self._shifts) % self.batches

    def _at(self, rows: np.ndarray) -> Any:
        return jax.tree.map(lambda leaf: _take(leaf, rows), self._arrays)


def _take(leaf: np.ndarray, rows: np.ndarray) -> np.ndarray:
    # `take` is the quicker, but would first copy the whole of any other array.
    plain = leaf.flags.c_contiguous and leaf.flags.aligned
    return native(leaf.take(rows, axis=0, mode="clip") if plain else leaf[rows])
