"""Make users' names and output safe to show as text."""

import re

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
