"""Read a log in pieces of bounded size, however large it grows."""

import codecs
import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from cardlane import events

PIECE_BYTES = 1 << 18
SIGN_OF_LIFE_SECONDS = 5
TAIL_BYTES = 1 << 14
TAIL_LINES = 120
RECENT_LINES = 20


class LiveOutput:
    """Emits what is appended to a log, if that is shown. It also emits empty pieces, as a sign of life."""

    def __init__(self, log: Path, job: int | None, emit: events.Emit, *, is_shown: bool) -> None:
        log.parent.mkdir(exist_ok=True)
        log.touch()
        self.log = log
        self.start = size_of(log)
        self._job = job
        self._emit = emit
        self._is_shown = is_shown
        self._position = self.start
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._next_sign_of_life = time.monotonic() + SIGN_OF_LIFE_SECONDS

    def relay(self) -> None:
        """Emit what has been appended since the last call."""
        if self._is_shown:
            self._emit_new_text()
        if time.monotonic() >= self._next_sign_of_life:
            self._next_sign_of_life = time.monotonic() + SIGN_OF_LIFE_SECONDS
            self._emit(events.JobOutput("", self._job))

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        """Emit the output for the length of a block. Of what was hidden before, the last lines come first."""
        was_shown = self._is_shown
        end = size_of(self.log)
        if not was_shown:
            hidden = _read(self.log, max(self._position, end - TAIL_BYTES), end)
            self._position = end - sum(map(len, hidden.splitlines(keepends=True)[-RECENT_LINES:]))
        self._is_shown = True
        try:
            yield
        finally:
            self._is_shown = was_shown

    def _emit_new_text(self) -> None:
        # The end is fixed first, because a job may write faster than its output can be shown.
        end = size_of(self.log)
        while data := _read(self.log, self._position, min(end, self._position + PIECE_BYTES)):
            self._position += len(data)
            self._emit(events.JobOutput(self._decoder.decode(data), self._job))


def size_of(log: Path) -> int:
    """Return the size of a log, or 0 if a test has deleted it, as by cleaning the checkout."""
    if not log.exists():
        return 0
    return log.stat().st_size


def read_both_ends(log: Path, start: int, end: int, most_bytes: int) -> str:
    """Read the text between two offsets. If there is too much, leave its middle out."""
    if end - start <= most_bytes:
        data = _read(log, start, end)
    else:
        half = most_bytes // 2
        data = _read(log, start, start + half) + b"\n[...]\n" + _read(log, end - half, end)
    return data.decode(errors="replace")


def read_tail(log: Path, start: int, end: int) -> str:
    """Read the last lines between two offsets."""
    text = _read(log, max(start, end - TAIL_BYTES), end).decode(errors="replace")
    return "\n".join(text.strip().splitlines()[-TAIL_LINES:])


def _read(log: Path, start: int, end: int) -> bytes:
    if start >= end or start >= size_of(log):
        return b""
    with open(log, "rb") as stream:
        stream.seek(start)
        return stream.read(end - start)
