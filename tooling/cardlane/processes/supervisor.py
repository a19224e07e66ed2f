"""The process that stands between the runner and one command, and outlives both for as long as it takes to clean up.

It reads a `CommandSpec` as one JSON line from a socket, and answers with a `CommandResult`. A byte after the spec is a
signal to stop the command with, and the socket's end means that the runner has died. The lease's descriptors stay open
here until the command's whole tree is gone.
"""

import contextlib
import dataclasses
import fcntl
import functools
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
from typing import Any, Literal

import psutil

from cardlane.agent.debugger_protocol import NO_TIMEOUT_FILE
from cardlane.agent.sitecustomize import SEGMENT_LIST_VARIABLE, LeaseGuard
from cardlane.errors import tell
from cardlane.prctl import adopt_orphans
from cardlane.processes.hang_watch import HangWatch
from cardlane.processes.lease_watch import LeaseWatch
from cardlane.processes.segment_watch import SegmentWatch
from cardlane.processes.segments import SegmentList
from cardlane.processes.stack_dump import dump_stacks
from cardlane.processes.tree import end_descendants, wait_for_descendants
from cardlane.processes.watcher import Watcher

POLL_SECONDS = 0.05
# Helpers such as multiprocessing's resource tracker leave by themselves, a moment after their parent.
LINGER_SECONDS = 1
TEARDOWN_SECONDS = 10
CLEANUP_SECONDS = 120
MOST_LEFTOVERS = 20
CHUNK_BYTES = 1 << 16
# For `setpgid`: a new process group, which the process itself leads.
NEW_GROUP = 0
# What Docker and Podman say where `--rm` was first.
ALREADY_GONE = re.compile(r"no such container|no container with|already in progress", re.IGNORECASE)

# The limit on a whole command, on one test, and on the time in which no test starts or ends.
LimitKind = Literal["job", "test", "idle"]


@dataclass(frozen=True)
class CommandSpec:
    """A command for a supervisor to run."""

    command: list[str]
    env: dict[str, str]
    cwd: str
    # Without a log, the command has the runner's own input and output.
    log: str | None
    timeout: float = math.inf
    # The lease's descriptors, whose locks are released at the end.
    descriptors: list[int] = field(default_factory=list)
    # Other descriptors that the command is to have.
    inherited: list[int] = field(default_factory=list)
    # Where the command's processes write their stacks after a timeout.
    stacks: str | None = None
    # The process group for a command that shares the runner's terminal.
    group: int | None = None
    # It ends what isn't in the command's tree, such as a container.
    cleanup_command: list[str] = field(default_factory=list)
    # A folder that is removed here only if the runner has died. It has the list of the command's shared memory.
    # A command without one, such as a lane's `prepare`, has no lease: it isn't watched, and its shared memory stays.
    scratch: str | None = None
    # Whether a signal to stop goes to the command's whole process group, as Ctrl-C does. Shells don't pass it on.
    signals_group: bool = False
    # The file or the folder with the messages of the job's pytest. The three fields below need it.
    messages: str | None = None
    test_timeout: float = math.inf
    idle_timeout: float = math.inf
    # Whether the command counts as one test until a pytest starts beneath it.
    is_one_test: bool = False


@dataclass(frozen=True)
class CommandResult:
    """How a command ended. It is `lost` if it could not be started, or if its supervisor died."""

    how: Literal["exited", "timed-out", "stopped", "lost"]
    returncode: int | None = None
    error: str = ""
    # The processes that were still running after the command had exited.
    leftovers: list[str] = field(default_factory=list)
    # After a timeout: the limit that struck, and the test that ran past it. A command that is one test has no name.
    limit: LimitKind = "job"
    hung_test: str | None = None


