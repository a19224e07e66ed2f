"""Read YAML and JSON into lists, dicts and texts. Every scalar is a text that knows its line."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from cardlane.checks.files import ProjectFiles
from cardlane.checks.values import Location, Text

DEEPEST_NESTING = 64
MOST_VALUES = 200_000
# A long text counts as several values.
LETTERS_IN_A_VALUE = 20
YAML_SUFFIXES = (".yaml", ".yml")
SUFFIXES = (*YAML_SUFFIXES, ".json")
# The text of such a scalar starts on the line after the sign.
BLOCK_SCALAR_STYLES = ("|", ">")
MERGE_KEY = "<<"


class Reference(list[Any]):
    """A sequence with GitLab's tag `!reference`. Its items are the keys that lead to another value."""


class Documents:
    """The project's YAML and JSON files. Each is parsed once."""

    def __init__(self, project_files: ProjectFiles) -> None:
        self._project_files = project_files
        self._loaded: dict[str, list[Any]] = {}
        self._lines: dict[str, list[str]] = {}

    def load(self, path: str) -> list[Any]:
        """Return the documents in a file. A file that can't be used is reported, and has no documents."""
        if path not in self._loaded:
            self._loaded[path] = self._parse(path)
        return self._loaded[path]

    def locate_word(self, word: str, start: Location, most_lines: int = 200) -> Location:
        """Find the first line from `start` on that contains the word, or else return `start`.

        YAML folds lines, so it isn't enough to count the lines of the text that the word is a part of.
        """
        if start.path not in self._lines:
            self._lines[start.path] = self._project_files.text(start.path).split("\n")
        lines = self._lines[start.path]
        end = min(start.line + most_lines, len(lines) + 1)
        for number in range(start.line, end):
            if word in lines[number - 1]:
                return Location(start.path, number)
        return start

    def _parse(self, path: str) -> list[Any]:
        # Imported late: a hook must start fast, and often reads no YAML.
        import yaml

        from cardlane.checks.json_events import parse_json

        content = self._project_files.content(path) or b""
        loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        try:
            events = parse_json(content) or yaml.parse(content, loader)
            return _Composer(path).compose(events)
        except _UnusableError as error:
            self._project_files.refuse(Location(path, error.line), error.cause, error.cure)
        except yaml.YAMLError as error:
            self._refuse_invalid(path, error)
        return []

    def _refuse_invalid(self, path: str, error: Exception) -> None:
        line = 1
        mark = getattr(error, "problem_mark", None)
        if mark:
            line = mark.line + 1
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        cause = f"is not valid YAML or JSON: {problem}"
        self._project_files.refuse(Location(path, line), cause, "Correct the file, and save it as UTF-8")


def mapping(value: Any) -> dict[str, Any]:
    """Return the value if it is a dict, or else an empty dict."""
    if isinstance(value, dict):
        return value
    return {}


def sequence(value: Any) -> list[Any]:
    """Return the value if it is a list, or else an empty list."""
    if isinstance(value, list):
        return value
    return []


def is_true(value: Any) -> bool:
    """Tell whether a scalar is one of YAML's words for true."""
    return isinstance(value, str) and re.fullmatch(r"true|yes|on", value, re.IGNORECASE) is not None


class _UnusableError(Exception):
    """A document is too large or too deep, or uses an anchor that it hasn't defined."""

    def __init__(self, line: int, cause: str, cure: str = "Simplify the file") -> None:
        self.line = line
        self.cause = cause
        self.cure = cure


class _OpenCollection(NamedTuple):
    """A mapping or a sequence whose end hasn't come yet."""

    outer_items: list[Any]
    anchor: str | None
    size_before: int


class _Composer:
    """Builds documents from the parser's events, because PyYAML's own composer recurses without a limit, in C."""

    def __init__(self, path: str) -> None:
        self._path = path
        # The items of the innermost open collection, or else the documents.
        self._items: list[Any] = []
        self._open: list[_OpenCollection] = []
        # The value and the size of each anchor.
        self._anchors: dict[str, tuple[Any, int]] = {}
        # The number of values so far, as if each alias were a copy.
        self._size = 0

    def compose(self, events: Iterable[Any]) -> list[Any]:
        for event in events:
            kind = type(event).__name__
            if kind == "ScalarEvent":
                self._add_scalar(event)
            elif kind == "AliasEvent":
                self._add_alias(event)
            elif kind in ("MappingStartEvent", "SequenceStartEvent"):
                self._open_collection(event)
            elif kind == "MappingEndEvent":
                self._close_collection(event, _build_mapping(self._items))
            elif kind == "SequenceEndEvent":
                self._close_collection(event, self._items)
        return self._items

    def _add_scalar(self, event: Any) -> None:
        line = _line_of(event)
        if event.style in BLOCK_SCALAR_STYLES:
            line += 1
        text = Text(event.value)
        text.place = Location(self._path, line)
        size = 1 + len(text) // LETTERS_IN_A_VALUE
        self._size += size
        if event.anchor:
            self._anchors[event.anchor] = (text, size)
        self._add(event, text)

    def _add_alias(self, event: Any) -> None:
        if event.anchor not in self._anchors:
            cause = f"has no anchor for *{event.anchor} before this line"
            raise _UnusableError(_line_of(event), cause, "Define the anchor first")
        value, size = self._anchors[event.anchor]
        self._size += size
        self._add(event, value)

    def _open_collection(self, event: Any) -> None:
        self._open.append(_OpenCollection(self._items, event.anchor, self._size))
        self._items = []
        if event.tag == "!reference":
            self._items = Reference()
        self._size += 1
        if len(self._open) > DEEPEST_NESTING:
            raise _UnusableError(_line_of(event), f"nests deeper than the limit of {DEEPEST_NESTING} levels")

    def _close_collection(self, event: Any, value: Any) -> None:
        collection = self._open.pop()
        self._items = collection.outer_items
        if collection.anchor:
            self._anchors[collection.anchor] = (value, self._size - collection.size_before)
        self._add(event, value)

    def _add(self, event: Any, value: Any) -> None:
        if self._size > MOST_VALUES:
            raise _UnusableError(_line_of(event), f"expands to more than the limit of {MOST_VALUES:,} values")
        self._items.append(value)


def _line_of(event: Any) -> int:
    line: int = event.start_mark.line + 1
    return line


def _build_mapping(items: list[Any]) -> dict[str, Any]:
    """Make a dict from keys and values that take turns. A key that isn't a scalar is left out."""
    pairs = zip(items[::2], items[1::2], strict=True)
    entries = {key: value for key, value in pairs if isinstance(key, str)}
    if MERGE_KEY in entries:
        merged = entries.pop(MERGE_KEY)
        for base in sequence(merged) or [merged]:
            entries = mapping(base) | entries
    return entries
