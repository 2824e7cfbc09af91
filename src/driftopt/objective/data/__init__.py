"""Reads `data` and `batch_size`."""

from collections.abc import Iterable
from typing import Any

import jax

from driftopt.objective.data.arrays import Arrays
from driftopt.objective.data.batches import Block, is_column, needs_64_bits, rows_of, shape_of
from driftopt.objective.data.source import Source

__all__ = ["Arrays", "Block", "Data", "Source", "needs_64_bits", "read_data", "rows_of", "shape_of"]


type Data = Arrays | Source


def read_data(data: Any, batch_size: Any) -> Data | None:
    """Tell arrays from a source of batches, and check them."""
    if data is None:
        if batch_size is not None:
            raise ValueError(f"batch_size is {batch_size!r}, but there is no data; give both.")
        return None
    if type(data) is list and batch_size is None and not is_column(data):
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
