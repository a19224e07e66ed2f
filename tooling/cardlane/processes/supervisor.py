"""The process that stands between the runner and one command, and outlives both for as long as it takes to clean up.

It reads its order as one JSON line from a socket, and answers with one. A byte after the order is a signal to stop the
command with, and the socket's end means that the runner has died. The lease's descriptors stay open here until the
command's whole tree is gone.
"""

import contextlib
import dataclasses
import fcntl
import json
import math
import os
import re
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import psutil

from cardlane.errors import tell
from cardlane.prctl import adopt_orphans
from cardlane.processes.stack_dump import dump_stacks
from cardlane.processes.tree import end_descendants, wait_for_descendants

POLL_SECONDS = 0.05
# Helpers such as multiprocessing's resource tracker leave by themselves, a moment after their parent.
LINGER_SECONDS = 1
TEARDOWN_SECONDS = 10
LAST_COMMAND_SECONDS = 120
# What Docker and Podman say where `--rm` was first.
ALREADY_GONE = re.compile(r"no such container|no container with|already in progress", re.IGNORECASE)


@dataclass(frozen=True)
class CommandSpec:
    command: list[str]
    env: dict[str, str]
    cwd: str
    # Without a log, the command has the runner's own input and output.
    log: str | None
    timeout: float = math.inf
    # The lease's, and others that the command is to have.
    descriptors: list[int] = field(default_factory=list)
    inherited: list[int] = field(default_factory=list)
    # Where the command's processes write their stacks after a timeout.
    stacks: str | None = None
    # The process group for a command that shares the runner's terminal.
    group: int | None = None
    # It ends what isn't in the command's tree, such as a container.
    cleanup_command: list[str] = field(default_factory=list)
    # Removed here only if the runner has died.
    scratch: str | None = None


@dataclass(frozen=True)
class CommandResult:
    how: Literal["exited", "timed-out", "stopped", "lost"]
    returncode: int | None = None
    error: str = ""
    leftovers: list[str] = field(default_factory=list)


def supervise(order: CommandSpec, runner: socket.socket) -> CommandResult:
    adopt_orphans()
    signals: list[int] = []
    for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(signal_number, lambda number, frame: signals.append(number))
    try:
        child = _start(order)
    except OSError as error:
        return CommandResult("lost", error=f"could not be started: {error}")
    # A supervisor that started warm has a spare server, which would count as left over by the command.
    if "cardlane.warm.interception" in sys.modules:
        sys.modules["cardlane.warm.interception"].dismiss_spare()
    try:
        deadline = time.monotonic() + order.timeout
        while (returncode := _reap(child.pid)) is None:
            if signals or select.select([runner], [], [], POLL_SECONDS)[0]:
                _stop(child.pid, signal.SIGINT if signals else next(iter(runner.recv(1)), signal.SIGINT))
                return CommandResult("stopped")
            if time.monotonic() > deadline:
                if order.stacks:
                    dump_stacks(Path(order.stacks))
                _stop(child.pid, signal.SIGINT)
                return CommandResult("timed-out")
        return CommandResult("exited", returncode, leftovers=_describe(wait_for_descendants(LINGER_SECONDS)))
    finally:
        end_descendants()
        run_cleanup_command(order)
        # The runner has these descriptors too, and may be suspended, as with Ctrl-Z.
        for descriptor in order.descriptors:
            fcntl.flock(descriptor, fcntl.LOCK_UN)


def run_cleanup_command(order: CommandSpec) -> None:
    if not order.cleanup_command:
        return
    try:
        subprocess.run(
            order.cleanup_command,
            env=order.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=LAST_COMMAND_SECONDS,
            start_new_session=True,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        said = os.fsdecode(getattr(error, "stderr", None) or str(error)).strip()
        if not ALREADY_GONE.search(said):
            with contextlib.suppress(OSError):
                tell(f"Warning: `{shlex.join(order.cleanup_command)}` failed, so the cards may still be in use: {said}")


def _start(order: CommandSpec) -> subprocess.Popen[bytes]:
    group = order.group
    with open(order.log, "ab") if order.log else contextlib.nullcontext() as log:
        return subprocess.Popen(
            order.command,
            env=order.env,
            cwd=order.cwd,
            stdin=subprocess.DEVNULL if log else None,
            stdout=log,
            stderr=log,
            pass_fds=(*order.descriptors, *order.inherited),
            # Never in our group, so that a test which signals its whole group doesn't reach us.
            start_new_session=group is None,
            preexec_fn=None if group is None else lambda: os.setpgid(0, group),
        )


def _stop(pid: int, signal_number: int) -> None:
    """On SIGINT pytest says where it was, and tears its fixtures down."""
    deadline = time.monotonic() + TEARDOWN_SECONDS
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        if _reap(pid) is None:
            os.kill(pid, signal_number)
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


def main(runner: socket.socket) -> None:
    line = b""
    # Up to the line's end and no further, because a signal's byte may follow at once.
    while not line.endswith(b"\n"):
        if not (waiting := runner.recv(1 << 16, socket.MSG_PEEK)):
            return
        line += runner.recv(waiting.find(b"\n") + 1 or len(waiting))
    order = CommandSpec(**json.loads(line))
    answer = supervise(order, runner)
    try:
        runner.sendall(json.dumps(dataclasses.asdict(answer)).encode() + b"\n")
    except ConnectionError:
        if order.scratch:
            shutil.rmtree(order.scratch, ignore_errors=True)


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
