"""Make users' names and output safe to show as text, and write numbers for people."""

import re
from collections.abc import Sequence

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
# Control characters steer terminals. XML can't contain them, nor lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def plain(text: str) -> str:
    """Remove colours, end every line with a line feed, and write unsafe characters as escapes."""
    text = _COLOUR.sub("", text)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _UNSAFE.sub(_escape, text)


def _escape(match: re.Match[str]) -> str:
    return ascii(match[0]).strip("'")


def one_line(text: str) -> str:
    """Make a text plain and one line long, so that GitHub Actions can't take any part of it for a command."""
    line = plain(text).replace("\n", " ").replace("##[", "## [")
    if line.lstrip().startswith("::"):
        return f"./{line.lstrip()}"
    return line


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, as in `1 card` and `2 cards`."""
    if number == 1:
        return f"{number} {noun}"
    return f"{number} {noun}s"


def name_some(names: Sequence[str], most: int) -> str:
    """Write the first names and count the others, as in `a, b and 3 more`."""
    text = ", ".join(names[:most])
    if len(names) > most:
        text += f" and {len(names) - most} more"
    return text


def clock(seconds: float) -> str:
    """Write a duration as `M:SS`, or as `H:MM:SS` from one hour on."""
    minutes, seconds = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}:{seconds:02}"
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}"
