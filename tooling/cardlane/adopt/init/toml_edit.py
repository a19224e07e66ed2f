"""Add to a TOML file, and keep all its other settings and its comments."""

import contextlib
import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from cardlane.adopt.init.edits import append_paragraph
from cardlane.config import parse_toml
from cardlane.errors import UsageError

# A longer list gets a line for each item.
LONGEST_ONE_LINE_LIST = 90


class CommentedTable(dict[str, Any]):
    """The keys of a new table, with a comment for the line above its header."""

    def __init__(self, values: Mapping[str, Any], comment: str) -> None:
        super().__init__(values)
        self.comment = comment


def add_to_table(file: Path, text: str, path: Sequence[str], values: Mapping[str, Any]) -> str:
    """Return the text with these keys in the table at `path`. If a key exists, its list gains the new items."""
    expected = parse_toml(text)
    _merge(expected, path, values)
    with contextlib.suppress(TOMLKitError):
        # A new table at the end changes no other line. tomlkit is for a table that exists, or is in an inline table.
        for edit in (_append_table, _edit_with_tomlkit):
            edited = edit(text, path, values)
            if _parses_to(edited, expected):
                return edited
    raise UsageError(
        f"{'.'.join(path)} can't be added to {file} without changing its other settings.",
        "Give each parent of that table its own [header].",
    )


def _append_table(text: str, path: Sequence[str], values: Mapping[str, Any]) -> str:
    header = ".".join(tomlkit.key(part).as_string() for part in path)
    lines = [f"[{header}]", *_format_pairs(values)]
    if isinstance(values, CommentedTable):
        lines.insert(0, "# " + "".join(filter(str.isprintable, values.comment)))
    return append_paragraph(text, "\n".join(lines) + "\n")


def _edit_with_tomlkit(text: str, path: Sequence[str], values: Mapping[str, Any]) -> str:
    document = tomlkit.parse(text)
    _merge(document, path, values)
    return document.as_string()


def _merge(document: Any, path: Sequence[str], values: Mapping[str, Any]) -> None:
    table = document
    for key in path:
        table = table.setdefault(key, {})
    for key, value in values.items():
        if key in table:
            table[key].extend(value)
        else:
            table[key] = copy.deepcopy(value)


def _format_pairs(table: Mapping[str, Any], *, is_inline: bool = False) -> list[str]:
    lines = []
    for key, value in table.items():
        lines.append(f"{tomlkit.key(key).as_string()} = {_format_value(value, is_inline=is_inline)}")
    return lines


def _format_value(value: Any, *, is_inline: bool = False) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_format_pairs(value, is_inline=True)) + " }"
    if not isinstance(value, list):
        return str(tomlkit.item(value).as_string())
    items = [_format_value(item) for item in value]
    one_line = f"[{', '.join(items)}]"
    # An inline table has to stay on one line.
    if is_inline or len(one_line) <= LONGEST_ONE_LINE_LIST:
        return one_line
    return "[\n" + "".join(f"    {item},\n" for item in items) + "]"


def _parses_to(text: str, expected: Any) -> bool:
    try:
        # Not with tomlkit, which lets some tables be declared twice.
        document = parse_toml(text)
    except ValueError:
        return False
    return bool(_with_text_leaves(document) == _with_text_leaves(expected))


def _with_text_leaves(value: Any) -> Any:
    """Turn each scalar into text, so that a NaN equals itself."""
    if isinstance(value, dict):
        return {key: _with_text_leaves(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_text_leaves(item) for item in value]
    return repr(value)
