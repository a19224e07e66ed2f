"""Start the ranks of one call, watch them, and end them. `rank_process` is the other end of each rank's pipe."""

import contextlib
import math
import multiprocessing
import multiprocessing.connection
import multiprocessing.resource_tracker
import os
import pickle
import time
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from cardlane.testing.process_tree import ProcessTree, describe_exit
from cardlane.testing.rank_asserts import explain_comparison, find_rewritten_modules
from cardlane.testing.rank_process import (
    AT_BARRIER,
    COMPARISON_FAILED,
    RANK_VARIABLE,
    RETURNED,
    RaisedError,
    Rank,
    RankCall,
    run_rank,
)

POLL_SECONDS = 0.1
EXIT_POLL_SECONDS = 0.02
# A dead rank's peers may notice its death, and raise, a moment before the kernel tells us.
BLAME_SECONDS = 0.3
# How long the ranks may take to exit once all have returned.
EXIT_SECONDS = 30
# The time between SIGTERM and SIGKILL.
GRACE_SECONDS = 3


class RankError(AssertionError):
    """A rank raised, died or took too long."""


class RankGroup:
    """The processes of one call of `run_ranks` or `run_data_parallel`. There is one rank for each of `envs`."""

    def __init__(self, call: RankCall, envs: Sequence[Mapping[str, object]], port: int) -> None:
        self._call = call
        self._envs = envs
        self._port = port
        self._size = len(envs)
        self._process_tree = ProcessTree()
        self._processes: list[BaseProcess] = []
        self._pipes: list[Connection] = []
        self._results: dict[int, Any] = {}
        self._at_barrier: set[int] = set()
        self._errors: list[RaisedError] = []

    def run(self, timeout: float | None) -> list[Any]:
        """Return the results in rank order, or raise `RankError`. No process of a rank outlives this call."""
        __tracebackhide__ = True
        if timeout is None:
            timeout = math.inf
        # Otherwise the first rank's start would launch the tracker with the tree's marker, and we would end it too.
        multiprocessing.resource_tracker.ensure_running()
        try:
            for index in range(self._size):
                self._start_rank(index)
            failure = self._wait_for_results(timeout)
            if failure is None:
                failure = self._let_ranks_exit()
        finally:
            self._clean_up()
        if failure is not None:
            raise RankError(failure)
        return [self._results[index] for index in range(self._size)]

    def _start_rank(self, index: int) -> None:
        # Imported late, because it is slow to import and every rank imports this module.
        from unittest import mock

        variables = {name: str(value) for name, value in self._envs[index].items()}
        variables.update(self._process_tree.env)
        variables[RANK_VARIABLE] = str(index)

        # Never fork: a forked child can't use an NPU that its parent has touched.
        context = multiprocessing.get_context("spawn")
        parent_end, child_end = context.Pipe()
        rank = Rank(index, self._size, self._port, child_end)
        args = (find_rewritten_modules(), rank, self._call)
        process = context.Process(target=run_rank, args=args, name=f"rank-{index}")
        try:
            # The rank inherits the variables, so they are already set when it imports the test's module.
            with child_end, mock.patch.dict(os.environ, variables):
                process.start()
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            parent_end.close()
            raise TypeError(
                f"A rank's functions must be at a module's top level, and their arguments must be picklable: {error}"
            ) from None
        assert process.pid
        self._process_tree.add_child(process.pid)
        self._processes.append(process)
        self._pipes.append(parent_end)

    def _wait_for_results(self, timeout: float) -> str | None:
        """Serve the ranks until all have returned. Return the message of a failure, if there is one."""
        deadline = time.monotonic() + timeout
        while len(self._results) < self._size:
            self._receive_messages(POLL_SECONDS)
            if self._errors:
                time.sleep(BLAME_SECONDS)
                self._receive_messages(0)
            failure = self._find_failure()
            if failure is not None:
                return failure
            if len(self._at_barrier) == self._size:
                self._at_barrier.clear()
                self._release_ranks()
            if time.monotonic() > deadline:
                late = [index for index in range(self._size) if index not in self._results]
                return f"Ranks {late} had not returned after {timeout:g} s."
        return None

    def _receive_messages(self, timeout: float) -> None:
        ready = multiprocessing.connection.wait(self._pipes, timeout)
        for index, pipe in enumerate(self._pipes):
            if pipe not in ready:
                continue
            try:
                kind, payload = pipe.recv()
            except (EOFError, ConnectionError):
                # The rank is dying. Give the kernel a moment to report its exit status.
                self._processes[index].join(POLL_SECONDS)
                continue
            if kind == AT_BARRIER:
                self._at_barrier.add(index)
            elif kind == COMPARISON_FAILED:
                with contextlib.suppress(ConnectionError):
                    pipe.send(explain_comparison(payload))
            elif kind == RETURNED:
                self._results[index] = payload
            else:
                self._errors.append(payload)

    def _find_failure(self) -> str | None:
        """Describe the most likely cause of a failure. A death comes first, because it makes the peers raise."""
        for index, process in enumerate(self._processes):
            if process.exitcode is not None:
                ending = describe_exit(process.exitcode)
                return f"Rank {index} died: it {ending}. The rank's last lines are in the test's output."
        if self._errors:
            first = min(self._errors)
            return f"Rank {first.rank} failed: {first.summary}\n\n{first.traceback}"
        if self._at_barrier and self._results:
            waiting = sorted(self._at_barrier)
            returned = sorted(self._results)
            return f"Ranks {waiting} wait at a barrier, but ranks {returned} have returned."
        return None

    def _let_ranks_exit(self) -> str | None:
        """Tell the ranks to exit, and return the message of a failure if one crashes as it exits.

        A rank that is only slow to exit is no failure. It is ended with the rest of the process tree.
        """
        # Remember the ranks' descendants while their parents are still alive.
        self._process_tree.scan()
        self._release_ranks()
        deadline = time.monotonic() + EXIT_SECONDS
        while any(process.is_alive() for process in self._processes) and time.monotonic() < deadline:
            time.sleep(EXIT_POLL_SECONDS)
        for index, process in enumerate(self._processes):
            if process.exitcode:
                return f"Rank {index} returned, but then {describe_exit(process.exitcode)}."
        return None

    def _release_ranks(self) -> None:
        """Let every rank go on from where it waits for its parent."""
        for pipe in self._pipes:
            with contextlib.suppress(ConnectionError):
                pipe.send(None)

    def _clean_up(self) -> None:
        self._process_tree.terminate(GRACE_SECONDS)
        for process, pipe in zip(self._processes, self._pipes, strict=True):
            process.join(GRACE_SECONDS)
            pipe.close()
