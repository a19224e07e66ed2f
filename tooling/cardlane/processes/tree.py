"""End the processes that descend from this one."""

import contextlib
import os
import signal
import time
from collections.abc import Collection

import psutil

POLITE_SECONDS = 5
# A process that is stuck inside the driver outlasts SIGKILL. npu-smi still shows it, so its card isn't handed on.
FORCED_SECONDS = 30
POLL_SECONDS = 0.02


def descendants(spared: Collection[psutil.Process] = ()) -> list[psutil.Process]:
    """The living ones, without the spared children and their trees. Dead orphans are reaped on the way."""
    found = []
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.NoSuchProcess, ChildProcessError):
            if child not in spared and os.waitpid(child.pid, os.WNOHANG) == (0, 0):
                found += [child, *child.children(recursive=True)]
    return found


def wait_for_descendants(seconds: float, spared: Collection[psutil.Process] = ()) -> list[psutil.Process]:
    """Those that are still there afterwards."""
    deadline = time.monotonic() + seconds
    while (left := descendants(spared)) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return left


def end_descendants(spared: Collection[psutil.Process] = ()) -> None:
    _send(descendants(spared), signal.SIGTERM)
    left = wait_for_descendants(POLITE_SECONDS, spared)
    deadline = time.monotonic() + FORCED_SECONDS
    # Again and again, because a process may fork between the listing and the signal.
    while left and time.monotonic() < deadline:
        _send(left, signal.SIGKILL)
        left = wait_for_descendants(POLL_SECONDS, spared)


def _send(processes: Collection[psutil.Process], signal_number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process.send_signal(signal_number)
