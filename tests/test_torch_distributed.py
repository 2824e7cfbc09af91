"""`driftopt.torch.SGLD` in two gloo processes on 127.0.0.1. Each runs this file as a script."""

import copy
import datetime
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import parameters_to_vector
lazy from torch.distributed import checkpoint
lazy from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
lazy from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
lazy from torch.distributed.tensor import (
    Partial,
    Replicate,
    Shard,
    distribute_tensor,
    init_device_mesh,
    zeros,
)

lazy from driftopt.torch import SGLD

TIMEOUT = datetime.timedelta(minutes=3)


def network(dtype=torch.float32):
    return torch.nn.Sequential(torch.nn.Linear(4, 9), torch.nn.Linear(9, 1)).to(dtype)


def train(model, optimizer, inputs):
    for _ in range(3):
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()


def free_step(params, **options):
    for param in params:
        param.grad = torch.zeros_like(param)
    SGLD(params, 0.5, 1, **options).step()
    return params


def replicas(dtype, seed):
    model = network(dtype)
    optimizer = SGLD(model[0].parameters(), 0.01, 10, seed=seed)  # Before the weights agree.
    wrapped, inputs = DistributedDataParallel(model), torch.randn(5, 4, dtype=dtype)
    train(wrapped, optimizer, inputs)
    optimizer.add_param_group({"params": model[1].parameters()})
    train(wrapped, optimizer, inputs)
    return parameters_to_vector(model.parameters()).detach()


def sharded_resume(mesh, dtype, folder):
    """Weights after an unbroken run, and after one that went through a checkpoint."""
    first = network(dtype)
    models = [fully_shard(model, mesh=mesh) for model in (copy.deepcopy(first), first)]
    runs = [(model, SGLD(model.parameters(), 0.01, 10)) for model in models]
    inputs = torch.randn(5, 4, dtype=dtype)
    train(*runs[0], inputs)
    saved, loaded = (dict(zip("mo", get_state_dict(*run), strict=True)) for run in runs)
    checkpoint.save(saved, checkpoint_id=folder)
    checkpoint.load(loaded, checkpoint_id=folder)
    set_state_dict(*runs[1], model_state_dict=loaded["m"], optim_state_dict=loaded["o"])
    for run in runs:
        train(*run, inputs)
    return [
        torch.cat([param.full_tensor().detach().flatten() for param in model.parameters()])
        for model in models
    ]


def refusal(action):
    try:
        action()
    except TypeError as error:
        return str(error)


def work(rank, port, folder):
    store = dist.TCPStore("127.0.0.1", port, timeout=TIMEOUT)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=TIMEOUT)
    torch.manual_seed(rank)
    torch.set_num_threads(1)
    found = {}
    if rank == 0:
        free_step([torch.ones(3)])  # This must neither hang nor put the ranks out of step.
    found["replicas"] = [
        replicas(dtype, seed) for dtype in (torch.float32, torch.bfloat16) for seed in (None, 7)
    ]
    found["twice"] = [free_step([torch.zeros(5000)])[0] for _ in range(2)]
    found["own weights"] = free_step([torch.full((5000,), rank + 2.0)])[0]

    mesh = init_device_mesh("cpu", (2,))
    for seed in (None, 7):
        shard, replica = (
            distribute_tensor(torch.zeros(10_001), mesh, [placement])
            for placement in (Shard(0), Replicate())
        )
        params = free_step([shard, replica, torch.zeros(5000)], seed=seed)
        found[f"mesh {seed}"] = [shard.to_local(), replica.to_local(), params[2]]
    summed = zeros(4, device_mesh=mesh, placements=[Replicate()])
    summed.grad = summed.from_local(torch.full((4,), rank + 1.0), mesh, [Partial()])
    SGLD([summed], 1, float("inf")).step()
    found["summed"] = summed.to_local()
    found["resumed"] = [
        sharded_resume(mesh, dtype, folder / str(dtype)) for dtype in (torch.float, torch.bfloat16)
    ]

    partial = zeros(4, device_mesh=mesh, placements=[Partial()])
    found["partial"] = refusal(lambda: free_step([partial]))
    old = FullyShardedDataParallel(network(), device_id=torch.device("cpu"))
    found["old FSDP"] = refusal(lambda: free_step(list(old.parameters())))
    torch.save(found, folder / f"{rank}.pt")
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """What each process found."""
    folder = tmp_path_factory.mktemp("ranks")
    listener = socket.create_server(("127.0.0.1", 0))  # The store's own would face the network.
    store = dist.TCPStore(
        *listener.getsockname(),
        is_master=True,
        wait_for_workers=False,
        master_listen_fd=listener.detach(),
    )
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    processes = [
        subprocess.Popen(
            [sys.executable, __file__, str(rank), str(store.port), folder],
            env=os.environ | loopback,
        )
        for rank in range(2)
    ]
    try:
        assert [process.wait(TIMEOUT.seconds) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
            process.wait()
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


def independent(a, b):
    """Six standard errors, because these seeds come from the operating system."""
    return torch.corrcoef(torch.stack([a[:5000], b[:5000]]))[0, 1].abs() < 6 / 5000**0.5


def test_ddp_replicas_stay_identical(ranks):
    for first, second in zip(*(rank["replicas"] for rank in ranks), strict=True):
        assert torch.equal(first, second)


def test_a_second_optimizer_on_the_same_weights_gets_new_noise(ranks):
    assert torch.equal(*(rank["twice"][1] for rank in ranks))
    assert independent(*ranks[0]["twice"])


def test_processes_with_weights_of_their_own_get_noise_of_their_own(ranks):
    assert independent(*(rank["own weights"] for rank in ranks))


@pytest.mark.parametrize("seed", [None, 7])
def test_shards_differ_and_replicas_agree_within_one_group(ranks, seed):
    shards, replicated, plain = zip(*(rank[f"mesh {seed}"] for rank in ranks), strict=True)
    assert independent(*shards)
    assert torch.cat(shards).var().item() == pytest.approx(1, abs=6 * (2 / 10_001) ** 0.5)
    assert torch.equal(*replicated)
    assert torch.equal(*plain)
    assert independent(shards[0], replicated[0])


def test_a_partial_gradient_is_summed(ranks):
    assert [rank["summed"].tolist() for rank in ranks] == [[-3] * 4] * 2


def test_a_sharded_model_resumes_exactly_from_a_distributed_checkpoint(ranks):
    for unbroken, resumed in ranks[0]["resumed"]:
        assert torch.equal(unbroken, resumed)


def test_what_cannot_be_stepped_rightly_is_refused(ranks):
    assert "redistribute" in ranks[0]["partial"]
    assert "fully_shard" in ranks[0]["old FSDP"]


if __name__ == "__main__":
    work(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
