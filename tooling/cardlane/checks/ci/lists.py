"""Read test lists in YAML, JSON or plain text, whatever their structure is."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cardlane.checks.ci.reached_tests import ReachedTests, Route
from cardlane.checks.documents import SUFFIXES, Documents, is_true, sequence
from cardlane.checks.files import folders_above, join_path
from cardlane.checks.layout import Layout
from cardlane.checks.values import Location, Text, located, walk
from cardlane.lanes.patterns import is_glob
from cardlane.node_id import NodeId

_PATH = re.compile(r"[\w.*-]+/[\w./*-]*(::\S+)?|[\w.*-]+\.py(::\S+)?")
# A test's path may have options or a duration after it.
_PATH_WITH_OPTIONS = re.compile(r"[\w./-]+(\.py(::\S+)?|/[\w/]*)\s+(-+\w|\d)")
# In the name of a key or a file, these words say that its tests don't run.
_EXCLUDES = re.compile(r"skip|ignore|exclude|disable|deselect|(black|block|deny).?list", re.IGNORECASE)
# In the name of a key, these words say that its paths only decide when to run.
_ONLY_WATCHES = re.compile(r"depend|source|changed|trigger|filter", re.IGNORECASE)
_DURATION = re.compile(r"time$|duration|seconds", re.IGNORECASE)


@dataclass(frozen=True)
class _Entry:
    """A path or a node id in a list."""

    word: Text
    runs: bool
    excluded: tuple[str, ...]


class ListReader:
    """Adds the tests of lists to the reached tests."""

    def __init__(self, layout: Layout, documents: Documents, reach: ReachedTests, *, may_be_foreign: bool) -> None:
        self._layout = layout
        self._files = layout.tree
        self._documents = documents
        self._reach = reach
        # CI checks out other repositories too, so a list may be about one of those.
        self._may_be_foreign = may_be_foreign

    def read(self, path: str) -> None:
        """Read a file if it is a list: it must name tests, and most of them must not be another repository's."""
        if not self._layout.may_be_a_list(path):
            return
        if "\0" in self._files.text(path):
            self._files.refuse(Location(path, 1), "contains NUL bytes, as UTF-16 does", "Save it as UTF-8")
            return

        is_declared = path in self._layout.project.check.lists
        entries = list(self._find_own_entries(path, is_declared))
        tests = [target.path for _, target in entries if self._may_be_tests(target.path)]
        if not tests:
            return
        if self._may_be_foreign and not is_declared and self._are_mostly_missing(tests):
            what = "the tests of this list, most of which seem to belong to another repository"
            self._files.note(Location(path, 1), what)
            return

        self._reach.has_lists = True
        # To know the duration of a whole file, the list's runner must run that file alone.
        timed_files = frozenset(self._resolve(word, path) for word in _find_timed_files(self._load(path)))
        for entry, target in entries:
            self._record(entry, target, timed_files)

    def _load(self, path: str) -> list[Any]:
        if path.endswith(SUFFIXES):
            return self._documents.load(path)
        lines = []
        for number, line in enumerate(self._files.text(path).split("\n"), start=1):
            without_comment = line.partition("#")[0]
            lines.append(located(without_comment, Location(path, number)))
        return lines

    def _find_own_entries(self, list_path: str, is_declared: bool) -> Iterator[tuple[_Entry, NodeId]]:
        """Yield each entry that starts in this project, with its target from the root."""
        runs = is_declared or not _EXCLUDES.search(posixpath.basename(list_path))
        for entry in _find_entries(self._load(list_path), runs, excluded=()):
            written = NodeId.parse(entry.word)
            path = self._resolve(written.path, list_path)
            if path.partition("/")[0] not in self._files.folders and path not in self._files.files:
                continue
            # Globs over folders belong to labellers and filters.
            if is_declared or not is_glob(path) or path.endswith(".py"):
                yield entry, written.with_path(path)

    def _resolve(self, written: str, list_path: str) -> str:
        """Count a path from the root, or from the list's folder if it exists only there."""
        from_root = join_path(".", written)
        if self._files.exists(from_root):
            return from_root
        beside_list = join_path(next(folders_above(list_path)), from_root)
        if self._files.exists(beside_list):
            return beside_list
        return from_root

    def _may_be_tests(self, path: str) -> bool:
        is_python_or_folder = path.endswith(".py") or "." not in posixpath.basename(path)
        return is_python_or_folder and self._layout.serves_tests(f"{path}/.")

    def _are_mostly_missing(self, paths: list[str]) -> bool:
        existing = sum(map(self._files.exists, paths))
        return existing < len(paths) / 2

    def _record(self, entry: _Entry, target: NodeId, timed_files: frozenset[str]) -> None:
        if entry.runs:
            self._reach.add(str(target), Route(excluded=entry.excluded, alone=timed_files))
        elif self._is_only_a_prefix(target.path):
            # A path that is only watched may be the start of several names.
            return
        if not is_glob(target.path):
            location = self._documents.locate_word(entry.word, entry.word.place)
            self._reach.require(location, str(target), is_needed=entry.runs)

    def _is_only_a_prefix(self, path: str) -> bool:
        return not self._files.exists(path) and any(file.startswith(path) for file in self._files.files)


def _find_entries(data: Any, runs: bool, excluded: tuple[str, ...]) -> Iterator[_Entry]:
    if isinstance(data, Text):
        for word in _find_paths(data):
            yield _Entry(located(word, data.place), runs, excluded)
    elif isinstance(data, dict):
        yield from _find_entries_in_table(data, runs, excluded)
    else:
        for item in sequence(data):
            yield from _find_entries(item, runs, excluded)


def _find_timed_files(data: Any) -> Iterator[str]:
    """Yield the files that are keys of a table of durations, or that stand beside a duration."""
    for table in walk(data):
        if not isinstance(table, dict):
            continue
        for key, value in table.items():
            if not _is_number(value):
                continue
            if key.endswith(".py"):
                yield key
            elif _DURATION.search(key):
                yield from (text for text in table.values() if isinstance(text, str) and text.endswith(".py"))


def _is_number(value: Any) -> bool:
    return isinstance(value, str) and value.replace(".", "").isdecimal()


def _find_paths(text: str) -> list[str]:
    """Return the paths in a text that is a row of paths or a test's command. Prose gives none."""
    words = text.split()
    if all(map(_PATH.fullmatch, words)):
        return words
    if "pytest" in words or _PATH_WITH_OPTIONS.match(text.strip()):
        return [word for word in words if _PATH.fullmatch(word)]
    return []


def _find_entries_in_table(table: dict[str, Any], runs: bool, excluded: tuple[str, ...]) -> Iterator[_Entry]:
    # Each is a flag that turns the whole table off, or a list of tests to leave out.
    skips = [value for key, value in table.items() if _EXCLUDES.search(key) and not _PATH.fullmatch(key)]
    is_turned_off = any(map(is_true, skips)) or str(table.get("enabled")).lower() == "false"
    excluded += tuple(join_path(".", entry.word) for entry in _find_entries(skips, runs=False, excluded=()))

    for key, value in table.items():
        # A table of durations runs nothing, and an entry that is left over does no harm.
        if ".py" in key and not _is_number(value):
            yield from _find_entries(key, runs, excluded)
        key_runs_nothing = _EXCLUDES.search(key) or _ONLY_WATCHES.search(key)
        yield from _find_entries(value, runs and not is_turned_off and not key_runs_nothing, excluded)
