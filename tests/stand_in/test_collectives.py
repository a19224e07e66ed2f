"""torch.distributed's `hccl` backend and the harness, between real processes on the virtual device."""

import os

import pytest
import torch
import torch.distributed as dist

from cardlane.testing import Spies, run_ranks, wait_for_free_memory


def exchange(rank):
    torch.npu.set_device(rank.index)
    dist.init_process_group("hccl")
    own = torch.tensor([1.0, 2.0], device=rank.device) + 10 * rank.index

    total = own.clone()
    dist.all_reduce(total, async_op=True).wait()
    shared = own.clone()
    dist.broadcast(shared, src=1)
    gathered = own.new_empty(4)
    dist.all_gather_into_tensor(gathered, own)
    scattered = own.new_empty(1)
    dist.reduce_scatter_tensor(scattered, own)
    swapped = own.new_empty(2)
    dist.all_to_all_single(swapped, own)

    peer = 1 - rank.index
    theirs = own.new_empty(2)
    for work in [dist.isend(own, peer), dist.irecv(theirs, peer)]:
        work.wait()
    dist.barrier()

    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        replayed = own * 2
        dist.all_reduce(replayed)
    own += 1
    graph.replay()

    with pytest.raises(RuntimeError, match="cpu"):
        dist.all_reduce(torch.ones(1))
    return {
        "pid": os.getpid(),
        "device": str(own.device),
        "total": total.tolist(),
        "shared": shared.tolist(),
        "gathered": gathered.tolist(),
        "scattered": scattered.tolist(),
        "swapped": swapped.tolist(),
        "theirs": theirs.tolist(),
        "replayed": replayed.tolist(),
    }


@pytest.mark.cards(2)
def test_collectives_cross_processes():
    with Spies(replays="torch_npu.npu:NPUGraph.replay") as spies:
        first, second = run_ranks(exchange, 2)
    assert first.pop("pid") != second.pop("pid")
    both = {"total": [12, 14], "shared": [11, 12], "gathered": [1, 2, 11, 12], "replayed": [28, 32]}
    assert first == {**both, "device": "npu:0", "scattered": [12], "swapped": [1, 11], "theirs": [11, 12]}
    assert second == {**both, "device": "npu:1", "scattered": [14], "swapped": [2, 12], "theirs": [1, 2]}
    assert [spies.calls(rank)["replays"] for rank in range(2)] == [1, 1]


def exchange_many_sizes(rank):
    torch.npu.set_device(rank.index)
    dist.init_process_group("hccl")
    for size in (0, 1, 20_000, 500_000):
        values = torch.arange(size).float()
        own = (values + rank.index).npu()
        gathered = own.new_empty(2, size)
        dist.all_gather_into_tensor(gathered, own)
        assert torch.equal(gathered.cpu(), torch.stack([values, values + 1]))
        largest = own.clone()
        dist.all_reduce(largest, dist.ReduceOp.MAX)
        assert torch.equal(largest.cpu(), values + 1)
        dist.all_reduce(own)
        assert torch.equal(own.cpu(), 2 * values + 1)

    uneven = torch.zeros(3, device="npu")
    dist.all_gather(list(uneven.split([2, 1])), torch.full([2 - rank.index], 5.0 + rank.index, device="npu"))
    assert uneven.tolist() == [5, 5, 6]

    with pytest.raises(RuntimeError, match=r"sent \d bytes where rank \d expected"):
        dist.all_reduce(torch.ones(1 + rank.index, device="npu"))

    group = dist.new_group([0, 1])
    own = torch.ones(1, device="npu")
    dist.all_reduce(own, group=group)
    if rank.index == 1:
        # The end of a process does the same, but the harness keeps each rank until all have returned.
        group._get_backend(torch.device("npu")).mesh.peers[0].close()
    else:
        with pytest.raises(RuntimeError, match="HCCL collective failed on rank 0"):
            dist.all_reduce(own, group=group)


@pytest.mark.cards(2)
def test_collectives_carry_any_size_and_notice_a_peer_that_differs_or_is_gone():
    run_ranks(exchange_many_sizes, 2, timeout=60)


def test_the_memory_wait_fails_where_torch_sees_no_card(monkeypatch):
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "")
    with pytest.raises(RuntimeError, match="sees no NPU"):
        wait_for_free_memory()
