"""Signals that end a run in good order."""

import contextlib
import signal
from collections.abc import Iterator
from types import FrameType


class Interrupted(BaseException):
    pass


class Interrupts:
    """Notes the first signal. It is raised only inside `allowed()`, so never in the middle of a clean-up or report."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._may_raise = False

    @contextlib.contextmanager
    def caught(self) -> Iterator["Interrupts"]:
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
            numbers.append(signal.SIGHUP)
        before = {number: signal.signal(number, self._note) for number in numbers}
        try:
            yield self
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextlib.contextmanager
    def allowed(self) -> Iterator[None]:
        self._may_raise = True
        try:
            self.check()
            yield
        finally:
            self._may_raise = False

    def check(self) -> None:
        if self.received:
            raise Interrupted

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self.received is None:
            self.received = number
            if self._may_raise:
                raise Interrupted
