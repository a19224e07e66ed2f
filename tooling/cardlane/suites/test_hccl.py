"""vllm-ascend's `PyHcclCommunicator`, on as many ranks as the lane has cards."""

import random
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from cardlane.testing import Rank, leased_cards, run_ranks

pytestmark = pytest.mark.cards(2)

LENGTH = 1024


@dataclass
class Received:
    """What one rank ended up with, by dtype, and for broadcasts by root too."""

    sums: dict[str, list[float]] = field(default_factory=dict)
    broadcasts: dict[tuple[str, int], list[float]] = field(default_factory=dict)


def values_of(rank: int) -> list[int]:
    """Small whole numbers, so that a sum over 32 ranks is still exact in bfloat16."""
    return random.Random(rank).choices(range(1, 9), k=LENGTH)


def communicate(rank: Rank) -> Received:
    import torch
    from vllm.distributed.parallel_state import get_world_group, init_distributed_environment
    from vllm_ascend.distributed.device_communicators.pyhccl import PyHcclCommunicator

    torch.npu.set_device(rank.index)
    init_distributed_environment(rank.count, rank.index, rank.init_method, rank.index, "hccl")
    communicator = PyHcclCommunicator(get_world_group().cpu_group, device=rank.device)
    assert not communicator.disabled, "PyHcclCommunicator disabled itself, as it does when libhccl.so can't be loaded"

    received = Received()
    for dtype in ("float32", "float16", "int32", *(["bfloat16"] if torch.npu.is_bf16_supported() else [])):
        own = torch.tensor(values_of(rank.index), dtype=getattr(torch, dtype))
        total = communicator.all_reduce(own.to(rank.device))
        torch.npu.synchronize()
        received.sums[dtype] = total.tolist()
        for root in range(rank.count):
            buffer = own.to(rank.device)
            communicator.broadcast(buffer, root)
            torch.npu.synchronize()
            received.broadcasts[dtype, root] = buffer.tolist()
    return received


@pytest.fixture(scope="module")
def received(workshop: Path) -> list[Received]:
    """One launch serves both tests, because starting the ranks is nearly all of the time."""
    return run_ranks(communicate, len(leased_cards()))


def assert_same(got: list[float], expected: list[int], what: str) -> None:
    __tracebackhide__ = True
    if wrong := [at for at, (left, right) in enumerate(zip(got, expected, strict=True)) if left != right]:
        first = f"element {wrong[0]} is {got[wrong[0]]:g}, not {expected[wrong[0]]}"
        pytest.fail(f"{what}: {first} ({len(wrong)} of {len(expected)} differ).")


def test_all_reduce_gives_every_rank_the_sum(received: list[Received]) -> None:
    expected = [sum(column) for column in zip(*map(values_of, range(len(received))), strict=True)]
    for rank, result in enumerate(received):
        for dtype, got in result.sums.items():
            assert_same(got, expected, f"all_reduce of {dtype} gave rank {rank} a wrong sum")


def test_broadcast_from_each_root_reaches_every_rank(received: list[Received]) -> None:
    for rank, result in enumerate(received):
        for (dtype, root), got in result.broadcasts.items():
            fate = "left rank {} with its own values" if got == values_of(rank) else "gave rank {} wrong values"
            assert_same(got, values_of(root), f"broadcast of {dtype} from root {root} {fate.format(rank)}")
