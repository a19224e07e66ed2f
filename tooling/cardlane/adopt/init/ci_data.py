"""What a project's CI files know about its tests. They are recognised by their shape, whatever they are called."""

import contextlib
import math
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from cardlane.adopt.init.folder_names import CHIP_BY_WORD, chip_and_count
from cardlane.adopt.init.inventory import Inventory
from cardlane.checks.documents import is_true

_DURATION_KEY = re.compile(r"(?i)((estimated|expected|test)[-_]?)?(time|duration|second)s?")
_SKIP_LIST_KEY = re.compile(r"(?i)skip(s|ped)?([-_]?(tests|files|list))?")
_SKIP_FLAG_KEY = re.compile(r"(?i)(is[-_])?skip(ped)?")
_CARDS_KEY = re.compile(r"(?i)(npu|card|device)s?([-_](num|count))?|num[-_](npu|card|device)s")


def durations(inventory: Inventory) -> dict[str, float]:
    """From a table of tests under a key such as `estimated_times`, or such a key beside a test's name."""
    found = {}
    for _, table, value in _values_under(inventory, _DURATION_KEY):
        pairs = value.items() if isinstance(value, dict) else ((other, value) for other in table.values())
        for name, written in pairs:
            with contextlib.suppress(ValueError, TypeError):
                if (test := _test(inventory, name)) and 0 < (seconds := float(written)) < math.inf:
                    found[test] = seconds
    return dict(sorted(found.items()))


def skips(inventory: Inventory) -> dict[str, str]:
    """Each test's reason: from a list under a key such as `skip_tests`, or a flag such as `is_skipped` beside it."""
    named = [(file, value) for file, _, value in _values_under(inventory, _SKIP_LIST_KEY)]
    flagged = [(file, table) for file, table, it in _values_under(inventory, _SKIP_FLAG_KEY) if is_true(it)]
    lists = [(file, value if isinstance(value, list | dict) else [value]) for file, value in named]
    lists += [(file, list(table.values())) for file, table in flagged]
    return {test: f"skipped in {file}" for file, names in lists for name in names if (test := _test(inventory, name))}


class Routes:
    """Which machine CI sends a folder to: a path or a regular expression, mapped to a word such as `a3_x2`."""

    def __init__(self, inventory: Inventory) -> None:
        self._machines = []
        for _, table in inventory.ci_tables:
            for pattern, value in table.items():
                word = value.get("default") if isinstance(value, dict) else value
                if "/" in pattern and isinstance(word, str) and (machine := chip_and_count(word)):
                    with contextlib.suppress(re.error):
                        self._machines.append((re.compile(rf"(?:{pattern.rstrip('/')})(?:/|$)"), machine))

    def machine_of(self, file: str) -> tuple[str | None, int | None]:
        matches = [(found.end(), machine) for pattern, machine in self._machines if (found := pattern.match(file))]
        return max(matches, key=lambda match: match[0])[1] if matches else (None, None)


def runner_label(inventory: Inventory, chip: str | None, cards: int) -> str | None:
    """From a table of labels, each with its `chip` and its number of cards, where exactly one fits."""
    labels = {
        label
        for _, table in inventory.ci_tables
        for label, about in table.items()
        if chip and isinstance(about, dict) and CHIP_BY_WORD.get(str(about.get("chip")).lower()) == chip
        if any(
            _CARDS_KEY.fullmatch(key) and re.fullmatch(rf"{cards}(\.0*)?", str(value)) for key, value in about.items()
        )
    }
    return labels.pop() if len(labels) == 1 else None


def _values_under(inventory: Inventory, key: re.Pattern[str]) -> Iterator[tuple[str, Mapping[str, Any], Any]]:
    for file, table in inventory.ci_tables:
        yield from ((file, table, value) for name, value in table.items() if key.fullmatch(name))


def _test(inventory: Inventory, written: object) -> str | None:
    """A test file or node id in its one spelling. Lists often keep the names of files that are gone."""
    path, mark, node = written.strip().partition("::") if isinstance(written, str) else ("", "", "")
    file = posixpath.normpath(path.replace("\\", "/"))
    return file + mark + node if file in inventory.tests else None
