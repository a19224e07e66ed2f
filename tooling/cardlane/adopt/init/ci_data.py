"""Read what a project's CI files know about its tests. Data is recognised by its structure, not by its file's name."""

import contextlib
import math
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cardlane.adopt.init.folder_names import CHIP_BY_WORD, Machine, parse_machine
from cardlane.adopt.init.inventory import Inventory
from cardlane.checks.documents import is_true
from cardlane.node_id import NodeId

_DURATION_KEY = re.compile(r"((estimated|expected|test)[-_]?)?(time|duration|second)s?", re.IGNORECASE)
_SKIP_LIST_KEY = re.compile(r"skip(s|ped)?([-_]?(tests|files|list))?", re.IGNORECASE)
_SKIP_FLAG_KEY = re.compile(r"(is[-_])?skip(ped)?", re.IGNORECASE)
_CARDS_KEY = re.compile(r"(npu|card|device)s?([-_](num|count))?|num[-_](npu|card|device)s", re.IGNORECASE)


def read_durations(inventory: Inventory) -> dict[str, float]:
    """Return the seconds of each test.

    They come from a table of tests under a key such as `estimated_times`, or from such a key beside a test's name.
    """
    durations = {}
    for _, table, value in _find_values(inventory, _DURATION_KEY):
        if isinstance(value, dict):
            pairs = list(value.items())
        else:
            pairs = [(neighbour, value) for neighbour in table.values()]
        for name, written_seconds in pairs:
            test = _normalize_test(inventory, name)
            seconds = _parse_seconds(written_seconds)
            if test and seconds:
                durations[test] = seconds
    return dict(sorted(durations.items()))


def _parse_seconds(written: Any) -> float | None:
    try:
        seconds = float(written)
    except (ValueError, TypeError):
        return None
    if 0 < seconds < math.inf:
        return seconds
    return None


def read_skips(inventory: Inventory) -> dict[str, str]:
    """Return a reason for each test that CI skips.

    They come from a list under a key such as `skip_tests`, or from a flag such as `is_skipped` beside a test's name.
    """
    skips = {}
    for file, names in _find_skip_lists(inventory):
        for name in names:
            test = _normalize_test(inventory, name)
            if test:
                skips[test] = f"skipped in {file}"
    return skips


def _find_skip_lists(inventory: Inventory) -> Iterator[tuple[str, Iterable[Any]]]:
    for file, _, value in _find_values(inventory, _SKIP_LIST_KEY):
        if isinstance(value, list | dict):
            yield file, value
        else:
            yield file, [value]
    for file, table, flag in _find_values(inventory, _SKIP_FLAG_KEY):
        if is_true(flag):
            yield file, table.values()


class Routes:
    """Which machine CI sends a folder to. CI maps a path or a regular expression to a word such as `a3_x2`."""

    def __init__(self, inventory: Inventory) -> None:
        self._routes: list[tuple[re.Pattern[str], Machine]] = []
        for _, table in inventory.ci_tables:
            for key, value in table.items():
                if "/" in key:
                    self._add(key, value)

    def _add(self, pattern: str, value: Any) -> None:
        if isinstance(value, dict):
            value = value.get("default")
        if not isinstance(value, str):
            return
        machine = parse_machine(value)
        if machine:
            with contextlib.suppress(re.error):
                self._routes.append((re.compile(rf"(?:{pattern.rstrip('/')})(?:/|$)"), machine))

    def find_machine(self, path: str) -> Machine:
        """Return the machine of the route that matches the longest start of the path."""
        best = Machine()
        best_length = -1
        for pattern, machine in self._routes:
            match = pattern.match(path)
            if match and match.end() > best_length:
                best = machine
                best_length = match.end()
        return best


def find_runner_label(inventory: Inventory, chip: str | None, cards: int) -> str | None:
    """Look in tables of labels, each with its `chip` and its number of cards. Return a label if exactly one fits."""
    if not chip:
        return None
    labels = set()
    for _, table in inventory.ci_tables:
        for label, runner in table.items():
            if isinstance(runner, dict) and _runner_has(runner, chip, cards):
                labels.add(label)
    if len(labels) == 1:
        return labels.pop()
    return None


def _runner_has(runner: Mapping[str, Any], chip: str, cards: int) -> bool:
    if CHIP_BY_WORD.get(str(runner.get("chip")).lower()) != chip:
        return False
    counts = [str(value) for key, value in runner.items() if _CARDS_KEY.fullmatch(key)]
    return any(re.fullmatch(rf"{cards}(\.0*)?", count) for count in counts)


def _find_values(inventory: Inventory, key_pattern: re.Pattern[str]) -> Iterator[tuple[str, Mapping[str, Any], Any]]:
    """Yield the file, the table and the value for each key that matches."""
    for file, table in inventory.ci_tables:
        for key, value in table.items():
            if key_pattern.fullmatch(key):
                yield file, table, value


def _normalize_test(inventory: Inventory, written: object) -> str | None:
    """Return a test file or a node id in its usual spelling, if the file exists. Lists often keep deleted files."""
    if not isinstance(written, str):
        return None
    node_id = NodeId.parse(written.strip())
    file = posixpath.normpath(node_id.path.replace("\\", "/"))
    if file not in inventory.tests:
        return None
    return str(node_id.with_path(file))
