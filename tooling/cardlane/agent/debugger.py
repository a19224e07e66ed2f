"""Let pdb use the runner's terminal from any Python process of a job.

A job has no input, and its output goes to a log. So for each prompt, the process connects to a socket in the job's
folder, and gets a pseudo-terminal when it is its turn. `cardlane.runner.debugging` is the other side.

`sitecustomize` imports this module when a process first makes a debugger.
"""

from __future__ import annotations

import bdb
import contextlib
import os
import pdb
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from types import FrameType, TracebackType
from typing import Any

from cardlane.agent import debugger_protocol as protocol

STANDARD_DESCRIPTORS = (0, 1, 2)
# What pdb has in `stoplineno` after `continue`.
NO_LINE = -1

# One thread of a process has the prompt at a time. pdb's command `debug` opens a prompt within a prompt.
_prompt_lock = threading.RLock()


class NoTerminalError(RuntimeError):
    """A process has reached a breakpoint, and nobody can answer its prompt."""


def connect_pdb_to_runner(job_folder: str) -> None:
    """Change `pdb.Pdb`, from which pytest's and IPython's debuggers inherit. Call this once."""
    plain_set_trace = pdb.Pdb.set_trace
    plain_interaction = pdb.Pdb.interaction

    def set_trace(debugger: pdb.Pdb, frame: FrameType | None = None, **options: Any) -> None:
        __tracebackhide__ = True
        frame = frame or sys._getframe(1)
        # Not only at the prompt, which comes a line later, so that the error names the line of the breakpoint.
        if _lacks_input(debugger) and not os.path.exists(os.path.join(job_folder, protocol.SOCKET_FILE)):
            raise _refuse_breakpoint(job_folder, frame)
        plain_set_trace(debugger, frame, **options)

    def interaction(debugger: pdb.Pdb, frame: FrameType | None, failure: Any) -> None:
        __tracebackhide__ = True
        with _prompt_lock:
            if not _lacks_input(debugger):
                plain_interaction(debugger, frame, failure)
                return
            with protocol.make_socket() as runner:
                terminal = _wait_for_terminal(runner, job_folder)
                if terminal is None:
                    _go_without_terminal(debugger, frame, job_folder)
                    return
                try:
                    with _using_terminal(debugger, terminal), _raising_on_ctrl_c():
                        plain_interaction(debugger, frame, failure)
                finally:
                    with contextlib.suppress(OSError):
                        runner.send(_describe_next_step(debugger, frame), socket.MSG_NOSIGNAL)

    pdb.Pdb.set_trace = set_trace  # type: ignore[method-assign, assignment]
    pdb.Pdb.interaction = interaction  # type: ignore[method-assign, assignment]


def debug_uncaught_exception(kind: type[BaseException], error: BaseException, stack: TracebackType | None) -> None:
    """Do for a script what `--pdb` does for a test. This takes the place of `sys.excepthook`."""
    # torch.distributed calls this hook while `sys.stderr` is a buffer, which it prints only afterwards.
    traceback.print_exception(kind, error, stack, file=sys.__stderr__)
    if stack and isinstance(error, Exception) and not isinstance(error, bdb.BdbQuit):
        pdb.post_mortem(stack)


def stop_at_next_main_program() -> None:
    """Do for a script what `--trace` does for a test. Call it just before Python runs the script's code."""

    def start_debugger(frame: FrameType, event: str, argument: object) -> Any:
        sys.settrace(None)
        if frame.f_globals.get("__name__") != "__main__":
            return None
        debugger = pdb.Pdb()
        debugger.set_trace(frame)
        return debugger.trace_dispatch

    sys.settrace(start_debugger)


def _lacks_input(debugger: pdb.Pdb) -> bool:
    """Tell whether the debugger would read the job's empty input. A test may have given it a pipe or a socket."""
    if not debugger.use_rawinput:
        return False
    try:
        return os.path.samestat(os.fstat(0), os.stat(os.devnull))
    except OSError:
        return False


