"""Let a process save its coverage before another process of the job kills it.

vLLM ends its engines with SIGKILL as a matter of course, and their data would be lost. So the killer first sends a
signal on which the victim saves its data and stops, and only then goes on. The victim still dies of SIGKILL.

Like `coverage_notes`, this runs among a test's mocks, and so binds its functions at import.
"""

import signal
from collections.abc import Callable
from posix import O_RDONLY, close, getpid, kill, listdir, read
from posix import open as open_descriptor
from time import monotonic, sleep

# `sitecustomize` uses the one before it, for stacks.
SAVE_SIGNAL = signal.SIGRTMIN + 10
# A victim that is stuck in C code never answers.
LONGEST_WAIT_SECONDS = 5
POLL_SECONDS = 0.01
STATUS_BYTES = 1 << 14
# As /proc names them: stopped, stopped by a debugger, a zombie, and dead.
STILL_STATES = ("T", "t", "Z", "X")


def stop_self() -> None:
    """Stop this process, so that it runs no more code between its last save and its death."""
    kill(getpid(), signal.SIGSTOP)


def answer_requests(save_and_stop: Callable[[], None]) -> None:
    """Call the function when another process is about to kill this one."""
    signal.signal(SAVE_SIGNAL, lambda number, frame: save_and_stop())


def before_kill(pid: int, number: int) -> None:
    """Handle the audit event of `os.kill`."""
    if number != signal.SIGKILL:
        return
    if pid < -1:
        before_group_kill(-pid, number)
    elif pid > 0:
        _ask_and_wait([pid])


def before_group_kill(group: int, number: int) -> None:
    """Handle the audit event of `os.killpg`."""
    if number != signal.SIGKILL:
        return
    pids = [int(name) for name in listdir("/proc") if name.isdecimal()]
    _ask_and_wait([pid for pid in pids if _read_status(pid).get("NSpgid") == str(group)])


def _ask_and_wait(pids: list[int]) -> None:
    asked = [pid for pid in pids if pid != getpid() and _is_measuring(pid) and _ask(pid)]
    deadline = monotonic() + LONGEST_WAIT_SECONDS
    while any(_is_measuring(pid) for pid in asked) and monotonic() < deadline:
        sleep(POLL_SECONDS)


def _ask(pid: int) -> bool:
    try:
        kill(pid, SAVE_SIGNAL)
    except OSError:
        return False
    return True


def _is_measuring(pid: int) -> bool:
    """Tell whether a process is running and has a handler for our signal, which would kill any other process."""
    status = _read_status(pid)
    if status.get("State", "X") in STILL_STATES:
        return False
    caught_signals = int(status.get("SigCgt", "0"), 16)
    return bool(caught_signals & (1 << (SAVE_SIGNAL - 1)))


def _read_status(pid: int) -> dict[str, str]:
    """Return the first word of each field of a process's status. It is empty if the process is gone."""
    try:
        descriptor = open_descriptor(f"/proc/{pid}/status", O_RDONLY)
        try:
            text = read(descriptor, STATUS_BYTES).decode(errors="replace")
        finally:
            close(descriptor)
    except OSError:
        return {}
    rows = [line.split() for line in text.splitlines()]
    return {row[0].removesuffix(":"): row[1] for row in rows if len(row) > 1}
