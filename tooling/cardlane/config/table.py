"""Typed reading of one TOML table, with errors that name the file and the key."""

import posixpath
from collections.abc import Collection
from pathlib import Path, PureWindowsPath
from typing import Any

from cardlane.errors import UsageError, suggestion

LONGEST_SECONDS = 30 * 24 * 3600


class Table:
    def __init__(self, file: Path, name: str, values: dict[str, Any]) -> None:
        self.file, self.name, self.values = file, name, values

    def error(self, key: str, problem: str, cure: str = "") -> UsageError:
        return UsageError(f"{self.file}: {self._dotted(key)} {problem}", cure)

    def allow_only(self, known: Collection[str]) -> None:
        for key in self.values:
            if key not in known:
                raise self.error(key, "is not a known key.", suggestion(key, known))

    def table(self, key: str) -> "Table":
        value = self.values.get(key, {})
        if not isinstance(value, dict):
            raise self._wrong(key, "a table")
        return Table(self.file, self._dotted(key), value)

    def whole_number(self, key: str, most: int) -> int:
        value = self.values.get(key)
        if type(value) is not int or not 1 <= value <= most:
            raise self._wrong(key, f"a whole number from 1 to {most}")
        return value

    def seconds(self, key: str, default: float) -> float:
        value = self.values.get(key, default)
        if type(value) not in (int, float) or not 0 < value <= LONGEST_SECONDS:
            raise self._wrong(key, f"a number of seconds above 0 and up to {LONGEST_SECONDS}")
        return float(value)

    def flag(self, key: str, default: bool) -> bool:
        value = self.values.get(key, default)
        if not isinstance(value, bool):
            raise self._wrong(key, "true or false")
        return value

    def text(self, key: str) -> str:
        """A string. A whole number counts as its digits, as in `chip = 950` or `OMP_NUM_THREADS = 1`."""
        value = self.values.get(key)
        if type(value) not in (str, int) or "\0" in str(value):
            raise self._wrong(key, "a string")
        return str(value)

    def texts(self, key: str) -> tuple[str, ...]:
        """A list of strings, or one string for a list of one."""
        value = self.values.get(key, [])
        items = [value] if isinstance(value, str) else value
        if not isinstance(items, list) or not all(isinstance(item, str) and "\0" not in item for item in items):
            raise self._wrong(key, "a list of strings")
        return tuple(items)

    def choice(self, key: str, word: str, known: Collection[str]) -> str:
        if (clean := word.strip().lower()) not in known:
            raise self.error(key, f"can't be {word!r}.", suggestion(clean, known))
        return clean

    def choices(self, key: str, known: Collection[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.choice(key, word, known) for word in self.texts(key)))

    def path(self, key: str, written: str) -> str:
        """A path, glob or node id in its one spelling: relative to the root, with forward slashes."""
        file, mark, node = written.strip().partition("::")
        clean = posixpath.normpath(file.replace("\\", "/"))
        if not file or PureWindowsPath(clean).anchor or clean.split("/")[0] == "..":
            raise self.error(key, f"holds {written!r}, which is no path inside the project.", "Count from its root.")
        return clean + mark + node

    def paths(self, key: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.path(key, written) for written in self.texts(key)))

    def _dotted(self, key: str) -> str:
        return f"{self.name}.{key}" if self.name else key

    def _wrong(self, key: str, wanted: str) -> UsageError:
        if key not in self.values:
            return self.error(key, f"is missing; it must be {wanted}.")
        return self.error(key, f"must be {wanted}, not {self.values[key]!r:.80}.")
