"""Reads `data` and `batch_size`, and hands out batches in blocks that compiled loops can take.

Batches are gathered on the host, so the cost of a step does not depend on the size of the data,
and nothing is read that is not used.
"""

import contextlib
import itertools
import math
import reprlib
import time
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from operator import length_hint
from typing import Any, NamedTuple

import jax
import numpy as np

from driftopt import checks
from driftopt.objective.layout import detached

_DEFAULT_BATCH_SIZE = 32
# A block stays in the processor's cache between being gathered and being used.
_BLOCK_BYTES = 2**19
_BLOCK_STEPS = 1024
# But each call has a cost that grows with the batch, so large ones too come several to a block.
_FEW_STEPS, _FEW_STEPS_BYTES = 16, 2**23
# Of a source, this much is kept in memory to judge points on.
_SAMPLE_ROWS = 2**16
_SAMPLE_BYTES = 2**28
_SAMPLE_PASSES = 32
# The most that rounding may change a column, as a share of its range.
_BLUR = 1e-5


class Block(NamedTuple):
    """Batches of one shape, stacked along a new first axis. The first `size` are filled in."""

    batches: Any
    size: int
    rows: Any = None  # In a sweep, the number in the data of each batch's rows.

    def batch(self, *index: int) -> Any:
        return jax.tree.map(lambda leaf: leaf[index], self.batches)