def supervise(spec: CommandSpec, runner: socket.socket) -> CommandResult:
    """Run the command, and return only when all its processes are gone and its locks are released."""
    adopt_orphans()
    received_signals: list[int] = []
    for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(signal_number, lambda number, frame: received_signals.append(number))
    watcher = None
    if spec.scratch:
        segment_list = SegmentList(spec.scratch)
        watcher = Watcher(_make_lease_watch(spec), SegmentWatch(segment_list))
        spec = dataclasses.replace(spec, env={**spec.env, SEGMENT_LIST_VARIABLE: segment_list.path})
    try:
        child = _start_command(spec)
    except OSError as error:
        return CommandResult("lost", error=f"could not be started: {error}")
    # A supervisor that started warm has a spare server, which would count as left over by the command.
    if "cardlane.warm.interception" in sys.modules:
        sys.modules["cardlane.warm.interception"].dismiss_spare()
    try:
        if watcher:
            watcher.start()
        return _watch_command(child.pid, spec, runner, received_signals)
    finally:
        end_descendants()
        if watcher:
            watcher.stop()
        clean_up(spec)
        # The runner has these descriptors too, and may be suspended, as with Ctrl-Z.
        for descriptor in spec.descriptors:
            fcntl.flock(descriptor, fcntl.LOCK_UN)


def clean_up(spec: CommandSpec) -> None:
    """Remove what a command has left, once its processes are gone."""
    if spec.scratch:
        SegmentList(spec.scratch).remove_unused()
    _run_cleanup_command(spec)


def _run_cleanup_command(spec: CommandSpec) -> None:
    """Run the spec's `cleanup_command`, if it has one. A failure is only a warning."""
    if not spec.cleanup_command:
        return
    try:
        subprocess.run(
            spec.cleanup_command,
            env=spec.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=CLEANUP_SECONDS,
            start_new_session=True,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        message = os.fsdecode(getattr(error, "stderr", None) or str(error)).strip()
        if ALREADY_GONE.search(message):
            return
        # The runner's terminal may be gone.
        with contextlib.suppress(OSError):
            tell(f"Warning: `{shlex.join(spec.cleanup_command)}` failed, so the cards may still be in use: {message}")


def _make_lease_watch(spec: CommandSpec) -> LeaseWatch | None:
    guard = LeaseGuard.for_job(spec.env)
    if guard is None:
        return None
    return LeaseWatch(guard)


def _start_command(spec: CommandSpec) -> subprocess.Popen[bytes]:
    # Never in our group, so that a test which signals its whole group doesn't reach us. Not in a new session either:
    # a session's leader may not call `os.setpgrp()`, which vLLM's decorator for forked tests does.
    group = spec.group or NEW_GROUP
    group_option: dict[str, Any]
    if sys.version_info >= (3, 11):
        # With `preexec_fn`, the command couldn't start warm.
        group_option = {"process_group": group}
    else:
        group_option = {"preexec_fn": functools.partial(os.setpgid, 0, group)}
    with contextlib.ExitStack() as stack:
        stdin = None
        log = None
        if spec.log:
            stdin = subprocess.DEVNULL
            log = stack.enter_context(open(spec.log, "ab"))
        return subprocess.Popen(
            spec.command,
            env=spec.env,
            cwd=spec.cwd,
            stdin=stdin,
            stdout=log,
            stderr=log,
            pass_fds=(*spec.descriptors, *spec.inherited),
            **group_option,
        )


def _watch_command(pid: int, spec: CommandSpec, runner: socket.socket, received_signals: list[int]) -> CommandResult:
    """Wait until the command exits, times out or has to be stopped. A handler adds to `received_signals` meanwhile."""
    deadline = time.monotonic() + spec.timeout
    hang_watch = None
    if spec.messages and min(spec.test_timeout, spec.idle_timeout) < math.inf:
        hang_watch = HangWatch(Path(spec.messages))
    while True:
        returncode = _poll_child(pid)
        if returncode is not None:
            leftovers = wait_for_descendants(LINGER_SECONDS)
            return CommandResult("exited", returncode, leftovers=_describe_processes(leftovers))
        stop_signal = _wait_for_stop_request(runner, received_signals)
        if stop_signal is not None:
            _stop_command(pid, stop_signal, spec)
            return CommandResult("stopped")
        timed_out = _check_limits(spec, deadline, hang_watch)
        if timed_out and not _is_being_debugged(spec):
            if hang_watch and timed_out.hung_test:
                hang_watch.cut_off(spec.log or os.devnull)
            if spec.stacks:
                dump_stacks(Path(spec.stacks))
            _stop_command(pid, signal.SIGINT, spec)
            return timed_out


def _check_limits(spec: CommandSpec, deadline: float, hang_watch: HangWatch | None) -> CommandResult | None:
    """Return the command's result if one of its time limits has struck."""
    if time.monotonic() > deadline:
        return CommandResult("timed-out")
    if hang_watch is None:
        return None
    hang_watch.update()
    test = hang_watch.find_longest_test()
    if test and test.seconds > spec.test_timeout:
        return CommandResult("timed-out", limit="test", hung_test=test.name)
    if test:
        return None
    if spec.is_one_test and not hang_watch.has_seen_pytest and hang_watch.silent_seconds > spec.test_timeout:
        return CommandResult("timed-out", limit="test")
    if hang_watch.silent_seconds > spec.idle_timeout:
        return CommandResult("timed-out", limit="idle")
    return None


def _is_being_debugged(spec: CommandSpec) -> bool:
    return spec.scratch is not None and Path(spec.scratch, NO_TIMEOUT_FILE).exists()


def _wait_for_stop_request(runner: socket.socket, received_signals: list[int]) -> int | None:
    """Wait for a moment. Return the signal to stop the command with, or None if the command may go on."""
    if received_signals:
        return signal.SIGINT
    readable, _, _ = select.select([runner], [], [], POLL_SECONDS)
    if not readable:
        return None
    request = runner.recv(1)
    if not request:
        # The runner has died.
        return signal.SIGINT
    return request[0]


def _stop_command(pid: int, signal_number: int, spec: CommandSpec) -> None:
    """Signal the command, and give it time to end. On SIGINT pytest says where it was, and tears its fixtures down."""
    deadline = time.monotonic() + TEARDOWN_SECONDS
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        if _poll_child(pid) is not None:
            return
        # A group that has the command's own id was made for the command.
        if spec.signals_group and os.getpgid(pid) == pid:
            os.killpg(pid, signal_number)
        else:
            os.kill(pid, signal_number)
        while _poll_child(pid) is None and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)


