"""Read typed values from one TOML table, with errors that name the file and the key."""

import posixpath
import shlex
from collections.abc import Collection, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from cardlane.errors import UsageError, suggest_name
from cardlane.node_id import NodeId

MAX_SECONDS = 30 * 24 * 3600


class Table:
    """One table of a TOML file. Each method that is named after a type checks a value, and returns it."""

    def __init__(self, file: Path, name: str, values: dict[str, Any]) -> None:
        self.file = file
        # It is dotted, as in `tool.cardlane`, and empty for the whole document.
        self.name = name
        self.values = values

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def __iter__(self) -> Iterator[str]:
        return iter(self.values)

    def error(self, key: str, problem: str, cure: str = "") -> UsageError:
        """Build the error for a key. `problem` continues a sentence that starts with the key's full name."""
        return UsageError(f"{self.file}: {self._qualify(key)} {problem}", cure)

    def allow_only(self, known: Collection[str]) -> None:
        """Raise if the table has any other key."""
        for key in self.values:
            if key not in known:
                raise self.error(key, "is not a known key.", suggest_name(key, known))

    def table(self, key: str) -> "Table":
        """Return a table within this one. A missing table counts as empty."""
        value = self.values.get(key, {})
        if not isinstance(value, dict):
            raise self._type_error(key, "a table")
        return Table(self.file, self._qualify(key), value)

    def tables(self, key: str) -> list["Table"]:
        """Return a list of tables. One table counts as a list of one, and a missing key as an empty list."""
        value = self.values.get(key, [])
        if isinstance(value, dict):
            return [self.table(key)]
        if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
            raise self._type_error(key, "a list of tables")
        return [Table(self.file, f"{self._qualify(key)}[{index}]", item) for index, item in enumerate(value)]

    def whole_number(self, key: str, maximum: int, default: int | None = None) -> int:
        """Return a number from 1 to `maximum`. Without a default, the key is required."""
        value = self.values.get(key, default)
        # Not `isinstance`, because a bool is an int too.
        if type(value) is not int or not 1 <= value <= maximum:
            raise self._type_error(key, f"a whole number from 1 to {maximum}")
        return value

    def seconds(self, key: str, default: float) -> float:
        """Return a positive number of seconds."""
        value = self.values.get(key, default)
        if type(value) not in (int, float) or not 0 < value <= MAX_SECONDS:
            raise self._type_error(key, f"a number of seconds above 0 and up to {MAX_SECONDS}")
        return float(value)

    def flag(self, key: str, default: bool) -> bool:
        """Return true or false."""
        value = self.values.get(key, default)
        if not isinstance(value, bool):
            raise self._type_error(key, "true or false")
        return value

    def text(self, key: str) -> str:
        """Return a required string. A whole number counts as its digits, as in `chip = 950`."""
        value = self.values.get(key)
        if type(value) is int:
            value = str(value)
        if not _is_text(value):
            raise self._type_error(key, "a string")
        return str(value)

    def optional_text(self, key: str) -> str | None:
        """Return a string, or None if the key is missing."""
        if key not in self.values:
            return None
        return self.text(key)

    def texts(self, key: str) -> tuple[str, ...]:
        """Return a list of strings. One string counts as a list of one, and a missing key as an empty list."""
        value = self.values.get(key, [])
        if isinstance(value, str):
            value = [value]
        if not isinstance(value, list) or not all(_is_text(item) for item in value):
            raise self._type_error(key, "a list of strings")
        return tuple(value)

    def words(self, key: str) -> tuple[str, ...]:
        """Return the words of a command line. One string is split as a shell would split it."""
        if not isinstance(self.values.get(key), str):
            return self.texts(key)
        try:
            return tuple(shlex.split(self.text(key)))
        except ValueError as error:
            raise self.error(key, f"can't be split into words: {error}.", "Write it as a list of strings.") from None

    def variables(self, key: str) -> dict[str, str]:
        """Return a table of environment variables."""
        table = self.table(key)
        for name in table:
            if not name or "=" in name or "\0" in name:
                raise table.error(name, "is not a valid name for an environment variable.")
        return {name: table.text(name) for name in table}

    def choices(self, key: str, known: Collection[str]) -> tuple[str, ...]:
        """Return a list of known words, each once."""
        words = [self.choice(key, word, known) for word in self.texts(key)]
        return tuple(dict.fromkeys(words))

    def paths(self, key: str) -> tuple[str, ...]:
        """Return a list of paths, globs or node ids, each once."""
        paths = [self.path(key, written) for written in self.texts(key)]
        return tuple(dict.fromkeys(paths))

    def choice(self, key: str, written: str, known: Collection[str]) -> str:
        """Check that a word that was found under the key is one of `known`, and return it in lower case."""
        word = written.strip().lower()
        if word not in known:
            raise self.error(key, f"can't be {written!r}.", suggest_name(word, known))
        return word

    def path(self, key: str, written: str) -> str:
        """Check a path, glob or node id that was found under the key, and return it in its one normal spelling."""
        node = NodeId.parse(written.strip())
        path = posixpath.normpath(node.path.replace("\\", "/"))
        # A Windows path has an anchor if it starts with a slash or with a drive.
        is_absolute = bool(PureWindowsPath(path).anchor)
        is_above_root = path.split("/")[0] == ".."
        if not node.path or is_absolute or is_above_root:
            problem = f"has {written!r}, which is not a path inside the project."
            raise self.error(key, problem, "Write the path relative to the project's root.")
        return str(node.with_path(path))

    def _qualify(self, key: str) -> str:
        if not self.name:
            return key
        return f"{self.name}.{key}"

    def _type_error(self, key: str, expected: str) -> UsageError:
        if key not in self.values:
            return self.error(key, f"is missing; it must be {expected}.")
        return self.error(key, f"must be {expected}, not {self.values[key]!r:.80}.")


def _is_text(value: object) -> bool:
    # No path, argument or environment variable can contain a NUL.
    return isinstance(value, str) and "\0" not in value
