"""Shorten a report to the lines that a person needs, with the error last."""

import itertools
from collections.abc import Iterator, Sequence

from cardlane.results.diagnosis.error_reports import Entry, Report, Role

MOST_LINES = 30
LONGEST_LINE = 500
# How many lines an error's message may take after its first.
MOST_CONTINUED_LINES = 6
# How many lines of errors get a place before the frames of the traceback do.
MOST_ERROR_LINES = 6
CUT = "[...]"


def make_excerpt(report: Report) -> str:
    """Return at most `MOST_LINES` lines of a report. A line of its own marks each place where some are left out."""
    entries = report.entries[: _find_end(report)]
    kept: set[int] = set()
    for index in _by_importance(entries, report):
        if _count_lines(kept | {index}) > MOST_LINES:
            break
        kept.add(index)

    lines = []
    for index in sorted(kept):
        if index > 0 and index - 1 not in kept:
            lines.append(f"{entries[0].line.prefix}  {CUT}")
        lines.append(_shorten(entries[index]))
    return "\n".join(lines).strip()


def _find_end(report: Report) -> int:
    """Return the number of entries up to the end of the last error's message."""
    entries = report.entries
    errors = [index for index, entry in enumerate(entries) if entry.states_error]
    frames = [index for index, entry in enumerate(entries) if entry.role in (Role.HEADING, Role.FRAME)]
    if not errors:
        # A crash has only a heading and frames.
        return max(frames, default=0) + 1
    last = errors[-1]
    following = entries[last + 1 : last + 1 + MOST_CONTINUED_LINES]
    continued = itertools.takewhile(lambda entry: _continues(entries[last], entry, report), following)
    return last + 1 + len(list(continued))


def _continues(error: Entry, entry: Entry, report: Report) -> bool:
    """Tell whether a line after an error's line is a part of the same message."""
    if entry.role is not Role.OTHER:
        return False
    is_indented = entry.line.message.startswith("    ")
    is_announced = error.line.message.rstrip().endswith((":", "!"))
    has_same_prefix = bool(error.line.prefix) and entry.line.prefix == error.line.prefix
    # Only a log record and an exception show where their message ends.
    return is_indented or is_announced or (has_same_prefix and (bool(error.line.level) or not report.has_raised))


def _by_importance(entries: Sequence[Entry], report: Report) -> Iterator[int]:
    """Yield the indexes of the entries, the most needed first. An index may come more than once."""
    backwards = range(len(entries) - 1, -1, -1)
    raised = [index for index in backwards if entries[index].role is Role.RAISED]
    errors = [index for index, entry in enumerate(entries) if entry.states_error]
    yield len(entries) - 1
    yield 0
    yield from (index for index in backwards if entries[index] is report.key_entry)
    yield from raised[:1]
    yield from errors[-1:]
    yield from errors[:MOST_ERROR_LINES]
    if report.has_traceback and not raised:
        # Python lists the frames of a crash with the innermost first.
        yield from range(len(entries))
    yield from itertools.islice(backwards, MOST_CONTINUED_LINES)
    yield from (index for index in backwards if entries[index].role is Role.FRAME)
    yield from backwards


def _count_lines(kept: set[int]) -> int:
    cuts = [index for index in kept if index > 0 and index - 1 not in kept]
    return len(kept) + len(cuts)


def _shorten(entry: Entry) -> str:
    """Cut a long line down to its start, and the part that has its signature or else its end."""
    text = entry.line.prefix + entry.line.message
    if len(text) <= LONGEST_LINE:
        return text
    half = (LONGEST_LINE - len(CUT)) // 2
    start = len(text) - half
    if entry.match:
        start = min(start, len(entry.line.prefix) + entry.match.column - half // 4)
    if start <= half:
        return text[: LONGEST_LINE - len(CUT)] + CUT
    return text[:half] + CUT + text[start : start + half]
