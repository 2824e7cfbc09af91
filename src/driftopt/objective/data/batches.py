"""Batches as pytrees of NumPy arrays, and blocks of them that a compiled loop can take."""

import contextlib
import reprlib
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import numpy as np

from driftopt.objective.layout import detached

# A block stays in the processor's cache between being gathered and being used.
_BLOCK_BYTES = 2**19
_BLOCK_STEPS = 1024
# But each call has a cost that grows with the batch, so large ones too come several to a block.
_FEW_STEPS, _FEW_STEPS_BYTES = 16, 2**23
# The most that rounding may change a column, as a share of its range.
_BLUR = 1e-5


class Block(NamedTuple):
    """Batches of one shape, stacked along a new first axis. The first `size` are filled in."""

    batches: Any
    size: int
    rows: Any = None  # In a sweep, the number in the data of each batch's rows.

    def batch(self, *index: int) -> Any:
        return jax.tree.map(lambda leaf: leaf[index], self.batches)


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


def bytes_of(batch: Any) -> int:
    return sum(leaf.nbytes for leaf in jax.tree.leaves(batch))


def capacity_for(batch: Any, chains: int = 1) -> int:
    size = max(chains * bytes_of(batch), 1)
    return max(
        min(_BLOCK_BYTES // size, _BLOCK_STEPS), min(_FEW_STEPS_BYTES // size, _FEW_STEPS), 1
    )


def as_arrays(tree: Any, name: str) -> Any:
    arrays = jax.tree.map(_as_array, tree, is_leaf=is_array)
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


def native(leaf: np.ndarray) -> np.ndarray:
    """JAX refuses the byte order of formats such as FITS."""
    return leaf.astype(leaf.dtype.newbyteorder("="), copy=False)


def is_array(node: Any) -> bool:
    return is_column(node) or not jax.tree_util.is_tree_node(type(node))


def is_column(node: Any) -> bool:
    """A list of numbers, or of such lists, is an array and not a container."""
    return type(node) is list and (not node or np.isscalar(node[0]) or is_column(node[0]))
