"""Users' names and output, made safe to show as text, and numbers in words."""

import re

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
# Control characters steer terminals, and XML has no way to hold them, nor lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def plain(text: str) -> str:
    lines = _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], lines)


def one_line(text: str) -> str:
    """It can't start another line, nor be a command to GitHub Actions."""
    flat = plain(text).replace("\n", " ").replace("##[", "## [")
    return f"./{flat.lstrip()}" if flat.lstrip().startswith("::") else flat


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
