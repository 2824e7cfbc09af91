"""Streams of standard normals that depend on a key alone, and never on a global generator."""

import hashlib

import numpy as np
import torch
from scipy.special import ndtri

type Key = tuple[int | None, ...]

# The normal distribution is cut into slices of equal probability, which 16 random bits can index.
_SLICES = 2**16
# So many of the outermost, half on each side, are too wide for one value to stand for them.
_TAIL_SLICES = 2**7
# Each slice's median, turned so that the tails come first.
_MEDIANS = torch.from_numpy(
    np.roll(ndtri((np.arange(_SLICES) + 0.5) / _SLICES), _TAIL_SLICES // 2).astype(np.float32)
)
# Few enough numbers at a time that they stay in the cache beside the table.
_BATCH = 2**17


class TableNoise:
    """For the CPU: a table of quantiles out to 3.1 sigma, and exact draws from there to 9.

    PyTorch's CPU generator takes twice as long. It also keeps only 32 bits of a seed, so that two
    of 100,000 steps would probably share their noise.
    """

    def __init__(self, dtype: torch.dtype) -> None:
        self._medians = _MEDIANS.to(dtype)
        self._bits = np.random.SFC64()
        self._uniform = np.random.Generator(self._bits).random
        self._state = self._bits.state
        self._indices = np.empty(_BATCH, np.int32)

    def seek(self, key: Key) -> None:
        """Go to the start of the stream that `key` names."""
        self._state["state"]["state"] = np.frombuffer(_digest(key, 32), "<u8")
        self._bits.state = self._state

    def fill(self, out: torch.Tensor) -> None:
        """Overwrite a vector with the next numbers."""
        size = out.numel()
        if size > _BATCH:
            for part in out.split(_BATCH):
                self.fill(part)
            return
        slices = self._bits.random_raw(-(-size // 4)).view(np.uint16)[:size]
        self._indices[:size] = slices
        torch.index_select(self._medians, 0, torch.from_numpy(self._indices[:size]), out=out)
        (rare,) = (slices < _TAIL_SLICES).nonzero()
        if len(rare):
            share = (1 - self._uniform(len(rare))) * (_TAIL_SLICES / _SLICES / 2)
            numbers = out.numpy()
            numbers[rare] = np.copysign(ndtri(share), numbers[rare])


class DeviceNoise:
    """For accelerators, whose own generators are counter-based and take a 64-bit seed."""

    def __init__(self, device: torch.device) -> None:
        self._generator = torch.Generator(device)

    def seek(self, key: Key) -> None:
        self._generator.manual_seed(int.from_bytes(_digest(key, 8)))

    def fill(self, out: torch.Tensor) -> None:
        out.normal_(generator=self._generator)


def noise_for(device: torch.device, dtype: torch.dtype) -> TableNoise | DeviceNoise:
    return TableNoise(dtype) if device.type == "cpu" else DeviceNoise(device)


def _digest(key: Key, size: int) -> bytes:
    return hashlib.blake2b(repr(key).encode(), digest_size=size).digest()
