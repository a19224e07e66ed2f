"""Test lists in YAML, JSON or plain text, whatever their shape."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cardlane.checks.ci.reached_tests import ReachedTests
from cardlane.checks.documents import SUFFIXES, Documents, is_true, sequence
from cardlane.checks.files import folders_above, joined
from cardlane.checks.layout import Layout
from cardlane.checks.values import Location, Text, located
from cardlane.lanes.patterns import is_glob

_PATH = re.compile(r"[\w.*-]+/[\w./*-]*(::\S+)?|[\w.*-]+\.py(::\S+)?")
_HAS_OPTIONS = re.compile(r"[\w./-]+(\.py(::\S+)?|/[\w/]*)\s+(-+\w|\d)")
_LEAVES_OUT = re.compile(r"skip|ignore|exclude|disable|deselect|(black|block|deny).?list", re.IGNORECASE)
_ONLY_WATCHES = re.compile(r"depend|source|changed|trigger|filter", re.IGNORECASE)


@dataclass(frozen=True)
class _Entry:
    word: Text
    runs: bool
    without: tuple[str, ...]


def read_list(path: str, layout: Layout, documents: Documents, reach: ReachedTests, *, may_be_foreign: bool) -> None:
    """A file that names no test is no list. Nor is one whose tests mostly belong to another checkout."""
    tree, is_declared = layout.tree, path in layout.project.check.lists
    if not layout.may_be_a_list(path):
        return
    if "\0" in tree.text(path):
        tree.refuse(Location(path, 1), "holds NUL bytes, as UTF-16 does", "Save it as UTF-8")
        return
    if path.endswith(SUFFIXES):
        data = documents.load(path)
    else:
        lines = enumerate(tree.text(path).split("\n"), 1)
        data = [located(line.partition("#")[0], Location(path, number)) for number, line in lines]
    ours, tests = [], []
    for entry in _entries(data, runs=is_declared or not _LEAVES_OUT.search(path.rpartition("/")[2]), without=()):
        file, mark, node = entry.word.partition("::")
        file = joined(".", file)
        if not tree.exists(file) and tree.exists(beside := joined(next(folders_above(path)), file)):
            file = beside
        is_ours = file.partition("/")[0] in tree.folders or file in tree.files
        # Globs over folders belong to labellers and filters.
        if is_ours and (is_declared or not is_glob(file) or file.endswith(".py")):
            ours.append((entry, file, mark + node))
            if (file.endswith(".py") or "." not in file.rpartition("/")[2]) and layout.serves_tests(f"{file}/."):
                tests.append(file)
    if not tests:
        return
    if may_be_foreign and not is_declared and 2 * sum(map(tree.exists, tests)) < len(tests):
        tree.note(Location(path, 1), "the tests of this list, most of which seem to be another repository's")
        return
    reach.has_lists = True
    for entry, file, node in ours:
        if entry.runs:
            reach.add(file + node, entry.without)
        # What is only watched may be the start of several names.
        is_prefix = not entry.runs and not tree.exists(file) and any(it.startswith(file) for it in tree.files)
        if not is_glob(file) and not is_prefix:
            reach.named[documents.place_of(entry.word, entry.word.place), file + node] = None


def _entries(data: Any, runs: bool, without: tuple[str, ...]) -> Iterator[_Entry]:
    if isinstance(data, Text):
        words = data.split()
        # A test's path may have options or a duration after it.
        if all(map(_PATH.fullmatch, words)) or "pytest" in words or _HAS_OPTIONS.match(data.strip()):
            yield from (_Entry(located(word, data.place), runs, without) for word in words if _PATH.fullmatch(word))
    elif isinstance(data, dict):
        skips = [value for key, value in data.items() if _LEAVES_OUT.search(key) and not _PATH.fullmatch(key)]
        is_off = any(map(is_true, skips)) or str(data.get("enabled")).lower() == "false"
        without += tuple(joined(".", entry.word) for entry in _entries(skips, False, ()))
        for key, value in data.items():
            if ".py" in key:
                # A table of durations runs nothing.
                is_number = isinstance(value, str) and value.replace(".", "").isdecimal()
                yield from _entries(key, runs and not is_number, without)
            is_aside = _LEAVES_OUT.search(key) or _ONLY_WATCHES.search(key)
            yield from _entries(value, runs and not is_off and not is_aside, without)
    else:
        for item in sequence(data):
            yield from _entries(item, runs, without)
