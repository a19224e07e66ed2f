"""Read a run back from the events in its folder."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from cardlane import events
from cardlane.errors import UsageError
from cardlane.results.run import RunResult

# How far to look for more content after a line that is not an event.
LOOK_AHEAD_BYTES = 1 << 16


def read_run(folder: Path) -> RunResult:
    """Build the result of a stored run. If the run was killed, all that it didn't finish becomes an error."""
    file = folder / events.EVENTS_FILE
    if not file.is_file():
        raise UsageError(f"{folder} has no {events.EVENTS_FILE}, so it is not the folder of a run.")

    result = RunResult(folder)
    for line_number, event in _read_events(file):
        is_start = isinstance(event, events.RunStarted)
        must_be_start = not _has_started(result)
        if is_start != must_be_start:
            raise UsageError(f"{file}:{line_number}: the file must have one `run-started` event, on its first line.")
        if isinstance(event, events.RunStarted) and event.version > events.FORMAT_VERSION:
            raise UsageError(f"{file} has format version {event.version}.", "Read the file with a newer cardlane.")
        try:
            result.add(event)
        except IndexError:
            raise UsageError(
                f"{file}:{line_number}: the event belongs to a job that was never planned or started."
            ) from None

    if not _has_started(result):
        raise UsageError(f"{file} has no complete event: the run ended before it had planned a job.")
    if result.end is None:
        result.break_off()
    return result


def _has_started(result: RunResult) -> bool:
    return bool(result.run.backend)


def _read_events(file: Path) -> Iterator[tuple[int, events.Event]]:
    """Yield each event with its line number. Kinds of event that a later release added are left out."""
    with open(file, "rb") as stream:
        for line_number in itertools.count(1):
            line = stream.readline(events.LONGEST_LINE_BYTES)
            if not line:
                return
            if len(line) == events.LONGEST_LINE_BYTES:
                limit = events.LONGEST_LINE_BYTES >> 20
                raise UsageError(f"{file}:{line_number} is longer than the limit of {limit} MiB.")
            if not line.strip():
                continue
            try:
                event = events.from_line(line)
            except ValueError as error:
                if _has_more_content(stream):
                    raise UsageError(f"{file}:{line_number} is not an event: {error}.") from None
                # A run that is killed while it writes leaves its last line incomplete.
                continue
            if event is not None:
                yield line_number, event


def _has_more_content(stream: BinaryIO) -> bool:
    return bool(stream.read(LOOK_AHEAD_BYTES).strip(b"\0 \r\n"))