def _poll_child(pid: int) -> int | None:
    """Return the child's return code, or None while it runs.

    Adopted orphans are reaped too: as zombies they would look alive to a test that waits for them to go.
    """
    while True:
        reaped_pid, status = os.waitpid(-1, os.WNOHANG)
        if reaped_pid == 0:
            return None
        if reaped_pid == pid:
            return os.waitstatus_to_exitcode(status)


def _describe_processes(processes: list[psutil.Process]) -> list[str]:
    descriptions = []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            descriptions.append(f"{process.name()} (pid {process.pid})")
    return descriptions[:MOST_LEFTOVERS]


def _receive_spec(runner: socket.socket) -> CommandSpec | None:
    """Read up to the line's end and no further, because a signal's byte may follow. Return None if the runner died."""
    line = b""
    while not line.endswith(b"\n"):
        waiting = runner.recv(CHUNK_BYTES, socket.MSG_PEEK)
        if not waiting:
            return None
        text, newline, _ = waiting.partition(b"\n")
        line += runner.recv(len(text) + len(newline))
    return CommandSpec(**json.loads(line))


def main(runner: socket.socket) -> None:
    spec = _receive_spec(runner)
    if spec is None:
        return
    result = supervise(spec, runner)
    try:
        runner.sendall(json.dumps(dataclasses.asdict(result)).encode() + b"\n")
    except ConnectionError:
        if spec.scratch:
            shutil.rmtree(spec.scratch, ignore_errors=True)


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
