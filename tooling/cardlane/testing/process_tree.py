"""End a child with everything that it started. It reads /proc itself, because the target may have no psutil."""

import contextlib
import os
import signal
import time
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

FORCED_SECONDS = 30
POLL_SECONDS = 0.05


class ProcessTree:
    """Children that lead sessions of their own, and their descendants.

    A descendant is known by its parent, its session or the family's mark in its environment. No one of these is
    enough: orphans lose the first, daemons the second, and vLLM's process titles overwrite the third.
    """

    def __init__(self) -> None:
        self.mark = {f"CARDLANE_FAMILY_{uuid.uuid4().hex}": "1"}
        self.leaders: set[int] = set()
        self._known: set[tuple[int, str]] = set()

    def end(self, polite_seconds: float) -> None:
        self._signal(self.members(), signal.SIGTERM)
        began = time.monotonic()
        while (members := self.members()) and (waited := time.monotonic() - began) < polite_seconds + FORCED_SECONDS:
            if waited >= polite_seconds:
                self._signal(members, signal.SIGKILL)
            time.sleep(POLL_SECONDS)

    def members(self) -> set[int]:
        """Those alive now. They are remembered, so that one stays a member after its parent has gone."""
        found, children, births = [], defaultdict(list), {}
        for pid, parent, session, birth in _living_processes():
            children[parent].append(pid)
            births[pid] = birth
            is_leader = pid in self.leaders and parent == os.getpid()
            if is_leader or session in self.leaders or (pid, birth) in self._known or self._is_marked(pid):
                found.append(pid)
        members: set[int] = set()
        while found:
            members.add(pid := found.pop())
            found += children.pop(pid, ())
        self._known |= {(pid, births[pid]) for pid in members}
        return members

    def _is_marked(self, pid: int) -> bool:
        try:
            return next(iter(self.mark)).encode() in Path(f"/proc/{pid}/environ").read_bytes()
        except OSError:
            return False

    @staticmethod
    def _signal(pids: Collection[int], number: int) -> None:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)


def describe_exit(returncode: int) -> str:
    if returncode < 0:
        return f"was killed by signal {-returncode} ({signal.strsignal(-returncode)})"
    return f"exited with status {returncode}"


def _living_processes() -> Iterator[tuple[int, int, int, str]]:
    """Pid, parent, session and start time."""
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            # The name comes in parentheses and may hold anything, so fields count from its end.
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
            if fields[0] not in "ZX":
                yield int(pid), int(fields[1]), int(fields[3]), fields[19]
