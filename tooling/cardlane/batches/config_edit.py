"""Rewrite entries of a TOML list, and keep every comment and the layout."""

import codecs
import functools
import json
import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit

# tomlkit's own list editing drops an entry's comment, and puts a new entry below the next one's.
_TOKEN = re.compile(
    r"""(?P<comment>\#[^\r\n]*)
    | (?P<before>(?:^[ \t]*)?) (?P<string>\"\"\".*?\"\"\" | '''.*?''' | "(?:[^"\\]|\\.)*" | '[^']*')
      (?P<comma>[ \t]*,)? (?P<space>[ \t]*) (?P<ending>\r?\n)?""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


def with_entries_replaced(content: bytes, changes: Mapping[tuple[str, ...], Mapping[str, Sequence[str]]]) -> bytes:
    """`changes` gives, by each list's key, what takes the place of some of its entries."""
    document = tomlkit.parse(content.decode("utf-8-sig"))
    newline = "\r\n" if b"\r\n" in content else "\n"
    for key, replacements in changes.items():
        table: Any = functools.reduce(operator.getitem, key[:-1], document)
        edited = _TOKEN.sub(functools.partial(_replace, replacements, newline), table[key[-1]].as_string())
        table[key[-1]] = tomlkit.array(edited)
    return codecs.BOM_UTF8 * content.startswith(codecs.BOM_UTF8) + document.as_string().encode()


def _replace(replacements: Mapping[str, Sequence[str]], newline: str, token: re.Match[str]) -> str:
    if token["comment"] or (parts := replacements.get(str(tomlkit.value(token["string"])))) is None:
        return token[0]
    starts_line = token.string[: token.start("string")].rstrip(" \t").endswith("\n")
    if not parts:
        return "" if starts_line and token["ending"] else token["before"] + (token["ending"] or "")
    separator = f",{newline}{token['before']}" if starts_line else ", "
    written = separator.join(json.dumps(part, ensure_ascii=False) for part in parts)
    return token["before"] + written + token.string[token.end("string") : token.end()]
