"""Have each Python process of a job that timed out write where it stands."""

import contextlib
import os
import re
import signal
import time
from pathlib import Path

import psutil

from cardlane.processes.tree import descendants

# `cardlane.agent.sitecustomize` listens for the same one.
STACK_SIGNAL = signal.SIGRTMIN + 9
# The longest wait for one process, and for all of them.
ANSWER_SECONDS = 1
TOTAL_SECONDS = 30
# A dump is complete once the file hasn't grown for this long.
QUIET_SECONDS = 0.05
LONGEST_COMMAND = 200


def dump_stacks(file: Path) -> None:
    """Ask the descendants one at a time, so that each dump follows its heading in the file."""
    deadline = time.monotonic() + TOTAL_SECONDS
    for process in descendants():
        with contextlib.suppress(psutil.Error, OSError), open(file, "ab", buffering=0) as stacks:
            if time.monotonic() >= deadline or process.status() == psutil.STATUS_ZOMBIE:
                continue
            stacks.write(os.fsencode(_format_heading(process)))
            # The signal would kill a process that has no handler for it.
            if _catches_stack_signal(process):
                _request_dump(process, file)


def _format_heading(process: psutil.Process) -> str:
    command = " ".join(process.cmdline())[:LONGEST_COMMAND]
    rank = _read_rank(process)
    if rank:
        return f"\nProcess {process.pid}, rank {rank}: {command}\n"
    return f"\nProcess {process.pid}: {command}\n"


def _read_rank(process: psutil.Process) -> str | None:
    try:
        env = process.environ()
    except psutil.AccessDenied:
        return None
    return env.get("CARDLANE_RANK") or env.get("RANK")


def _catches_stack_signal(process: psutil.Process) -> bool:
    status = Path(f"/proc/{process.pid}/status").read_bytes()
    match = re.search(rb"SigCgt:\s*(\w+)", status)
    if match is None:
        return False
    # The lowest bit of the mask is signal 1.
    caught_signals = int(match[1], 16)
    return bool(caught_signals & (1 << (STACK_SIGNAL - 1)))


def _request_dump(process: psutil.Process, file: Path) -> None:
    """Send the signal, and wait until the file has grown and then stopped growing."""
    size_before = file.stat().st_size
    process.send_signal(STACK_SIGNAL)
    last_size = size_before
    deadline = time.monotonic() + ANSWER_SECONDS
    while time.monotonic() < deadline:
        time.sleep(QUIET_SECONDS)
        size = file.stat().st_size
        if size > size_before and size == last_size:
            return
        last_size = size
