"""`value_and_grad`: a PyTorch function as an objective for `minimize` and `simulate`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from driftopt import checks

# PyTorch's ways of saying that float32 and float64 do not mix.
_DTYPE_COMPLAINTS = ("double", "float64", "dtype")


def value_and_grad(
    loss: Callable[..., Tensor],
    *,
    dtype: torch.dtype | None = None,
    device: torch.device | str | None = None,
) -> Callable[..., tuple[Any, Any]]:
    """Turn `loss(x, *args)`, written in PyTorch, into a function for `minimize(..., jac=True)`.

    >>> value, gradient = value_and_grad(lambda x: (x**2).sum())(np.array([1.0, 2.0]))
    >>> float(value), gradient
    (5.0, array([2., 4.]))

    Args:
        loss: Returns one number. It gets tensors in place of the arrays in `x` and `args`, each of
            which may be an array, or dicts, lists and tuples of them.
        dtype: For `x` and the floating-point arrays in `args`. By default it is that of `x`, or
            float32 if `loss` refuses float64, as a float32 model does.
        device: Where those tensors go. By default, PyTorch's default device.
    """
    if dtype is not None and not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
        raise TypeError(f"dtype is {dtype!r}; give one such as torch.float32, or None.")
    return _ValueAndGrad(checks.function("loss", loss), dtype, device)


@dataclass(eq=False)
class _ValueAndGrad:
    loss: Callable[..., Tensor]
    dtype: torch.dtype | None
    device: torch.device | str | None

    def __call__(self, x: Any, *args: Any) -> tuple[Any, Any]:
        if type(x) in (list, tuple) and all(type(item) in (int, float) for item in x):
            x = np.array(x)  # A vector, as in `minimize`.
        try:
            return self._evaluate(x, args, self.dtype)
        except (RuntimeError, TypeError, ValueError) as error:
            if self.dtype or not any(word in str(error).lower() for word in _DTYPE_COMPLAINTS):
                raise
        result = self._evaluate(x, args, torch.float32)
        self.dtype = torch.float32
        return result

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _evaluate(self, x: Any, args: Any, dtype: torch.dtype | None) -> tuple[Any, Any]:
        leaves, structure = pytree.tree_flatten(x)
        tensors = {
            index: self._tensor(leaf) for index, leaf in enumerate(leaves) if _is_variable(leaf)
        }
        if not tensors:
            raise TypeError(f"x is {x!r}; give an array, or dicts, lists and tuples of arrays.")
        if dtype is None:
            narrow = all(t.is_floating_point() and t.itemsize <= 4 for t in tensors.values())
            dtype = torch.float32 if narrow else torch.float64
        for index, tensor in tensors.items():
            leaves[index] = tensor.detach().to(dtype).requires_grad_()
        if args:
            args = pytree.tree_map(lambda leaf: self._argument(leaf, dtype), args)

        value = _read_value(self.loss(structure.unflatten(leaves), *args))
        gradients = _gradients(value, [leaves[index] for index in tensors])
        for index, gradient in zip(tensors, gradients, strict=True):
            leaves[index] = _array(gradient)
        # The value keeps its dtype, which tells the search how far to trust its digits.
        return _array(value).reshape(())[()], structure.unflatten(leaves)

    def _argument(self, leaf: Any, dtype: torch.dtype) -> Any:
        if isinstance(leaf, Tensor) or not _is_array(leaf, "biufc"):
            return leaf
        tensor = self._tensor(leaf)
        return tensor.to(dtype) if tensor.is_floating_point() else tensor

    def _tensor(self, leaf: Any) -> Tensor:
        if not isinstance(leaf, Tensor):
            # PyTorch shares memory only with writable arrays whose strides are positive.
            leaf = np.require(leaf, requirements=["C", "W", "E"])
        return torch.as_tensor(leaf, device=self.device)


def _is_array(leaf: Any, kinds: str) -> bool:
    return getattr(getattr(leaf, "dtype", None), "kind", "O") in kinds


def _is_variable(leaf: Any) -> bool:
    """As in `minimize`, integers in `x` stand for real numbers."""
    return isinstance(leaf, Tensor) or type(leaf) in (int, float) or _is_array(leaf, "iuf")


def _read_value(value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"The loss returned {value!r}; return a tensor, without .item().")
    if value.numel() != 1:
        raise ValueError(
            f"The loss returned a tensor of shape {tuple(value.shape)}; return its mean or its sum."
        )
    return value


def _gradients(value: Tensor, inputs: list[Tensor]) -> list[Tensor]:
    found: Any = [None] * len(inputs)
    if value.requires_grad:
        found = torch.autograd.grad(value, inputs, allow_unused=True)
    # A constant infinity marks a forbidden point, which needs no gradient.
    if all(gradient is None for gradient in found) and value.isfinite():
        raise ValueError(
            "The loss has no gradient with respect to x. Compute it from x without detach(), "
            "no_grad() or copying x into a model; torch.func.functional_call passes x to a model."
        )
    return [
        torch.zeros_like(tensor) if gradient is None else gradient
        for tensor, gradient in zip(inputs, found, strict=True)
    ]


def _array(tensor: Tensor) -> np.ndarray:
    tensor = tensor.to_dense()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
