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
ANSWER_SECONDS = 1
QUIET_SECONDS = 0.05
MOST_SECONDS = 30


def dump_stacks(file: Path) -> None:
    """One at a time, so that each dump follows its heading."""
    deadline = time.monotonic() + MOST_SECONDS
    for process in descendants():
        with contextlib.suppress(psutil.Error, OSError), open(file, "ab", buffering=0) as stacks:
            if time.monotonic() < deadline and process.status() != psutil.STATUS_ZOMBIE:
                command = " ".join(process.cmdline())[:200]
                stacks.write(os.fsencode(f"\nProcess {process.pid}{_rank(process)}: {command}\n"))
                if _listens(process):
                    _ask(process, file)


def _ask(process: psutil.Process, file: Path) -> None:
    before = size = file.stat().st_size
    process.send_signal(STACK_SIGNAL)
    deadline = time.monotonic() + ANSWER_SECONDS
    while time.monotonic() < deadline:
        time.sleep(QUIET_SECONDS)
        if before < size == file.stat().st_size:
            return
        size = file.stat().st_size


def _listens(process: psutil.Process) -> bool:
    """The signal would kill a process that has no handler for it."""
    caught = re.search(rb"SigCgt:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_bytes())
    return bool(caught and int(caught[1], 16) >> (STACK_SIGNAL - 1) & 1)


def _rank(process: psutil.Process) -> str:
    with contextlib.suppress(psutil.AccessDenied):
        env = process.environ()
        if rank := env.get("CARDLANE_RANK") or env.get("RANK"):
            return f", rank {rank}"
    return ""
