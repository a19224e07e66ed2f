"""End a child with everything that it started. This module reads /proc, because the target may have no psutil."""

import contextlib
import os
import signal
import time
import uuid
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

# How long to go on sending SIGKILL before giving up.
KILL_SECONDS = 30
POLL_SECONDS = 0.05

# The fields of /proc/PID/stat, counted from the one after the process's name.
_STATE_FIELD = 0
_PARENT_FIELD = 1
_SESSION_FIELD = 3
_START_TIME_FIELD = 19
_ENDED_STATES = ("Z", "X")


class _Process(NamedTuple):
    pid: int
    parent: int
    session: int
    # The kernel reuses pids, so only the pid and the start time together identify a process.
    start_time: str


class ProcessTree:
    """Children that lead sessions of their own, and their descendants.

    A descendant is recognised by its parent, by its session, or by a marker variable in its environment. No one of
    these is enough: orphans lose the first, daemons the second, and vLLM's process titles overwrite the third.
    """

    def __init__(self) -> None:
        self._marker = f"CARDLANE_FAMILY_{uuid.uuid4().hex}"
        # Each child must be started with these variables.
        self.env = {self._marker: "1"}
        self._children: set[int] = set()
        self._seen: set[tuple[int, str]] = set()

    def add_child(self, pid: int) -> None:
        self._children.add(pid)

    def terminate(self, grace_seconds: float) -> None:
        """Send SIGTERM to every member, then SIGKILL after the grace period, and wait until all have ended."""
        _send_signal(self.scan(), signal.SIGTERM)
        started = time.monotonic()
        while True:
            members = self.scan()
            waited = time.monotonic() - started
            if not members or waited >= grace_seconds + KILL_SECONDS:
                return
            if waited >= grace_seconds:
                _send_signal(members, signal.SIGKILL)
            time.sleep(POLL_SECONDS)

    def scan(self) -> set[int]:
        """Return the pids of the living members, and remember them, so that one stays a member without its parent."""
        children_by_parent = defaultdict(list)
        pending = []
        for process in _list_living_processes():
            children_by_parent[process.parent].append(process)
            if self._is_recognised(process):
                pending.append(process)

        members = set()
        while pending:
            process = pending.pop()
            members.add(process.pid)
            self._seen.add((process.pid, process.start_time))
            pending.extend(children_by_parent.pop(process.pid, []))
        return members

    def _is_recognised(self, process: _Process) -> bool:
        """Say whether the process is a member, whoever its ancestors are."""
        # A new child may not lead its session yet.
        if process.pid in self._children and process.parent == os.getpid():
            return True
        if process.session in self._children:
            return True
        if (process.pid, process.start_time) in self._seen:
            return True
        try:
            environment = Path(f"/proc/{process.pid}/environ").read_bytes()
        except OSError:
            return False
        return self._marker.encode() in environment


def describe_exit(returncode: int) -> str:
    """Say how a process ended, in words that follow the name of the process."""
    if returncode < 0:
        return f"was killed by signal {-returncode} ({signal.strsignal(-returncode)})"
    return f"exited with status {returncode}"


def _send_signal(pids: Collection[int], signal_number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal_number)


def _list_living_processes() -> list[_Process]:
    processes = []
    for name in os.listdir("/proc"):
        if not name.isdecimal():
            continue
        # The process may end at any moment.
        with contextlib.suppress(OSError, IndexError):
            stat = Path(f"/proc/{name}/stat").read_bytes()
            # The process's name comes in parentheses and may contain anything, so fields count from its end.
            fields = stat.rpartition(b")")[2].decode().split()
            if fields[_STATE_FIELD] in _ENDED_STATES:
                continue
            process = _Process(
                pid=int(name),
                parent=int(fields[_PARENT_FIELD]),
                session=int(fields[_SESSION_FIELD]),
                start_time=fields[_START_TIME_FIELD],
            )
            processes.append(process)
    return processes
