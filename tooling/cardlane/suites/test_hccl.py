"""vllm-ascend's `PyHcclCommunicator`, on as many ranks as the lane has cards."""

import random
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from cardlane.suites import chips
from cardlane.testing import Rank, leased_cards, run_ranks

pytestmark = pytest.mark.cards(2)

LENGTH = 1024


@dataclass
class Received:
    """The results on one rank. Sums are by dtype, and broadcasts are by dtype and root."""

    sums: dict[str, list[float]] = field(default_factory=dict)
    broadcasts: dict[tuple[str, int], list[float]] = field(default_factory=dict)


def make_values(rank: int) -> list[int]:
    """Return a rank's input. The numbers are small and whole, so a sum over 32 ranks is still exact in bfloat16."""
    return random.Random(rank).choices(range(1, 9), k=LENGTH)


def communicate(rank: Rank) -> Received:
    """Run an all-reduce, and a broadcast from each root, in each dtype."""
    import torch
    from vllm.distributed.parallel_state import get_world_group, init_distributed_environment
    from vllm_ascend.distributed.device_communicators.pyhccl import PyHcclCommunicator

    torch.npu.set_device(rank.index)
    init_distributed_environment(rank.count, rank.index, rank.init_method, rank.index, "hccl")
    communicator = PyHcclCommunicator(get_world_group().cpu_group, device=rank.device)
    assert not communicator.disabled, "PyHcclCommunicator disabled itself, as it does when libhccl.so can't be loaded"

    dtypes = ["float32", "float16", "int32"]
    if torch.npu.is_bf16_supported():
        dtypes.append("bfloat16")

    received = Received()
    for dtype in dtypes:
        values = torch.tensor(make_values(rank.index), dtype=getattr(torch, dtype))
        total = communicator.all_reduce(values.to(rank.device))
        torch.npu.synchronize()
        received.sums[dtype] = total.tolist()
        if not chips.HAS_BROADCAST:
            continue
        for root in range(rank.count):
            buffer = values.to(rank.device)
            communicator.broadcast(buffer, root)
            torch.npu.synchronize()
            received.broadcasts[dtype, root] = buffer.tolist()
    return received


@pytest.fixture(scope="module")
def received(work_folder: Path) -> list[Received]:
    """Start the ranks once for both tests, because starting them takes nearly all of the time."""
    return run_ranks(communicate, len(leased_cards()))


def assert_same(actual: list[float], expected: list[int], problem: str) -> None:
    __tracebackhide__ = True
    wrong_indices = []
    for index, (actual_value, expected_value) in enumerate(zip(actual, expected, strict=True)):
        if actual_value != expected_value:
            wrong_indices.append(index)
    if wrong_indices:
        first = wrong_indices[0]
        pytest.fail(
            f"{problem}: element {first} is {actual[first]:g}, not {expected[first]} "
            f"({len(wrong_indices)} of {len(expected)} differ)."
        )


def test_all_reduce_gives_every_rank_the_sum(received: list[Received]) -> None:
    inputs = [make_values(rank) for rank in range(len(received))]
    expected = [sum(column) for column in zip(*inputs, strict=True)]
    for rank, result in enumerate(received):
        for dtype, actual in result.sums.items():
            assert_same(actual, expected, f"all_reduce of {dtype} gave rank {rank} a wrong sum")


@chips.needs_broadcast
def test_broadcast_from_each_root_reaches_every_rank(received: list[Received]) -> None:
    for rank, result in enumerate(received):
        for (dtype, root), actual in result.broadcasts.items():
            if actual == make_values(rank):
                problem = f"left rank {rank} with its own values"
            else:
                problem = f"gave rank {rank} wrong values"
            assert_same(actual, make_values(root), f"broadcast of {dtype} from root {root} {problem}")
