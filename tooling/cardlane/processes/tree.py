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
    """Return the descendants, less the spared children and their trees. Dead children are reaped first."""
    children = _list_children(spared)
    reaped = [child for child in children if _reap(child)]
    if reaped:
        # A child that died after the listing has left us orphans, which the list lacks. We reap nothing from the new
        # list: a child that dies now stays in it, so the result is empty only if the whole tree is gone.
        children = _list_children(spared)
    found = []
    for child in children:
        found.append(child)
        with contextlib.suppress(psutil.NoSuchProcess):
            found += child.children(recursive=True)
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


def _list_children(spared: Collection[psutil.Process]) -> list[psutil.Process]:
    return [child for child in psutil.Process().children() if child not in spared]


def _reap(child: psutil.Process) -> bool:
    """Reap a child if it has died, and tell whether it is gone."""
    try:
        reaped_pid, _ = os.waitpid(child.pid, os.WNOHANG)
    except ChildProcessError:
        return True
    return reaped_pid != 0


def _send_signal(processes: Collection[psutil.Process], signal_number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process.send_signal(signal_number)
