"""The process that stands between the runner and one command, and outlives both for as long as it takes to clean up.

It reads its order as one JSON line on stdin, and answers with one on stdout. The end of stdin means that the runner
has died or wants the command stopped. The lease's descriptors stay open here until the command's whole tree is gone.
"""

import contextlib
import dataclasses
import json
import math
import os
import select
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from typing import Literal

import psutil

from cardlane.runner.prctl import adopt_orphans
from cardlane.runner.process_tree import end_descendants, wait_for_descendants

POLL_SECONDS = 0.05
# Helpers such as multiprocessing's resource tracker leave by themselves, a moment after their parent.
LINGER_SECONDS = 1
TEARDOWN_SECONDS = 10


@dataclass(frozen=True)
class Order:
    command: list[str]
    env: dict[str, str]
    cwd: str
    log: str
    timeout: float = math.inf
    descriptors: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Answer:
    how: Literal["exited", "timed-out", "stopped", "lost"]
    returncode: int | None = None
    error: str = ""
    leftovers: list[str] = field(default_factory=list)


def supervise(order: Order) -> Answer:
    adopt_orphans()
    signals: list[int] = []
    for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(signal_number, lambda number, frame: signals.append(number))
    try:
        with open(order.log, "ab") as log:
            # A session of its own, so that a test which signals its whole group doesn't reach us.
            child = subprocess.Popen(
                order.command,
                env=order.env,
                cwd=order.cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=order.descriptors,
                start_new_session=True,
            )
    except OSError as error:
        return Answer("lost", error=f"could not be started: {error}")
    try:
        deadline = time.monotonic() + order.timeout
        while (returncode := _reap(child.pid)) is None:
            if signals or select.select([sys.stdin], [], [], POLL_SECONDS)[0]:
                _interrupt(child.pid)
                return Answer("stopped")
            if time.monotonic() > deadline:
                _interrupt(child.pid)
                return Answer("timed-out")
        return Answer("exited", returncode, leftovers=_describe(wait_for_descendants(LINGER_SECONDS)))
    finally:
        end_descendants()


def _interrupt(pid: int) -> None:
    """On SIGINT pytest says where it was, and tears its fixtures down."""
    os.kill(pid, signal.SIGINT)
    deadline = time.monotonic() + TEARDOWN_SECONDS
    while _reap(pid) is None and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)


def _reap(wanted: int) -> int | None:
    """Adopted orphans are reaped too: as zombies they would look alive to a test that waits for them to go."""
    while (ended := os.waitpid(-1, os.WNOHANG)) != (0, 0):
        if ended[0] == wanted:
            return os.waitstatus_to_exitcode(ended[1])
    return None


def _describe(processes: list[psutil.Process]) -> list[str]:
    described = []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            described.append(f"{process.name()} (pid {process.pid})")
    return described[:20]


if __name__ == "__main__":
    answer = supervise(Order(**json.loads(sys.stdin.readline())))
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps(dataclasses.asdict(answer)).encode())
