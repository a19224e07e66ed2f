"""Catch the signals that end a run in good order."""

import contextlib
import signal
from collections.abc import Iterator
from types import FrameType


class Interrupted(BaseException):
    """The run has received a signal that ends it."""


class Interrupts:
    """Notes the first signal. It is raised only inside `allowed()`, so never in the middle of a clean-up or report."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._may_raise = False

    @contextlib.contextmanager
    def caught(self) -> Iterator["Interrupts"]:
        """Note the signals for the length of a block, in place of their usual effect."""
        numbers = [signal.SIGINT, signal.SIGTERM]
        # Under `nohup` it is ignored, and must stay so.
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            numbers.append(signal.SIGHUP)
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

    def check(self) -> None:
        """Raise if a signal has come."""
        if self.received:
            raise Interrupted

    def _handle_signal(self, number: int, frame: FrameType | None) -> None:
        if self.received is None:
            self.received = number
            if self._may_raise:
                raise Interrupted
