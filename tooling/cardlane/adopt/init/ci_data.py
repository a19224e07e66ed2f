"""Read what a project's CI files know about its tests. Data is recognised by its structure, not by its file's name."""

import math
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cardlane.adopt.init.inventory import Inventory, drop_comments, is_script_name
from cardlane.checks.documents import is_true
from cardlane.lanes.durations import normalize_key
from cardlane.node_id import NodeId

_DURATION_KEY = re.compile(r"((estimated|expected|test)[-_]?)?(time|duration|second)s?", re.IGNORECASE)
_SKIP_LIST_KEY = re.compile(r"skip(s|ped)?([-_]?(tests|files|list))?", re.IGNORECASE)
_SKIP_FLAG_KEY = re.compile(r"(is[-_])?skip(ped)?", re.IGNORECASE)
# Other tools have an `--rcfile` too, such as pylint and bash.
_COVERAGE_CONFIG = re.compile(r"(?:\bcoverage\s+run\b[^\n]{0,500}?--rcfile|--cov-config)[= ]((?:\$\{\{.*?\}\}|\S)+)")
_LEADING_VARIABLE = re.compile(r"^\$(\{\{.*?\}\}|\{\w+\}|\w+)/")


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


def find_coverage_config(inventory: Inventory) -> str | None:
    """Return the settings file that CI gives to coverage.py or pytest-cov, if all its calls name the same one."""
    files = set()
    for path in inventory.ci_files:
        if not is_script_name(path):
            continue
        code = drop_comments(inventory.files.text(path).replace("\r\n", "\n").replace("\\\n", " "))
        for written in _COVERAGE_CONFIG.findall(code):
            files.add(_find_file_at_end(inventory, written))
    if len(files) == 1:
        return files.pop()
    return None


def _find_file_at_end(inventory: Inventory, written: str) -> str | None:
    """Return the project's file that a path names. The path may start with a variable for the checkout."""
    path = posixpath.normpath(_LEADING_VARIABLE.sub("", written.replace('"', "").replace("'", "")))
    if path in inventory.paths:
        return path
    return None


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
    test = normalize_key(written)
    if NodeId.parse(test).path not in inventory.tests:
        return None
    return test
