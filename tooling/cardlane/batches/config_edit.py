"""Rewrite entries of a TOML list, and keep every comment and the layout."""

import codecs
import functools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit

# tomlkit's own list editing drops an entry's comment, and puts a new entry below the next one's.
# So a list is edited as text. A token is a comment, or a string with the space and the comma around it.
_TOKEN = re.compile(
    r"""
    (?P<comment>\#[^\r\n]*)
    |
    (?P<indent>(?:^[ \t]*)?)
    (?P<string>\"\"\".*?\"\"\" | '''.*?''' | "(?:[^"\\]|\\.)*" | '[^']*')
    (?P<tail>(?:[ \t]*,)? [ \t]* (?P<line_ending>\r?\n)?)
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


def replace_entries(content: bytes, edits: Mapping[tuple[str, ...], Mapping[str, Sequence[str]]]) -> bytes:
    """Return a TOML file's content with some entries of its lists replaced.

    For the full key of each list, `edits` maps old entries to the entries that take their place.
    """
    document = tomlkit.parse(content.decode("utf-8-sig"))
    if b"\r\n" in content:
        newline = "\r\n"
    else:
        newline = "\n"

    for (*table_names, name), replacements in edits.items():
        table: Any = document
        for table_name in table_names:
            table = table[table_name]
        replace_token = functools.partial(_replace_token, replacements, newline)
        table[name] = tomlkit.array(_TOKEN.sub(replace_token, table[name].as_string()))

    new_content = document.as_string().encode()
    if content.startswith(codecs.BOM_UTF8):
        return codecs.BOM_UTF8 + new_content
    return new_content


def _replace_token(replacements: Mapping[str, Sequence[str]], newline: str, token: re.Match[str]) -> str:
    if token["comment"]:
        return token[0]
    entry = str(tomlkit.value(token["string"]))
    if entry not in replacements:
        return token[0]

    new_entries = replacements[entry]
    text_before = token.string[: token.start("string")]
    starts_line = text_before.rstrip(" \t").endswith("\n")
    if not new_entries:
        if starts_line and token["line_ending"]:
            # The entry had its line to itself, so the line goes too.
            return ""
        return token["indent"] + (token["line_ending"] or "")

    if starts_line:
        separator = f",{newline}{token['indent']}"
    else:
        separator = ", "
    strings = [json.dumps(new_entry, ensure_ascii=False) for new_entry in new_entries]
    return token["indent"] + separator.join(strings) + token["tail"]
