# REQUIRES: full
# RUN: %pytest -p no:logging
"""Two CPU ranks train a compiled model, and get the gradients of eager PyTorch on all the data."""

import copy
import datetime
import os

import torch
import torch.distributed
from backend_support import assert_same_results
from torch.distributed.fsdp import fully_shard


class Block(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).relu()


def train_rank(rank, directory):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store, timeout = (
        torch.distributed.FileStore(str(directory / "store"), 2),
        datetime.timedelta(minutes=5),
    )
    torch.distributed.init_process_group(
        "gloo", store=store, rank=rank, world_size=2, timeout=timeout
    )
    torch.manual_seed(0)
    model = torch.nn.Sequential(Block(16, 16), Block(16, 16)).half()
    # Small integers make every sum exact.
    for parameter in model.parameters():
        parameter.data = torch.randint_like(parameter, -1, 2)
    batches = torch.randint(-1, 2, (2, 2, 4, 16)).half()

    def create_keywords(name):
        options = {"target": "sm_90a", "fallback": False, "dump_directory": directory / name}
        return {"backend": "tilecore", "options": options}

    replicated = torch.nn.parallel.DistributedDataParallel(copy.deepcopy(model))
    sharded = copy.deepcopy(model)
    mesh = torch.distributed.init_device_mesh("cpu", (2,))
    for module in (*sharded, sharded):
        fully_shard(module, mesh=mesh)
    for block in sharded:
        block.compile(**create_keywords("fsdp"))
    parallel_models = torch.compile(replicated, **create_keywords("ddp")), sharded
    for batch in batches:
        expected = torch.autograd.grad(model(batch).sum() / 2, list(model.parameters()))
        for parallel in parallel_models:
            parallel.zero_grad()
            parallel(batch[rank]).sum().backward()
            gradients = [x.grad for x in parallel.parameters()]
            assert_same_results(
                [x.full_tensor() if parallel is sharded else x for x in gradients], expected
            )
    torch.distributed.destroy_process_group()


def test_ddp_and_fsdp2(tmp_path):
    torch.multiprocessing.spawn(train_rank, (tmp_path,), nprocs=2)
    # Each has compiled a forward and a backward pass.
    assert len(list(tmp_path.glob("ddp/graph-*.mlir"))) >= 2
    assert len(list(tmp_path.glob("fsdp/graph-*.mlir"))) >= 2
