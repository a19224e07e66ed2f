"""What happens inside one rank's process. `rank_group` is the other end of the rank's pipe."""

import faulthandler
import functools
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

from cardlane.testing.rank_asserts import pack_comparison, set_explainer

RANK_VARIABLE = "CARDLANE_RANK"

# The kinds of message that a rank sends to its parent. Each message is a kind and a payload.
AT_BARRIER = "barrier"
COMPARISON_FAILED = "comparison"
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


def run_rank(_import_hook: None, rank: Rank, call: RankCall) -> None:
    """Run the call, and send its result or its exception to the parent. This is the main function of a rank.

    The first argument is left of `RewrittenModules`, which does its work as it is unpickled, before `call` is.
    """
    os.setsid()
    faulthandler.enable()
    threading.Thread(target=_die_with_parent, daemon=True).start()
    # The test's code is free to change the rank's attributes.
    index = rank.index
    set_explainer(functools.partial(_ask_parent_to_explain, rank._parent, os.getpid()))
    try:
        for set_up in call.setup:
            set_up(rank)
        result = call.function(rank, *call.args, **call.kwargs)
        set_explainer(None)
        _flush_output()
        rank._parent.send((RETURNED, result))
    except BaseException as error:
        _flush_output()
        first_line = str(error).partition("\n")[0]
        summary = f"{type(error).__name__}: {first_line}"
        raised = RaisedError(time.monotonic(), index, summary, _format_traceback(error))
        rank._parent.send((RAISED, raised))
        # Leaving now would fail the peers too, and their errors would hide this one. So wait to be ended.
        threading.Event().wait()

    # A rank may host what its peers still use, such as the rendezvous store, so all leave together.
    rank._parent.recv()
    # multiprocessing joins its children at exit, and an engine that nobody shut down would never end.
    for child in multiprocessing.active_children():
        child.terminate()


def _ask_parent_to_explain(parent: Connection, rank_pid: int, operator: str, left: object, right: object) -> str | None:
    """Return the details of a failed comparison. Only the test's process has pytest's options and hooks for that."""
    if os.getpid() != rank_pid or threading.current_thread() is not threading.main_thread():
        # Two users of the pipe would get each other's answers.
        return None
    payload = pack_comparison(operator, left, right)
    if payload is None:
        return None
    parent.send((COMPARISON_FAILED, payload))
    explanation: str | None = parent.recv()
    return explanation


def _format_traceback(error: BaseException) -> str:
    """Format an exception that `run_rank` has caught, without the frame of `run_rank`."""
    assert error.__traceback__
    return "".join(traceback.format_exception(type(error), error, error.__traceback__.tb_next))


def _flush_output() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


def _die_with_parent() -> None:
    """Wait for the end of the test's process, and then kill this rank's process group."""
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os.killpg(0, signal.SIGKILL)
