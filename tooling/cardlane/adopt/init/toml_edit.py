"""Add to a TOML file, and keep all that it says."""

import contextlib
import copy
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from cardlane.adopt.init.edits import with_paragraph
from cardlane.config import parse_toml
from cardlane.errors import UsageError

LONGEST_VALUE = 90


def with_table(file: Path, text: str, path: Sequence[str], values: Mapping[str, Any]) -> str:
    """The table gains these keys, and a list that it has gains these entries."""
    expected = parse_toml(text)
    _merge(_table_at(expected, path), values)
    with contextlib.suppress(TOMLKitError):
        for candidate in _candidates(text, path, values):
            # Not read with tomlkit, which lets some tables be declared twice.
            with contextlib.suppress(ValueError):
                # As text, so that a NaN equals itself.
                if _canonical(parse_toml(candidate)) == _canonical(expected):
                    return candidate
    raise UsageError(
        f"{'.'.join(path)} can't be added to {file} without changing what it says.",
        "Write the tables above it with [headers] of their own.",
    )


def _candidates(text: str, path: Sequence[str], values: Mapping[str, Any]) -> Iterator[str]:
    """A new table at the end touches nothing. tomlkit is for one that exists, or lies inside an inline table."""
    lines = [f"[{'.'.join(tomlkit.key(part).as_string() for part in path)}]"]
    lines += [f"{tomlkit.key(key).as_string()} = {_written(value)}" for key, value in values.items()]
    yield with_paragraph(text, "\n".join(lines) + "\n")
    document = tomlkit.parse(text)
    _merge(_table_at(document, path), values)
    yield document.as_string()


def _table_at(document: Any, path: Sequence[str]) -> Any:
    return functools.reduce(lambda table, key: table.setdefault(key, {}), path, document)


def _merge(table: Any, values: Mapping[str, Any]) -> None:
    for key, value in values.items():
        if key in table:
            table[key].extend(value)
        else:
            table[key] = copy.deepcopy(value)


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{tomlkit.key(key).as_string()} = {_written(it)}" for key, it in value.items()) + " }"
    item = tomlkit.item(value)
    is_long = isinstance(value, list) and len(item.as_string()) > LONGEST_VALUE
    return str((item.multiline(True) if is_long else item).as_string())


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items()}
    return list(map(_canonical, value)) if isinstance(value, list) else repr(value)
