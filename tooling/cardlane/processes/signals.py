"""Catch the signals that end a run or a command in good order."""

import contextlib
import signal
import sys
from collections.abc import Iterator
from types import FrameType

from cardlane.errors import Status, tell


class Interrupted(BaseException):
    """The run has received a signal that ends it. The argument is the signal's number."""


class Interrupts:
    """Notes the first signal. It is raised only inside `allowed()`, so never in the middle of a clean-up or report."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._may_raise = False

    @contextlib.contextmanager
    def caught(self) -> Iterator["Interrupts"]:
        """Note the signals for the length of a block, in place of their usual effect."""
        numbers = [signal.SIGINT, signal.SIGTERM]
        if sys.platform != "win32":
            # Under `nohup` or a shell's `&` these are ignored, and must stay so.
            for number in (signal.SIGHUP, signal.SIGQUIT):
                if signal.getsignal(number) != signal.SIG_IGN:
                    numbers.append(number)
        old_handlers = {}
        for number in numbers:
            old_handlers[number] = signal.signal(number, self._handle_signal)
        try:
            yield self
        finally:
            for number, handler in old_handlers.items():
                signal.signal(number, handler)

    @contextlib.contextmanager
    def allowed(self) -> Iterator[None]:
        """Let a signal interrupt a block at any point, also one that has come before the block."""
        self._may_raise = True
        try:
            self.check()
            yield
        finally:
            self._may_raise = False

    def note(self, number: int) -> None:
        """Act as if this signal had come, unless another one has."""
        if self.received is None:
            self.received = number

    def check(self) -> None:
        """Raise if a signal has come."""
        if self.received:
            raise Interrupted(self.received)

    def _handle_signal(self, number: int, frame: FrameType | None) -> None:
        if self.received is None:
            self.received = number
            if self._may_raise:
                raise Interrupted(number)


@contextlib.contextmanager
def exiting_on_signal() -> Iterator[None]:
    """Let each of the signals end a block as Ctrl-C does: with its clean-up, a message and the signal's exit status."""
    try:
        with Interrupts().caught() as interrupts, interrupts.allowed():
            yield
    except Interrupted as interruption:
        # After SIGHUP, the terminal is gone.
        with contextlib.suppress(OSError):
            tell("Interrupted.")
        raise SystemExit(Status.SIGNAL_BASE + interruption.args[0]) from None