class Arrays:
    """A pytree of arrays with a shared first axis, in memory or mapped from a file."""

    endless = False

    def __init__(self, data: Any, batch_size: Any) -> None:
        self._arrays = _as_arrays(data, "data")
        self.rows = rows_of(self._arrays)
        self.holds_jax_arrays = any(
            isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(data, is_leaf=_is_array)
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
        shape = _capacity(self.first, chains), chains, self._size
        if self._size == self.rows:
            rows = np.broadcast_to(np.arange(self.rows), shape)
        else:
            rows = rng.integers(self.rows, size=shape)
        return Block(self._at(rows), shape[0])

    def sweep(self) -> Iterator[Block]:
        """Every row once. Those left over join the last batch."""
        is_longer = np.diff(self._stretches, append=self.rows) > self.batches
        left_over = self._stretches[is_longer] + self.batches
        even, capacity = self.batches - bool(len(left_over)), _capacity(self.first)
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

        most = min(
            _SAMPLE_ROWS / rows_of(self.first), _SAMPLE_BYTES / max(_bytes_of(self.first), 1)
        )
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
                all(keeps_all(self._read()) for _ in range(_SAMPLE_PASSES - 2))
        self.endless = len(sample) > len(self._everything)
        self.rows, self.batches = sum(map(rows_of, sample)), len(sample)
        self._sample = list(_blocks(sample))

    def draw(self, rng: np.random.Generator, chains: int, steps: int) -> Block:
        """For at most `steps` steps, the next batch for each chain."""
        drawn = [self._next_step or self._step(chains, rng)]
        self._next_step, shape = None, shape_of(drawn[0][0])
        capacity = _capacity(drawn[0][0], chains)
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
            yield jax.tree.map(lambda leaf: _native(leaf.copy()), _as_arrays(batch, "A batch"))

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


type Data = Arrays | Source


def read_data(data: Any, batch_size: Any) -> Data | None:
    """Tell arrays from a source of batches, and check them."""
    if data is None:
        if batch_size is not None:
            raise ValueError(f"batch_size is {batch_size!r}, but there is no data; give both.")
        return None
    if type(data) is list and batch_size is None and not _is_column(data):
        if not any(hasattr(item, "shape") for item in data):
            return Source(data)
        raise ValueError(
            "data is a list of arrays, which may be columns or batches. For columns, give a tuple "
            "or a batch_size. For batches, put each array in a tuple."
        )
    if jax.tree_util.is_tree_node(type(data)) or isinstance(data, str) or hasattr(data, "shape"):
        return Arrays(data, batch_size)
    if batch_size is not None or not isinstance(data, Iterable):
        raise TypeError(
            f"data is a {type(data).__name__}. Give arrays and a batch_size, or else a source of "
            "batches, such as a DataLoader, and no batch_size."
        )
    return Source(data)


def rows_of(batch: Any) -> int:
    return len(jax.tree.leaves(batch)[0])


def needs_64_bits(batch: Any) -> bool:
    """Whether JAX's usual 32 bits would blur a column, as they do timestamps."""
    for leaf in jax.tree.leaves(batch):
        if leaf.dtype.kind in "fiu" and leaf.itemsize == 8:
            with np.errstate(all="ignore"):
                error = np.abs(leaf - leaf.astype(f"{leaf.dtype.kind}4").astype(leaf.dtype))
                spread = np.ptp(leaf, axis=0) if leaf.dtype.kind == "f" else 0
                varies = (spread > 0) | (leaf.dtype.kind != "f")
                if (varies & (error > _BLUR * spread)).any():
                    return True
    return False


def shape_of(batch: Any) -> Hashable:
    """Equal for batches that one compiled program serves."""
    leaves, structure = jax.tree.flatten(batch)
    return structure, *((leaf.shape, leaf.dtype) for leaf in leaves)


def _as_arrays(tree: Any, name: str) -> Any:
    arrays = jax.tree.map(_as_array, tree, is_leaf=_is_array)
    lengths = {}
    for path, leaf in jax.tree.leaves_with_path(arrays):
        if leaf.ndim == 0:
            raise TypeError(
                f"{name}{jax.tree_util.keystr(path)} is {reprlib.repr(leaf.item())}, and not a "
                "dense array of rows. Give whole columns, as in data=(X, y), and not a list of "
                "examples. Anything else belongs in args."
            )
        lengths[path] = len(leaf)
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{jax.tree_util.keystr(p)} has {n:,}" for p, n in lengths.items())
        raise ValueError(f"{name} needs the same number of rows in every array, but {listed}.")
    if not any(lengths.values()):
        raise ValueError(f"{name} is empty; give at least one row.")
    return arrays


def _as_array(leaf: Any) -> np.ndarray:
    if np.ma.is_masked(leaf):  # The number under a mask is no value.
        return leaf.astype(float).filled(np.nan)
    array = np.asarray(detached(leaf))
    if array.dtype == object and array.ndim:  # As from a table with columns of several types.
        with contextlib.suppress(TypeError, ValueError):
            return array.astype(float)
    return array


def _native(leaf: np.ndarray) -> np.ndarray:
    """JAX refuses the byte order of formats such as FITS."""
    return leaf.astype(leaf.dtype.newbyteorder("="), copy=False)


def _is_array(node: Any) -> bool:
    return _is_column(node) or not jax.tree_util.is_tree_node(type(node))


def _is_column(node: Any) -> bool:
    """A list of numbers, or of such lists, is an array and not a container."""
    return type(node) is list and (not node or np.isscalar(node[0]) or _is_column(node[0]))


def _take(leaf: np.ndarray, rows: np.ndarray) -> np.ndarray:
    # `take` is the quicker, but would first copy the whole of any other array.
    plain = leaf.flags.c_contiguous and leaf.flags.aligned
    return _native(leaf.take(rows, axis=0, mode="clip") if plain else leaf[rows])


def _bytes_of(batch: Any) -> int:
    return sum(leaf.nbytes for leaf in jax.tree.leaves(batch))


def _capacity(batch: Any, chains: int = 1) -> int:
    size = max(chains * _bytes_of(batch), 1)
    return max(
        min(_BLOCK_BYTES // size, _BLOCK_STEPS), min(_FEW_STEPS_BYTES // size, _FEW_STEPS), 1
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
        return _stacked(list(alike), _capacity(alike[0]))._replace(rows=rows)

    waiting: dict[Hashable, list[Any]] = defaultdict(list)
    first = 0
    for batch in batches:
        alike = waiting[shape_of(batch)]
        alike.append((batch, range(first, first := first + rows_of(batch))))
        if len(alike) == _capacity(batch):
            yield block(waiting.pop(shape_of(batch)))
    yield from map(block, waiting.values())


def _checksum(batches: list[Any]) -> int:
    """Equal for the same rows in any order."""
    leaves = jax.tree.leaves(batches)
    return sum(zlib.crc32(np.asarray(row).tobytes()) for leaf in leaves for row in leaf)
