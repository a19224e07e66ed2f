"""Read JSON into the events of PyYAML's parser, which know their lines.

That parser refuses some valid JSON: a surrogate pair, a long key, a key whose colon is on the next line, a tab at the
start of a line, and several rare characters. The `json` module reads all of it, but keeps no lines.
"""

import json
import re
from collections.abc import Iterator

import yaml

# Commas and colons are passed over, because the text is known to be valid.
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[\[\]{}\n]|[\w.+-]+')
_LONE_SURROGATE = re.compile(r"[\ud800-\udfff]")


def parse_json(content: bytes) -> Iterator[yaml.Event] | None:
    """Return the events of a JSON document, or None if the content isn't one."""
    try:
        text = content.decode("utf-8-sig")
        # As text, because `int` refuses a number of very many digits.
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return None
    return _read_events(text.replace("\r\n", "\n").replace("\r", "\n"))


def _read_events(text: str) -> Iterator[yaml.Event]:
    line = 0
    for match in _TOKEN.finditer(text):
        token = match[0]
        mark = yaml.Mark(name="", index=match.start(), line=line, column=0, buffer=None, pointer=0)
        if token == "\n":
            line += 1
        elif token == "{":
            yield yaml.MappingStartEvent(anchor=None, tag=None, implicit=True, start_mark=mark)
        elif token == "}":
            yield yaml.MappingEndEvent(start_mark=mark)
        elif token == "[":
            yield yaml.SequenceStartEvent(anchor=None, tag=None, implicit=True, start_mark=mark)
        elif token == "]":
            yield yaml.SequenceEndEvent(start_mark=mark)
        else:
            value = _read_scalar(token)
            yield yaml.ScalarEvent(anchor=None, tag=None, implicit=(True, True), value=value, start_mark=mark)


def _read_scalar(token: str) -> str:
    if not token.startswith('"'):
        return token
    # JSON allows half of a surrogate pair, but no path or report can contain one.
    return _LONE_SURROGATE.sub("\N{REPLACEMENT CHARACTER}", json.loads(token))
