"""Users' names and output, made safe to show as text."""

import re

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
# Control characters steer terminals, and XML has no way to hold them, nor lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def plain(text: str) -> str:
    lines = _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], lines)
