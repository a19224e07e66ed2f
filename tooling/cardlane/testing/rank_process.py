"""What happens inside one rank's process."""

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
from typing import Any

RANK_VARIABLE = "CARDLANE_RANK"


class Rank:
    """The first argument of a rank's function and of its set-up functions."""

    def __init__(self, index: int, count: int, port: int, parent: Connection) -> None:
        self.index, self.count = index, count
        # torch counts a job's cards from 0, whichever logic ids its lease holds.
        self.device = f"npu:{index}"
        self.init_method = f"tcp://127.0.0.1:{port}"
        self._parent = parent

    def barrier(self) -> None:
        """Wait until every rank has called this. It needs no process group."""
        self._parent.send(("barrier", None))
        self._parent.recv()


def rank_main(
    rank: Rank,
    setup: Sequence[Callable[[Rank], object]],
    function: Callable[..., object],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> None:
    os.setsid()
    faulthandler.enable()
    threading.Thread(target=_die_with_parent, daemon=True).start()
    try:
        for step in setup:
            step(rank)
        result = function(rank, *args, **kwargs)
        _flush()
        rank._parent.send(("returned", result))
    except BaseException as error:
        _flush()
        summary = f"{type(error).__name__}: {error}"
        rank._parent.send(("raised", (time.monotonic(), summary, traceback.format_exc())))
        # Leaving now would fail the peers too, and their errors would hide this one.
        threading.Event().wait()
    # A rank may host what its peers still use, such as the rendezvous store, so all leave together.
    rank._parent.recv()
    # multiprocessing joins its children at exit, and an engine that nobody shut down would never end.
    for child in multiprocessing.active_children():
        child.terminate()


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.killpg(0, signal.SIGKILL)
