"""What happens inside one rank's process. `rank_group` is the other end of the rank's pipe."""

import faulthandler
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

RANK_VARIABLE = "CARDLANE_RANK"

# The kinds of message that a rank sends to its parent. Each message is a kind and a payload.
AT_BARRIER = "barrier"
RETURNED = "returned"
RAISED = "raised"


class Rank:
    """The first argument of a rank's function and of its set-up functions."""

    def __init__(self, index: int, count: int, port: int, parent: Connection) -> None:
        self.index = index
        self.count = count
        # torch counts a job's cards from 0, whichever logic ids its lease has.
        self.device = f"npu:{index}"
        self.init_method = f"tcp://127.0.0.1:{port}"
        self._parent = parent

    def barrier(self) -> None:
        """Wait until every rank has called this method. It needs no process group."""
        self._parent.send((AT_BARRIER, None))
        self._parent.recv()


class RankCall(NamedTuple):
    """What each rank runs: the set-up functions, and then the function."""

    setup: Sequence[Callable[[Rank], object]]
    function: Callable[..., object]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]


class RaisedError(NamedTuple):
    """An exception in a rank, as text. The time comes first, so the smallest of several is the earliest."""

    time: float
    rank: int
    summary: str
    traceback: str


def run_rank(rank: Rank, call: RankCall) -> None:
    """Run the call, and send its result or its exception to the parent. This is the main function of a rank."""
    os.setsid()
    faulthandler.enable()
    threading.Thread(target=_die_with_parent, daemon=True).start()
    # The test's code is free to change the rank's attributes.
    index = rank.index
    try:
        for set_up in call.setup:
            set_up(rank)
        result = call.function(rank, *call.args, **call.kwargs)
        _flush_output()
        rank._parent.send((RETURNED, result))
    except BaseException as error:
        _flush_output()
        summary = f"{type(error).__name__}: {error}"
        raised = RaisedError(time.monotonic(), index, summary, traceback.format_exc())
        rank._parent.send((RAISED, raised))
        # Leaving now would fail the peers too, and their errors would hide this one. So wait to be ended.
        threading.Event().wait()

    # A rank may host what its peers still use, such as the rendezvous store, so all leave together.
    rank._parent.recv()
    # multiprocessing joins its children at exit, and an engine that nobody shut down would never end.
    for child in multiprocessing.active_children():
        child.terminate()


def _flush_output() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


def _die_with_parent() -> None:
    """Wait for the end of the test's process, and then kill this rank's process group."""
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os.killpg(0, signal.SIGKILL)
