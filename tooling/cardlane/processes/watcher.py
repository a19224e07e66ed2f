"""Look at a command's processes again and again, from a thread of its supervisor."""

import contextlib
import os
import threading
import time

import psutil

from cardlane.processes.lease_watch import LeaseWatch
from cardlane.processes.segment_watch import SegmentWatch

SHORTEST_PAUSE_SECONDS = 0.004
LONGEST_PAUSE_SECONDS = 0.2
# A pause is this many times as long as the work before it. That limits the cost on a host with many processes.
PAUSE_FACTOR = 25
# Once no process has started or ended for this long, the looks may be rarer.
QUIET_SECONDS = 15
QUIET_PAUSE_SECONDS = 0.05
LAST_LOOK_SECONDS = 5
# The parent of the first process, and of one that has entered this container from outside.
NO_PARENT = 0


class Watcher:
    """Make it before the command starts. `start` it after that, and `stop` it when the command's processes are gone.

    It has a thread, because reading about a process that is stuck in the driver can block, and a timeout must not.
    """

    def __init__(self, lease: LeaseWatch | None, segments: SegmentWatch) -> None:
        self._lease = lease
        self._segments = segments
        self._descendants = Descendants()
        self._last_change = time.monotonic()
        self._should_stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._should_stop.set()
        self._thread.join(LAST_LOOK_SECONDS)

    def _watch(self) -> None:
        pause = SHORTEST_PAUSE_SECONDS
        while not self._should_stop.wait(pause):
            started = time.thread_time()
            self._look()
            pause = self._choose_pause(time.thread_time() - started)
        self._look()

    def _choose_pause(self, work_seconds: float) -> float:
        shortest = SHORTEST_PAUSE_SECONDS
        if time.monotonic() - self._last_change > QUIET_SECONDS:
            shortest = QUIET_PAUSE_SECONDS
        return min(max(work_seconds * PAUSE_FACTOR, shortest), LONGEST_PAUSE_SECONDS)

    def _look(self) -> None:
        # Before the processes are listed, so that the maker of each new segment is in this list or in the last.
        self._segments.find_new()
        pids_before = set(self._descendants.by_pid)
        self._descendants.update()
        if self._descendants.by_pid.keys() != pids_before:
            self._last_change = time.monotonic()
        if self._lease:
            self._lease.check(self._descendants.by_pid.values())
        self._segments.record_own(pids_before | self._descendants.by_pid.keys())


class Descendants:
    """The processes that start beneath this one from now on. psutil's `children` would read every process each time."""

    def __init__(self) -> None:
        self.by_pid: dict[int, psutil.Process] = {}
        self._own_pid = os.getpid()
        self._other_pids = _list_pids()

    def update(self) -> None:
        pids = _list_pids()
        self._other_pids &= pids
        for pid in self.by_pid.keys() - pids:
            del self.by_pid[pid]
        for pid in sorted(pids - self._other_pids - self.by_pid.keys()):
            with contextlib.suppress(psutil.Error):
                self._sort_in(psutil.Process(pid))

    def _sort_in(self, process: psutil.Process) -> None:
        """Decide by the parent. If the parent isn't known yet, or has just ended, the next update decides."""
        parent = process.ppid()
        if parent == self._own_pid or parent in self.by_pid:
            self.by_pid[process.pid] = process
        elif parent == NO_PARENT or parent in self._other_pids:
            self._other_pids.add(process.pid)


def _list_pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdecimal()}
