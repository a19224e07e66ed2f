"""Run the step of a command that changes a user's checkout, so that no signal leaves the step half done.

The step runs in a child process, in a session of its own. So neither it nor its git gets the signals of the terminal,
or a SIGKILL for the command. The command passes the first signal on, and the step decides where that may stop it.
"""

import os
import signal
import sys
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from cardlane.errors import CardlaneError, HostError
from cardlane.files import FileChangedError
from cardlane.processes.signals import Interrupted, Interrupts

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Result = TypeVar("Result")


def run_write_step(step: Callable[[Interrupts], Result], *, needs_terminal: bool = False) -> Result:
    """Call `step`, and return its result or raise its error.

    A signal stops the step only inside `interrupts.allowed()`. The death of this process counts as SIGTERM. A signal
    that comes too late is dropped, because the command is then as good as done.

    A step that `needs_terminal`, to ask for the passphrase of a signing key, stays in this session.
    """
    # Imported late, because the format hook must start fast and seldom writes.
    import multiprocessing

    with Interrupts().caught() as interrupts:
        if sys.platform == "win32":
            return _call(step, interrupts)
        context = multiprocessing.get_context("fork")
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=_run_child, args=(step, interrupts, sender, os.getpid(), needs_terminal))
        child.start()
        with receiver:
            sender.close()
            try:
                with interrupts.allowed():
                    receiver.poll(None)
            except Interrupted:
                # The child's handlers treat SIGTERM like any other signal.
                child.terminate()
            try:
                result: Result
                result, error = receiver.recv()
            except EOFError:
                raise HostError("The process that writes the files was killed.", "See `git status`.") from None
            finally:
                child.join()
        if isinstance(error, Interrupted):
            raise Interrupted(interrupts.received or error.args[0])
        if error is not None:
            raise error
        return result


def _run_child(
    step: Callable[[Interrupts], object],
    interrupts: Interrupts,
    sender: "Connection",
    parent_pid: int,
    needs_terminal: bool,
) -> None:
    if not needs_terminal:
        os.setsid()
    if sys.platform == "linux":
        from cardlane.prctl import signal_when_parent_dies

        signal_when_parent_dies(signal.SIGTERM)
    if os.getppid() != parent_pid:
        return
    try:
        sender.send((_call(step, interrupts), None))
    except (CardlaneError, OSError, Interrupted) as error:
        sender.send((None, error))
    except Exception:
        sender.send((None, RuntimeError(traceback.format_exc())))


def _call(step: Callable[[Interrupts], Result], interrupts: Interrupts) -> Result:
    try:
        return step(interrupts)
    except FileChangedError as error:
        cause = f"{error.file} was changed while cardlane worked on it, so nothing was written."
        raise HostError(cause, "Run the command again.") from None
