"""The Langevin update, for tensors of one dtype on one device."""

import numpy as np
import torch
from torch import Tensor

from driftopt.torch.blocks import Blocks, views_like
from driftopt.torch.noise import noise_for

FULL_PRECISION = (torch.float32, torch.float64, torch.complex64, torch.complex128)
HALF_PRECISION = (torch.bfloat16, torch.float16)
# The fused kernel divides the noise by lr, which must not overflow float32.
_LEAST_FUSED_LR = 1e-20


class DirectUpdate:
    """Steps tensors in place."""

    def __init__(self, weights: list[Tensor]) -> None:
        self._weights = weights
        dtype = weights[0].dtype.to_real()
        self._blocks = Blocks([_as_stored(weight) for weight in weights], dtype)
        self._dtype = dtype
        self._fusable = weights[0].is_cpu and self._plain(weights)
        self.noise = noise_for(weights[0].device, dtype)

    def step(self, grads: list[Tensor], lr: float, spread: float) -> None:
        if spread and self._fusable and lr > _LEAST_FUSED_LR and self._plain(grads):
            self._step_fused(self._blocks.cut(grads), lr, spread)
            return
        torch._foreach_add_(self._weights, grads, alpha=-lr)
        if spread:
            for pieces, _, scratch, views in self._blocks:
                self.noise.fill(scratch)
                torch._foreach_add_(self._blocks.pieces[pieces], views, alpha=spread)

    def _plain(self, tensors: list[Tensor]) -> bool:
        """The fused kernel reads raw memory, and checks none of this."""
        return all(tensor.dtype is self._dtype and tensor.is_contiguous() for tensor in tensors)

    def _step_fused(self, grads: list[Tensor], lr: float, spread: float) -> None:
        """One pass of SGD's kernel, with the noise as its momentum: w += lr*(m*noise - grad)."""
        for pieces, _, scratch, views in self._blocks:
            self.noise.fill(scratch)
            torch._fused_sgd_(
                self._blocks.pieces[pieces],
                grads[pieces],
                views,
                lr=-lr,
                momentum=spread / lr,
                maximize=True,
                weight_decay=0,
                dampening=0,
                nesterov=False,
                is_first_step=False,
            )
        torch.autograd.graph.increment_version(self._weights)


class MasterUpdate:
    """Steps float32 copies of 16-bit tensors, and rounds them into the tensors.

    Rounding each step would lose those below half a unit in the last place. Rounding at random
    keeps their mean, but adds variance, and so heats the chain.
    """

    def __init__(self, weights: list[Tensor], masters: list[Tensor]) -> None:
        device, self._dtype = weights[0].device, weights[0].dtype
        # Copying many tensors is much faster within a dtype, so they are converted in bulk.
        self._narrow, self._wide = Blocks(weights, self._dtype), Blocks(weights, torch.float32)
        self._flat = torch.empty(sum(map(Tensor.numel, weights)), dtype=torch.float, device=device)
        self.masters = views_like(weights, self._flat)
        torch._foreach_copy_(self.masters, masters)
        self.noise = noise_for(device, torch.float32)

    def step(self, grads: list[Tensor], lr: float, spread: float) -> None:
        grads_are_narrow = all(grad.dtype is self._dtype for grad in grads)
        grads = self._narrow.cut([grad.to_dense() if grad.is_sparse else grad for grad in grads])
        for narrow, wide in zip(self._narrow, self._wide, strict=True):
            weights, master = self._narrow.pieces[narrow.pieces], self._flat[narrow.span]
            torch._foreach_copy_(narrow.views, weights)
            _adopt_edits(master, narrow.flat)
            if grads_are_narrow:
                torch._foreach_copy_(narrow.views, grads[narrow.pieces])
                wide.flat.copy_(narrow.flat)
            else:
                torch._foreach_copy_(wide.views, grads[wide.pieces])
            master.add_(wide.flat, alpha=-lr)
            if spread:
                self.noise.fill(wide.flat)
                master.add_(wide.flat, alpha=spread)
            narrow.flat.copy_(master)
            torch._foreach_copy_(weights, narrow.views)


def _adopt_edits(master: Tensor, weight: Tensor) -> None:
    """A weight that is no longer its rounded master was clamped, loaded or reset."""
    expected, found = master.to(weight.dtype).view(torch.int16), weight.view(torch.int16)
    # On the CPU, `where` is slow. Elsewhere, asking first would wait for the device.
    if not (master.is_cpu and np.array_equal(expected.numpy(), found.numpy())):
        torch.where(expected == found, master, weight, out=master)


def _as_stored(weight: Tensor) -> Tensor:
    """A real view with its axes in the order of memory, where adding to it is fastest."""
    real = torch.view_as_real(weight) if weight.is_complex() else weight
    if real.is_contiguous():
        return real
    return real.permute(sorted(range(real.ndim), key=real.stride, reverse=True))
