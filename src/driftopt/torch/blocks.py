"""Lays tensors over one scratch vector, so that each operation serves many of them."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

# Numbers in a block: what stays in a CPU's cache, and what hides the cost of launching a kernel.
_CPU_BLOCK = 2**17
_DEVICE_BLOCK = 2**24


class Block(NamedTuple):
    """Consecutive pieces that fit in the scratch vector together."""

    pieces: slice  # Its place among the pieces,
    span: slice  # and among all the numbers.
    flat: Tensor
    views: list[Tensor]  # `flat` again, in the shapes of the pieces.


class Blocks:
    """Small tensors share a block, and large ones are cut into pieces along their first axis."""

    def __init__(self, tensors: list[Tensor], dtype: torch.dtype) -> None:
        limit = _CPU_BLOCK if tensors[0].is_cpu else _DEVICE_BLOCK
        self._rows = {
            index: max(1, limit * len(tensor) // tensor.numel())
            for index, tensor in enumerate(tensors)
            if tensor.numel() > limit
        }
        self.pieces = self.cut(tensors)
        runs = list(_runs([piece.numel() for piece in self.pieces], limit))
        sizes = [span.stop - span.start for _, span in runs]
        scratch = torch.empty(max(sizes), dtype=dtype, device=tensors[0].device)
        self._blocks = [
            Block(pieces, span, scratch[:size], views_like(self.pieces[pieces], scratch[:size]))
            for (pieces, span), size in zip(runs, sizes, strict=True)
        ]

    def __iter__(self) -> Iterator[Block]:
        return iter(self._blocks)

    def cut(self, tensors: list[Tensor]) -> list[Tensor]:
        """The pieces of tensors that are shaped like ours."""
        pieces = list(tensors)
        for index in reversed(self._rows):
            pieces[index : index + 1] = tensors[index].split(self._rows[index])
        return pieces


def views_like(tensors: list[Tensor], flat: Tensor) -> list[Tensor]:
    """Consecutive parts of `flat`, in the shapes of `tensors`."""
    parts = flat.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def _runs(sizes: list[int], limit: int) -> Iterator[tuple[slice, slice]]:
    first = start = stop = 0
    for index, size in enumerate(sizes):
        if stop + size - start > limit and stop > start:
            yield slice(first, index), slice(start, stop)
            first, start = index, stop
        stop += size
    yield slice(first, len(sizes)), slice(start, stop)
