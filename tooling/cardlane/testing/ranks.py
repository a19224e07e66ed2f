"""Run a function on spawned ranks, one for each card."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from cardlane.testing.lease import require_cards
from cardlane.testing.ports import find_free_ports, free_port
from cardlane.testing.rank_group import RankGroup
from cardlane.testing.rank_process import Rank, RankCall

# vLLM also uses the ports that follow the data-parallel master's.
DATA_PARALLEL_PORTS = 10

Result = TypeVar("Result")
Setup = Sequence[Callable[[Rank], object]]


def run_ranks(
    function: Callable[..., Result],
    count: int,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    setup: Setup = (),
    timeout: float | None = None,
) -> list[Result]:
    """Call `function(rank, *args, **kwargs)` in `count` new processes, and return their results in rank order.

    Each of `setup` is called with the rank first. torch.distributed's variables are set, as torchrun sets them.
    """
    __tracebackhide__ = True
    _check_count(count, cards_each=1)
    port = free_port()
    envs = []
    for index in range(count):
        env = {
            "WORLD_SIZE": count,
            "LOCAL_WORLD_SIZE": count,
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": port,
            "RANK": index,
            "LOCAL_RANK": index,
        }
        envs.append(env)
    call = RankCall(tuple(setup), function, tuple(args), dict(kwargs or {}))
    return RankGroup(call, envs, port).run(timeout)


def run_data_parallel(
    function: Callable[..., Result],
    count: int,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    setup: Setup = (),
    timeout: float | None = None,
    cards_each: int = 1,
) -> list[Result]:
    """Call `function` as `run_ranks` does, so that an `LLM` made in each rank joins one data-parallel group.

    `cards_each` is the tensor-parallel size times the pipeline-parallel size of each rank's engine.
    """
    __tracebackhide__ = True
    _check_count(count, cards_each)
    master_port = find_free_ports(DATA_PARALLEL_PORTS)
    envs = []
    for index in range(count):
        env = {
            "VLLM_DP_MASTER_IP": "127.0.0.1",
            "VLLM_DP_MASTER_PORT": master_port,
            "VLLM_DP_SIZE": count,
            "VLLM_DP_RANK": index,
            "VLLM_DP_RANK_LOCAL": index,
        }
        envs.append(env)
    call = RankCall(tuple(setup), function, tuple(args), dict(kwargs or {}))
    return RankGroup(call, envs, free_port()).run(timeout)


def _check_count(count: int, cards_each: int) -> None:
    __tracebackhide__ = True
    if count < 1 or cards_each < 1:
        raise ValueError(f"A test needs at least one rank, and one card for each rank, not {count} and {cards_each}.")
    subject = f"Running {count} ranks"
    if cards_each > 1:
        subject += f" of {cards_each} cards"
    require_cards(count * cards_each, subject)
