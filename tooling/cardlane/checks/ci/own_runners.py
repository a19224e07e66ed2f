"""Find the tests that a project's own runner searches for. Such a runner is a Python script that CI starts."""

import posixpath
import re

from cardlane.checks.ci.reached_tests import ReachedTests, Route
from cardlane.checks.files import folders_above, join_path
from cardlane.checks.layout import Layout
from cardlane.lanes.patterns import literal_prefix

_DISCOVERY = re.compile(r"\.discover\(")
_SEARCH = re.compile(r"\b(r?glob|iglob|walk|listdir|iterdir)\(")
_FILE_PATTERN = re.compile(r"""["'](?:[^"'\n]*/)?(test_?\*\.py|\*_test\.py)["']""")
# A script may also search for tests to list or to count them. A runner starts a Python or a pytest.
_START = re.compile(r"""pytest\.main\(|\[\s*(sys\.executable|["'](python3?|pytest|torchrun)["'])\s*,""")
_QUOTED_PATH = re.compile(r"""["']([\w./*-]+)["']""")


def record_own_runner(layout: Layout, reach: ReachedTests, path: str, text: str) -> bool:
    """If a script finds test files and runs them, record those files and return True."""
    if _DISCOVERY.search(text):
        folders = _find_start_folders(layout, path, text) or layout.areas
    elif all(sign.search(text) for sign in (_FILE_PATTERN, _SEARCH, _START)):
        # A search in folders that come from elsewhere may only compare a list of tests with the files.
        search_lines = [line for line in text.split("\n") if _FILE_PATTERN.search(line)]
        folders = _find_start_folders(layout, path, "\n".join(search_lines))
    else:
        return False
    route = Route(file_names=tuple(_FILE_PATTERN.findall(text)))
    for folder in folders:
        reach.add(folder, route)
    return bool(folders)


def _find_start_folders(layout: Layout, path: str, text: str) -> set[str]:
    """Return the folders of tests that a text of a script names, or else the script's own folder of tests."""
    words = {posixpath.normpath(literal_prefix(word)) for word in _QUOTED_PATH.findall(text)} - {"."}
    own_folder = next(folders_above(path))
    candidates = words | {join_path(own_folder, word) for word in words}
    folders = {folder for folder in candidates & layout.tree.folders if layout.serves_tests(f"{folder}/.")}
    if layout.serves_tests(path) and not folders:
        return {own_folder}
    return folders