def _wait_for_terminal(runner: socket.socket, job_folder: str) -> int | None:
    """Return the descriptor of a terminal, or None if the run has none or is ending."""
    # A test may have set a default timeout for sockets.
    runner.settimeout(None)
    try:
        with protocol.socket_address(job_folder) as address:
            runner.connect(address)
        # Before the wait, because the user may spend a long time in the debugger of another job.
        with open(os.path.join(job_folder, protocol.NO_TIMEOUT_FILE), "a"):
            pass
        runner.send(os.fsencode(os.environ.get("RANK", "")) + b"\n", socket.MSG_NOSIGNAL)
        _, descriptors, _, _ = socket.recv_fds(runner, 1, 1)
    except OSError:
        return None
    return next(iter(descriptors), None)


def _go_without_terminal(debugger: pdb.Pdb, frame: FrameType | None, job_folder: str) -> None:
    __tracebackhide__ = True
    is_run_ending = os.path.exists(os.path.join(job_folder, protocol.SOCKET_FILE))
    if is_run_ending:
        debugger.quitting = True
    elif frame is not None:
        raise _refuse_breakpoint(job_folder, frame)
    else:
        # There is a failure already, as with `--pdb` in pytest's settings, and an error here would only hide it.
        print("cardlane: This run has no terminal, so pdb doesn't start.", file=sys.stderr)


def _refuse_breakpoint(job_folder: str, frame: FrameType) -> NoTerminalError:
    """Make the error, and tell the runner, which then learns of the breakpoint even if the error is caught."""
    message = (
        f"The breakpoint() at {frame.f_code.co_filename}:{frame.f_lineno} needs a terminal, and this run has none."
    )
    with open(os.path.join(job_folder, protocol.REFUSALS_FILE), "a", encoding="utf-8", errors="replace") as file:
        file.write(f"{message}\n")
    return NoTerminalError(f"{message} Remove the breakpoint, or run on a terminal.")


@contextlib.contextmanager
def _using_terminal(debugger: pdb.Pdb, terminal: int) -> Iterator[None]:
    """Make the terminal this process's input and output. Python edits lines only on the standard descriptors."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, terminal)
        for descriptor in STANDARD_DESCRIPTORS:
            stack.callback(_restore_descriptor, descriptor, os.dup(descriptor), terminal)
            os.dup2(terminal, descriptor)

        # New objects: multiprocessing closes a child's `sys.stdin`, and vLLM adds prefixes to `sys.stdout`.
        stdin = open(0, closefd=False)  # noqa: SIM115
        stdout = open(1, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
        for owner in (sys, debugger):
            stack.enter_context(_replacing(owner, "stdin", stdin))
            stack.enter_context(_replacing(owner, "stdout", stdout))
        stack.enter_context(_replacing(sys, "stderr", stdout))
        stack.callback(stdout.flush)
        # Otherwise `continue` would turn the runner's request to stop into another prompt.
        debugger.nosigint = True  # type: ignore[attr-defined]
        yield


def _restore_descriptor(descriptor: int, saved: int, terminal: int) -> None:
    # If pytest captures output, it has taken the descriptor back at `continue`.
    if os.path.sameopenfile(descriptor, terminal):
        os.dup2(saved, descriptor)
    os.close(saved)


@contextlib.contextmanager
def _replacing(owner: object, name: str, value: object) -> Iterator[None]:
    earlier = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if getattr(owner, name) is value:
            setattr(owner, name, earlier)


@contextlib.contextmanager
def _raising_on_ctrl_c() -> Iterator[None]:
    """Let pdb see Ctrl-C. A server's own handler would shut the server down, and a shell's `&` ignores the signal."""
    earlier = signal.getsignal(signal.SIGINT)
    if earlier is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)


def _describe_next_step(debugger: pdb.Pdb, frame: FrameType | None) -> bytes:
    if debugger.quitting:
        return protocol.QUIT
    if frame is None or debugger.stoplineno == NO_LINE:
        return protocol.CONTINUE
    return protocol.STEP
