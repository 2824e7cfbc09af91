"""Across processes, replicas of a weight need the same noise, and shards need different noise."""

import hashlib

import torch
import torch.distributed as dist
from torch import Tensor
lazy from torch.distributed.tensor import DTensor

# Enough numbers to tell one weight from another.
_SAMPLE = 4096


def agree_on_seed(proposal: int, param: Tensor) -> int:
    """The first proposal made by any process that holds a replica of `param`.

    A broadcast would hang unless every process took part, and would give all stages of a pipeline
    the same noise. So the processes meet in the job's key-value store, and none waits.
    """
    if not (dist.is_available() and dist.is_initialized()):
        return proposal
    fingerprint = hashlib.blake2b(repr(param.shape).encode(), digest_size=16)
    if not is_sharded(param):
        sample = param.detach().flatten()[:_SAMPLE].cpu()
        fingerprint.update(repr(sample.tolist()).encode())
    name = f"driftopt/{fingerprint.hexdigest()}"
    assert dist.group.WORLD is not None
    store = dist.group.WORLD.get_group_store()
    # A later optimizer that starts from the same weights gets a seed of its own.
    turn = store.add(f"{name}/rank/{dist.get_rank()}", 1)
    return int(store.compare_set(f"{name}/seed/{turn}", "", str(proposal)))


def is_sharded(tensor: Tensor) -> bool:
    return type(tensor) not in (Tensor, torch.nn.Parameter) and isinstance(tensor, DTensor)


def local_part(tensor: Tensor, like: Tensor) -> Tensor:
    """This process's part of `tensor`, when it is laid out like the parameter `like`."""
    if not is_sharded(like):
        return tensor
    assert isinstance(tensor, DTensor) and isinstance(like, DTensor)  # noqa: PT018
    if tensor.placements != like.placements:
        tensor = tensor.redistribute(placements=like.placements)
    return tensor.to_local()


def shard_of(param: Tensor) -> tuple[object, tuple[int | None, ...]]:
    """The mesh that `param` lies on, and our place along each axis of it that shards `param`."""
    if hasattr(param, "_fsdp_flattened"):
        raise TypeError(
            "SGLD cannot tell shards from replicas under FullyShardedDataParallel; "
            "shard the model with torch.distributed.fsdp.fully_shard instead."
        )
    if not is_sharded(param):
        return None, ()
    assert isinstance(param, DTensor)
    if any(placement.is_partial() for placement in param.placements):
        raise TypeError("A parameter is a Partial DTensor; redistribute it to Shard or Replicate.")
    mesh = param.device_mesh
    return mesh, tuple(
        None if placement.is_replicate() else place
        for placement, place in zip(param.placements, mesh.get_coordinate() or (), strict=False)
    )


def whole_of(part: Tensor, like: Tensor) -> Tensor:
    """The inverse of `local_part`, so that a distributed checkpoint saves every shard."""
    if not is_sharded(like):
        return part
    assert isinstance(like, DTensor)
    return DTensor.from_local(
        part, like.device_mesh, like.placements, shape=like.shape, stride=like.stride()
    )
