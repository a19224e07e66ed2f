"""YAML and JSON as lists, dicts and texts that know their lines."""

import re
from typing import Any

from cardlane.checks.files import ProjectFiles
from cardlane.checks.values import Location, Text

DEEPEST_NESTING = 64
MOST_VALUES = 200_000
# A long text counts as several values.
LETTERS_IN_A_VALUE = 20
SUFFIXES = (".yaml", ".yml", ".json")


class _RefusedError(Exception):
    """The line, the cause and the cure."""


class Documents:
    def __init__(self, tree: ProjectFiles) -> None:
        self.tree = tree
        self._loaded: dict[str, list[Any]] = {}
        self._lines: dict[str, list[str]] = {}

    def load(self, path: str) -> list[Any]:
        """Each document in the file; none where it is unusable."""
        if path not in self._loaded:
            self._loaded[path] = self._parse(path)
        return self._loaded[path]

    def place_of(self, word: str, start: Location, most_lines: int = 200) -> Location:
        """Where a word of a text is. YAML folds lines, so counting those of the text isn't enough."""
        if start.path not in self._lines:
            self._lines[start.path] = self.tree.text(start.path).split("\n")
        lines = self._lines[start.path]
        nearby = range(start.line, min(start.line + most_lines, len(lines) + 1))
        return Location(start.path, next((line for line in nearby if word in lines[line - 1]), start.line))

    def _parse(self, path: str) -> list[Any]:
        import yaml

        content = self.tree.content(path) or b""
        try:
            return _build(yaml.parse(content, getattr(yaml, "CBaseLoader", yaml.BaseLoader)), path)
        except _RefusedError as error:
            self.tree.refuse(Location(path, error.args[0]), *error.args[1:])
        except yaml.YAMLError as error:
            mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
            cause = f"is not valid YAML or JSON: {problem or str(error).splitlines()[0]}"
            self.tree.refuse(Location(path, mark.line + 1 if mark else 1), cause, "Correct it, and save it as UTF-8")
        return []


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def is_true(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch(r"true|yes|on", value, re.IGNORECASE) is not None


def _build(events: Any, path: str) -> list[Any]:
    """From events, because PyYAML's own composer recurses without a limit, in C."""
    items: list[Any] = []
    outer: list[tuple[list[Any], str | None, int]] = []
    anchors: dict[str | None, tuple[Any, int]] = {}
    count = 0
    value: Any
    for event in events:
        kind, line = type(event).__name__, event.start_mark.line + 1
        if kind == "ScalarEvent":
            value, anchor, size = Text(event.value), event.anchor, 1 + len(event.value) // LETTERS_IN_A_VALUE
            value.place = Location(path, line + (event.style in ("|", ">")))
            count += size
        elif kind == "AliasEvent":
            if event.anchor not in anchors:
                raise _RefusedError(line, f"has no anchor for *{event.anchor} before it", "Define it first")
            (value, size), anchor = anchors[event.anchor], None
            count += size
        elif kind in ("MappingStartEvent", "SequenceStartEvent"):
            outer.append((items, event.anchor, count))
            items, count = [], count + 1
            if len(outer) > DEEPEST_NESTING:
                raise _RefusedError(line, f"nests deeper than the limit of {DEEPEST_NESTING} levels", "Simplify it")
            continue
        elif kind in ("MappingEndEvent", "SequenceEndEvent"):
            value = _paired(items) if kind == "MappingEndEvent" else items
            items, anchor, before = outer.pop()
            size = count - before
        else:
            continue
        if count > MOST_VALUES:
            raise _RefusedError(line, f"expands past the limit of {MOST_VALUES:,} values", "Simplify it")
        if anchor:
            anchors[anchor] = value, size
        items.append(value)
    return items


def _paired(items: list[Any]) -> dict[str, Any]:
    pairs = {key: value for key, value in zip(items[::2], items[1::2], strict=True) if isinstance(key, str)}
    if "<<" in pairs:
        merged = pairs.pop("<<")
        for base in sequence(merged) or [merged]:
            pairs = mapping(base) | pairs
    return pairs
