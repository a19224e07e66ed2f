"""Send the Python processes that this one starts to its spare server.

`subprocess` and `multiprocessing` both start a process through one C function, which is replaced here. They get the id
of a real child back, so waiting, signals and pipes work as always.
"""

import _posixsubprocess
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from cardlane.warm.client import Client, current_umask
from cardlane.warm.program import parse_command
from cardlane.warm.request import Request

# The function is private to CPython, and these versions give it the same arguments.
KNOWN_PYTHONS = ((3, 11), (3, 12), (3, 13))
NOT_GIVEN = -1
NEW_GROUP = 0
LONGEST_SHEBANG = 256

_fork_exec = _posixsubprocess.fork_exec
_spare: Client | None = None


class Call(NamedTuple):
    """The arguments of `_posixsubprocess.fork_exec`."""

    args: Sequence[Any]
    executables: Sequence[Any]
    close_fds: bool
    pass_fds: Sequence[int]
    cwd: Any
    env: Sequence[bytes] | None
    stdin_read: int
    stdin_write: int
    stdout_read: int
    stdout_write: int
    stderr_read: int
    stderr_write: int
    error_pipe_read: int
    error_pipe_write: int
    restore_signals: bool
    new_session: bool
    process_group: int
    gid: int | None
    extra_groups: Sequence[int] | None
    uid: int | None
    umask: int
    preexec_fn: object
    allow_vfork: bool


def install(spare: Client) -> None:
    """Use this spare from now on."""
    global _spare
    _spare = spare
    vars(_posixsubprocess)["fork_exec"] = _start_warm_or_cold
    vars(subprocess)["_fork_exec"] = _start_warm_or_cold
    # The spare doesn't descend from a fork of this process, so such a fork couldn't adopt what the spare starts.
    os.register_at_fork(after_in_child=dismiss_spare)


def dismiss_spare() -> None:
    """Start all further processes in the usual way. The spare ends once no process has its channel open."""
    global _spare
    if _spare:
        _spare.close()
        _spare = None


def _start_warm_or_cold(*arguments: Any) -> int:
    pid = _start_warm(Call(*arguments))
    if pid is None:
        return _fork_exec(*arguments)
    return pid


def _start_warm(call: Call) -> int | None:
    if _spare is None or _asks_for_more(call):
        return None
    try:
        cwd = os.path.abspath(os.fsdecode(call.cwd or "."))
        command = _python_command(call, cwd)
    except OSError:
        # The usual way gives the usual error.
        return None
    if command is None or parse_command(command, cwd) is None:
        return None

    descriptors = {number: number for number in call.pass_fds if number != call.error_pipe_write}
    for number, given in enumerate((call.stdin_read, call.stdout_write, call.stderr_write)):
        if given == NOT_GIVEN:
            descriptors[number] = number
        else:
            descriptors[number] = given
    session_and_group = None
    if not call.new_session:
        session_and_group = (os.getsid(0), os.getpgrp())
    umask = call.umask
    if umask == NOT_GIVEN:
        umask = current_umask()
    request = Request(
        command=command,
        env=_variables(call),
        cwd=cwd,
        descriptors=list(descriptors),
        session_and_group=session_and_group,
        umask=umask,
        leads_group=call.process_group == NEW_GROUP,
        blocked_signals=frozenset(signal.pthread_sigmask(signal.SIG_BLOCK, ())),
        ignored_signals=_ignored_signals(),
    )
    return _spare.start(request, list(descriptors.values()))


def _ignored_signals() -> frozenset[int]:
    return frozenset(number for number in signal.valid_signals() if signal.getsignal(number) == signal.SIG_IGN)


def _asks_for_more(call: Call) -> bool:
    """Say whether the call wants something that only a real `fork` and `exec` can do."""
    if not call.close_fds or call.process_group not in (NOT_GIVEN, NEW_GROUP):
        return True
    return any(value is not None for value in (call.gid, call.extra_groups, call.uid, call.preexec_fn))


def _python_command(call: Call, cwd: str) -> list[str] | None:
    """Return the command as this interpreter would get it, or None if it is for another program."""
    candidates = (os.path.join(cwd, os.fsdecode(path)) for path in call.executables)
    executable = next((path for path in candidates if os.access(path, os.X_OK)), None)
    if executable is None:
        return None
    words = [os.fsdecode(word) for word in call.args]
    if _is_this_python(executable):
        return words
    with open(executable, "rb") as file:
        first_line = os.fsdecode(file.readline(LONGEST_SHEBANG)).rstrip("\n")
    if first_line.startswith("#!/") and _is_this_python(first_line[2:]):
        return [first_line[2:], executable, *words[1:]]
    return None


def _is_this_python(path: str) -> bool:
    """The folder counts too, because every venv links to the same file."""
    if os.path.dirname(os.path.abspath(path)) != os.path.dirname(sys.executable):
        return False
    return os.path.samefile(path, sys.executable)


def _variables(call: Call) -> dict[str, str]:
    if call.env is None:
        return dict(os.environ)
    pairs = (os.fsdecode(entry).partition("=") for entry in call.env)
    return {name: value for name, _, value in pairs}
