"""Reading a log in bounded pieces, however large it grows."""

import codecs
from pathlib import Path

from cardlane import events

LIVE_BYTES = 1 << 18
TAIL_BYTES = 1 << 14
TAIL_LINES = 120


class LiveOutput:
    """Passes on the start of what is appended to a log."""

    def __init__(self, log: Path, job: int | None, emit: events.Emit) -> None:
        self.log, self.job, self.emit = log, job, emit
        log.parent.mkdir(exist_ok=True)
        log.touch()
        self.start = self._position = size_of(log)
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def relay(self) -> None:
        end = self.start + LIVE_BYTES
        if self._position < end and (data := _read(self.log, self._position, end)):
            self._position += len(data)
            self.emit(events.JobOutput(self._decoder.decode(data), self.job, is_last=self._position >= end))


def size_of(log: Path) -> int:
    """A test may have deleted it, as by cleaning the checkout."""
    return log.stat().st_size if log.exists() else 0


def both_ends(log: Path, start: int, end: int, most_bytes: int) -> str:
    """The text between two offsets. Where there is too much, its middle is left out."""
    if end - start <= most_bytes:
        return _read(log, start, end).decode(errors="replace")
    half = most_bytes // 2
    return b"\n[...]\n".join([_read(log, start, start + half), _read(log, end - half, end)]).decode(errors="replace")


def tail(log: Path, start: int, end: int) -> str:
    text = _read(log, max(start, end - TAIL_BYTES), end).decode(errors="replace")
    return "\n".join(text.strip().splitlines()[-TAIL_LINES:])


def _read(log: Path, start: int, end: int) -> bytes:
    if start >= min(end, size_of(log)):
        return b""
    with open(log, "rb") as stream:
        stream.seek(start)
        return stream.read(end - start)
