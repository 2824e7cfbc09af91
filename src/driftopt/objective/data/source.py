"""Data as an iterable of batches."""

import itertools
import math
import time
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from operator import length_hint
from typing import Any

import jax
import numpy as np

from driftopt.objective.data.batches import (
    Block,
    as_arrays,
    bytes_of,
    capacity_for,
    native,
    rows_of,
    shape_of,
)

# Of a source, this much is kept in memory to judge points on.
_SAMPLE_ROWS = 2**16
_SAMPLE_BYTES = 2**28
_SAMPLE_PASSES = 32


class Source:
    """An iterable of batches, such as a `DataLoader`. It is read again whenever it ends."""

    holds_jax_arrays = False

    def __init__(self, source: Iterable[Any]) -> None:
        self._source = source
        unread = self._read()
        self.first = next(unread, None)
        if self.first is None:
            raise ValueError("data yields no batch. If it is a used-up iterator, give a fresh one.")
        self._unread: Iterator[Any] = itertools.chain([self.first], unread)
        self._waiting: dict[Hashable, list[Any]] = defaultdict(list)
        self._next_step: Any = None
        self._dealer: np.random.Generator | None = None
        self._sample: list[Block] = []
        self._everything: list[Any] = []
        self.endless, self.rows, self.batches = False, 0, 0

    def measure(self, batches: float = math.inf, seconds: float = math.inf) -> None:
        """Settle what `sweep` covers, reading at most so many batches, for so many seconds."""
        length, deadline = length_hint(self._source), time.perf_counter() + seconds
        sample: list[Any] = []

        def keeps_all(unread: Iterator[Any]) -> bool:
            for batch in unread:
                sample.append(batch)
                is_full = len(sample) >= min(batches, most) or time.perf_counter() > deadline
                if is_full and len(sample) != length:
                    return False
            return True

        most = min(_SAMPLE_ROWS / rows_of(self.first), _SAMPLE_BYTES / max(bytes_of(self.first), 1))
        if length > most or not keeps_all(self._unread):
            if length:
                self.rows, self.batches = length * rows_of(self.first), length
                return
        else:
            self._everything = sample.copy()
            again = list(self._read())
            # Augmenting, or dropping the last batch of a shuffle, gives other rows on each pass.
            if again and _checksum(again) != _checksum(sample):
                sample += again
                for _ in range(_SAMPLE_PASSES - 2):
                    if not keeps_all(self._read()):
                        break
        self.endless = len(sample) > len(self._everything)
        self.rows, self.batches = sum(map(rows_of, sample)), len(sample)
        self._sample = list(_blocks(sample))

    def draw(self, rng: np.random.Generator, chains: int, steps: int) -> Block:
        """For at most `steps` steps, the next batch for each chain."""
        drawn = [self._next_step or self._step(chains, rng)]
        self._next_step, shape = None, shape_of(drawn[0][0])
        capacity = capacity_for(drawn[0][0], chains)
        while len(drawn) < min(steps, capacity):
            step = self._step(chains, rng)
            if shape_of(step[0]) != shape:
                self._next_step = step
                break
            drawn.append(step)
        return _stacked([_stacked(step, chains).batches for step in drawn], capacity)

    def sweep(self) -> Iterator[Block]:
        """Every batch once, or of an endless source, one fixed sample."""
        return iter(self._sample) if self._sample else _blocks(self._read())

    def _read(self) -> Iterator[Any]:
        # Copies, because some sources fill the same buffer again.
        for batch in self._source:
            yield jax.tree.map(lambda leaf: native(leaf.copy()), as_arrays(batch, "A batch"))

    def _step(self, chains: int, rng: np.random.Generator) -> list[Any]:
        """The next batches of one shape, one for each chain."""
        self._dealer = self._dealer or rng  # Later ones depend on how the steps were sliced.
        while True:
            batch = self._next_batch()
            alike = self._waiting[shape_of(batch)]
            alike.append(batch)
            if len(alike) == chains:
                self._dealer.shuffle(alike)  # In turn, each could be left with the same few.
                return self._waiting.pop(shape_of(batch))

    def _next_batch(self) -> Any:
        for again in (self._read, self._everything.__iter__, None):
            if (batch := next(self._unread, None)) is not None:
                return batch
            if again:
                self._unread = again()
        raise ValueError(
            "data ran dry: it ended, and gave nothing when it was read again. Give arrays, or a "
            "source that can start over, such as a list or a DataLoader."
        )


def _padded(batches: np.ndarray, capacity: int) -> np.ndarray:
    if len(batches) == capacity:
        return batches
    padded = np.zeros((capacity, *batches.shape[1:]), batches.dtype)
    padded[: len(batches)] = batches
    return padded


def _stacked(batches: list[Any], capacity: int) -> Block:
    stack = jax.tree.map(lambda *leaves: _padded(np.array(leaves), capacity), *batches)
    return Block(stack, len(batches))


def _blocks(batches: Iterable[Any]) -> Iterator[Block]:
    """The batches, in another order, with those of one shape together."""

    def block(numbered: list[Any]) -> Block:
        alike, rows = zip(*numbered, strict=True)
        return _stacked(list(alike), capacity_for(alike[0]))._replace(rows=rows)

    waiting: dict[Hashable, list[Any]] = defaultdict(list)
    first = 0
    for batch in batches:
        alike = waiting[shape_of(batch)]
        alike.append((batch, range(first, first := first + rows_of(batch))))
        if len(alike) == capacity_for(batch):
            yield block(waiting.pop(shape_of(batch)))
    yield from map(block, waiting.values())


def _checksum(batches: list[Any]) -> int:
    """Equal for the same rows in any order."""
    leaves = jax.tree.leaves(batches)
    return sum(zlib.crc32(np.asarray(row).tobytes()) for leaf in leaves for row in leaf)
