"""End the processes that descend from this one."""

import contextlib
import os
import signal
import time
from collections.abc import Collection

import psutil

# The time between SIGTERM and SIGKILL.
POLITE_SECONDS = 5
# A process that is stuck inside the driver outlasts SIGKILL. npu-smi still shows it, so its card isn't handed on.
FORCED_SECONDS = 30
POLL_SECONDS = 0.02


def descendants(spared: Collection[psutil.Process] = ()) -> list[psutil.Process]:
    """Return the living descendants, less the spared children and their trees. Dead orphans are reaped on the way."""
    found = []
    for child in psutil.Process().children():
        if child in spared:
            continue
        with contextlib.suppress(psutil.NoSuchProcess, ChildProcessError):
            reaped_pid, _ = os.waitpid(child.pid, os.WNOHANG)
            if reaped_pid == 0:
                found += [child, *child.children(recursive=True)]
    return found


def wait_for_descendants(seconds: float, spared: Collection[psutil.Process] = ()) -> list[psutil.Process]:
    """Wait until all descendants have ended or the time is up, and return those that are still there."""
    deadline = time.monotonic() + seconds
    survivors = descendants(spared)
    while survivors and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        survivors = descendants(spared)
    return survivors


def end_descendants(spared: Collection[psutil.Process] = ()) -> None:
    """End all descendants but the spared ones: with SIGTERM first, and then with SIGKILL."""
    _send_signal(descendants(spared), signal.SIGTERM)
    survivors = wait_for_descendants(POLITE_SECONDS, spared)
    deadline = time.monotonic() + FORCED_SECONDS
    # Again and again, because a process may fork between the listing and the signal.
    while survivors and time.monotonic() < deadline:
        _send_signal(survivors, signal.SIGKILL)
        survivors = wait_for_descendants(POLL_SECONDS, spared)


def _send_signal(processes: Collection[psutil.Process], signal_number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process.send_signal(signal_number)
