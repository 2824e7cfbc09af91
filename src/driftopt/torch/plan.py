"""Sorts a group's parameters by what can be stepped together."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from driftopt.torch.distributed import is_sharded, local_part, shard_of, whole_of
from driftopt.torch.noise import Key
from driftopt.torch.updates import FULL_PRECISION, HALF_PRECISION, DirectUpdate, MasterUpdate


class Plan:
    """The updates for these parameters. Making one costs several steps, so it is kept."""

    def __init__(self, params: list[Tensor], state: dict[Tensor, Any]) -> None:
        self._sharded = any(map(is_sharded, params))
        self._params, self._signature = params, self._sign(params)
        kinds = defaultdict(list)
        for index, param in enumerate(params):
            kinds[param.device, param.dtype, *shard_of(param)].append(index)
        self._updates = [
            (indices, place, _update_for([params[index] for index in indices], state))
            for (*_, place), indices in kinds.items()
        ]

    def fits(self, params: list[Tensor]) -> bool:
        """False for other parameters, and for ours once they are cast, moved or reshaped."""
        return self._sign(params) == self._signature

    def step(self, lr: float, spread: float, key: Key) -> None:
        grads: list[Any] = [param.grad for param in self._params]
        if self._sharded:
            grads = list(map(local_part, grads, self._params, strict=True))
        with torch.inference_mode():  # Each tensor costs a quarter less than under `no_grad`.
            for indices, place, update in self._updates:
                update.noise.seek((*key, indices[0], *place))
                update.step([grads[index] for index in indices], lr, spread)

    def _sign(self, params: list[Tensor]) -> list[list[Any]]:
        """The updates keep the old memory alive, so an address cannot come back."""
        parts = [local_part(param, param) for param in params] if self._sharded else params
        traits = Tensor.data_ptr, Tensor.numel, Tensor.stride
        return [list(map(id, params)), *(list(map(trait, parts)) for trait in traits)]


def _update_for(params: list[Tensor], state: dict[Tensor, Any]) -> DirectUpdate | MasterUpdate:
    weights = [local_part(param, param).detach() for param in params]
    if params[0].dtype in FULL_PRECISION:
        return DirectUpdate(weights)
    if params[0].dtype not in HALF_PRECISION:
        raise TypeError(f"SGLD cannot step a parameter of {params[0].dtype}; cast it to float32.")
    masters = [local_part(state[param].get("master", param), param) for param in params]
    update = MasterUpdate(weights, masters)
    for param, master in zip(params, update.masters, strict=True):
        state[param]["master"] = whole_of(master, param)
    return update
