"""Run a function on spawned ranks, one for each card."""

import contextlib
import math
import multiprocessing
import multiprocessing.connection
import multiprocessing.resource_tracker
import os
import pickle
import time
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar
from unittest import mock

from cardlane.testing.lease import require_cards
from cardlane.testing.ports import free_port, free_ports
from cardlane.testing.process_tree import ProcessTree, describe_exit
from cardlane.testing.rank_process import RANK_VARIABLE, Rank, rank_main

POLL_SECONDS = 0.1
# A dead rank's peers may notice it, and raise, a moment before the kernel tells us.
BLAME_SECONDS = 0.3
EXIT_SECONDS = 30
POLITE_SECONDS = 3
DATA_PARALLEL_PORTS = 10

Result = TypeVar("Result")
Setup = Sequence[Callable[[Rank], object]]


class RankError(AssertionError):
    """A rank raised, died or took too long."""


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
    shared = {"WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    envs = [{**shared, "RANK": index, "LOCAL_RANK": index} for index in range(count)]
    return _Team().run(envs, port, (tuple(setup), function, tuple(args), dict(kwargs or {})), timeout)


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
    """Like `run_ranks`, but an `LLM` made in each rank joins one data-parallel group.

    `cards_each` is the tensor-parallel size times the pipeline-parallel size of each rank's engine.
    """
    __tracebackhide__ = True
    _check_count(count, cards_each)
    master = {"VLLM_DP_MASTER_IP": "127.0.0.1", "VLLM_DP_MASTER_PORT": free_ports(DATA_PARALLEL_PORTS)}
    envs = [{**master, "VLLM_DP_SIZE": count, "VLLM_DP_RANK": at, "VLLM_DP_RANK_LOCAL": at} for at in range(count)]
    return _Team().run(envs, free_port(), (tuple(setup), function, tuple(args), dict(kwargs or {})), timeout)


def _check_count(count: int, cards_each: int) -> None:
    __tracebackhide__ = True
    if count < 1 or cards_each < 1:
        raise ValueError(f"A test needs at least one rank and one card for each, not {count} and {cards_each}.")
    require_cards(count * cards_each, f"Running {count} ranks" + (f" of {cards_each} cards" if cards_each > 1 else ""))


class _Team:
    def __init__(self) -> None:
        self.family = ProcessTree()
        self.processes: list[BaseProcess] = []
        self.pipes: list[Connection] = []
        self.results: dict[int, Any] = {}
        self.at_barrier: set[int] = set()
        self.raised: list[tuple[float, int, str, str]] = []

    def run(
        self, envs: Sequence[Mapping[str, object]], port: int, work: tuple[Any, ...], timeout: float | None
    ) -> list[Any]:
        __tracebackhide__ = True
        # Now, or the first rank's start would launch it with the family's mark, and it would be ended with them.
        multiprocessing.resource_tracker.ensure_running()
        try:
            for index, env in enumerate(envs):
                self._start(index, len(envs), port, env, work)
            failure = self._supervise(math.inf if timeout is None else timeout) or self._dismiss()
        finally:
            self.family.end(POLITE_SECONDS)
            for process, pipe in zip(self.processes, self.pipes, strict=True):
                process.join(POLITE_SECONDS)
                pipe.close()
        if failure:
            raise RankError(failure)
        return [self.results[index] for index in range(len(envs))]

    def _start(self, index: int, count: int, port: int, env: Mapping[str, object], work: tuple[Any, ...]) -> None:
        # Never fork: a forked child can't use an NPU that its parent has touched.
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        variables = {name: str(value) for name, value in {**env, **self.family.mark, RANK_VARIABLE: index}.items()}
        rank = Rank(index, count, port, theirs)
        process = context.Process(target=rank_main, args=(rank, *work), name=f"rank-{index}")
        try:
            # Inherited, so that they hold when the rank imports the test's module.
            with theirs, mock.patch.dict(os.environ, variables):
                process.start()
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            ours.close()
            raise TypeError(
                f"A rank's functions must be at a module's top level, and its arguments picklable: {error}"
            ) from None
        assert process.pid
        self.family.leaders.add(process.pid)
        self.processes.append(process)
        self.pipes.append(ours)

    def _supervise(self, timeout: float) -> str | None:
        deadline = time.monotonic() + timeout
        while len(self.results) < len(self.processes):
            self._receive(POLL_SECONDS)
            if self.raised:
                time.sleep(BLAME_SECONDS)
                self._receive(0)
            if failure := self._death() or self._first_exception() or self._serve_barrier():
                return failure
            if time.monotonic() > deadline:
                late = [index for index in range(len(self.processes)) if index not in self.results]
                return f"Ranks {late} had not returned after {timeout:g} s."
        return None

    def _receive(self, seconds: float) -> None:
        ready = multiprocessing.connection.wait(self.pipes, seconds)
        for index, pipe in enumerate(self.pipes):
            if pipe not in ready:
                continue
            try:
                kind, payload = pipe.recv()
            except (EOFError, ConnectionError):
                self.processes[index].join(POLL_SECONDS)
                continue
            if kind == "barrier":
                self.at_barrier.add(index)
            elif kind == "returned":
                self.results[index] = payload
            else:
                when, summary, trace = payload
                self.raised.append((when, index, summary, trace))

    def _death(self) -> str | None:
        for index, process in enumerate(self.processes):
            if process.exitcode is not None:
                return (
                    f"Rank {index} died: it {describe_exit(process.exitcode)}. Its last words are in the test's output."
                )
        return None

    def _first_exception(self) -> str | None:
        if not self.raised:
            return None
        _, index, summary, trace = min(self.raised)
        return f"Rank {index} failed: {summary}\n\n{trace}"

    def _serve_barrier(self) -> str | None:
        if self.at_barrier and self.results:
            return f"Ranks {sorted(self.at_barrier)} wait at a barrier, but ranks {sorted(self.results)} have returned."
        if len(self.at_barrier) == len(self.processes):
            self.at_barrier.clear()
            self._tell_all()
        return None

    def _dismiss(self) -> str | None:
        """A crash on the way out is a failure. A rank that merely lingers is ended with the rest of the family."""
        self.family.members()
        self._tell_all()
        deadline = time.monotonic() + EXIT_SECONDS
        while any(process.is_alive() for process in self.processes) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS / 5)
        for index, process in enumerate(self.processes):
            if process.exitcode:
                return f"Rank {index} returned, but then {describe_exit(process.exitcode)}."
        return None

    def _tell_all(self) -> None:
        for pipe in self.pipes:
            with contextlib.suppress(ConnectionError):
                pipe.send(None)
