"""Find test files as pytest would, going by the project's pytest settings."""

import functools
import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from cardlane.config import Lane
from cardlane.lanes.collection_rules import CollectionRules, read_rules_of_call, read_rules_of_settings
from cardlane.lanes.commands import runs_pytest
from cardlane.lanes.patterns import covers_file, is_glob, literal_prefix
from cardlane.lanes.pytest_settings import find_pytest_settings, get_words
from cardlane.node_id import NodeId

# These files serve tests, and have none.
SUPPORT_FILES = ("conftest.py", "__init__.py")


class TestFiles:
    """Finds the test files below a root. All paths are relative to that root."""

    def __init__(self, root: Path, pytest_words: Sequence[str] | None = None, cwd: str = ".") -> None:
        """With `pytest_words`, find the files of a pytest that runs in `cwd` with those words and its `addopts`."""
        self.root = root
        self._cwd = root / cwd
        self._pytest_words = pytest_words
        self._rules_of = functools.cache(self._read_rules)

    def start_of(self, pattern: str) -> str:
        """Return the file that the pattern names, or the folder in which the search for its files starts."""
        if is_glob(pattern) and not (self.root / pattern).exists():
            return literal_prefix(pattern)
        return pattern

    def under(self, pattern: str) -> list[str] | None:
        """List the test files that a file, folder or glob names. Return None if its file or folder doesn't exist."""
        start = self.root / self.start_of(pattern)
        if start.is_dir():
            found = _walk_test_files(start, self._rules_of(start))
            files = (file.relative_to(self.root).as_posix() for file in found)
            return sorted(file for file in files if covers_file(pattern, file))
        if (self.root / pattern).is_file():
            return [pattern]
        return None

    def of_lane(self, lane: Lane, pattern: str) -> list[str] | None:
        """Like `under`, but the glob of a command that doesn't call pytest takes files of any name."""
        start = self.start_of(pattern)
        if start == pattern or runs_pytest(lane) or not (self.root / start).is_dir():
            return self.under(pattern)
        files = list_matching_files(self.root, pattern)
        return [file for file in files if PurePosixPath(file).name not in SUPPORT_FILES]

    def list_left_out(self, pattern: str, taken: Sequence[str]) -> set[str]:
        """List the test files that a folder or glob names, and that pytest's options have kept out of `taken`."""
        start = self.root / self.start_of(pattern)
        if not start.is_dir() or not self._rules_of(start).may_leave_files_out:
            return set()
        usual_files = TestFiles(self.root).under(pattern) or ()
        return set(usual_files).difference(taken)

    def _read_rules(self, start: Path) -> CollectionRules:
        if self._pytest_words is None:
            return read_rules_of_settings(start)
        return read_rules_of_call(start, self._cwd, self._pytest_words)


def _walk_test_files(start: Path, rules: CollectionRules) -> Iterator[Path]:
    # Links are followed, and a link may lead back to a folder above it. So each folder knows the real paths above it.
    real_folders_above: dict[str, tuple[str, ...]] = {}
    for folder, subfolders, files in os.walk(start, followlinks=True, onerror=_reraise):
        above = real_folders_above.get(os.path.dirname(folder), ())
        real_folder = os.path.realpath(folder)
        if real_folder in above:
            subfolders.clear()
            continue
        real_folders_above[folder] = (*above, real_folder)
        # `os.walk` enters only the folders that stay in this list.
        subfolders[:] = [name for name in subfolders if rules.enters_folder(Path(folder, name))]
        for name in files:
            if name.endswith(".py") and rules.takes_file(Path(folder, name)):
                yield Path(folder, name)


def _reraise(error: OSError) -> None:
    """Stop the walk. The tests in a folder that can't be read would otherwise be dropped without a word."""
    raise error


def list_matching_files(root: Path, pattern: str) -> list[str]:
    """List the files of any kind that a glob matches, without hidden ones. A file's own path matches too."""
    if os.path.isfile(root / pattern):
        return [pattern]
    matches = glob.iglob(pattern, root_dir=root, recursive=True)
    return sorted({path for path in matches if os.path.isfile(root / path) and "__pycache__" not in path.split("/")})


def is_excluded(lane: Lane, path: str) -> bool:
    """Tell whether the lane's `exclude` names a whole file or folder."""
    return any(covers_file(entry, path) for entry in lane.exclude if NodeId.parse(entry).name is None)


def list_excluded_paths(root: Path, lane: Lane) -> Iterator[str]:
    """Yield what `exclude` names in the lane's folders, be it a test file or not. Nothing beneath a folder follows."""
    if not lane.exclude:
        return
    for entry in lane.paths:
        for folder, subfolders, files in os.walk(root / entry):
            for name in (*subfolders, *files):
                path = Path(folder, name).relative_to(root).as_posix()
                if is_excluded(lane, path):
                    yield path
                    subfolders[:] = [subfolder for subfolder in subfolders if subfolder != name]


def contains_tests(path: Path) -> bool:
    """Return whether the path is a test file, or a folder with a test file in it."""
    if path.is_dir():
        return bool(TestFiles(path).under("."))
    return read_rules_of_settings(path.parent).takes_file(path)


def list_import_folders(root: Path, lane: Lane) -> list[Path]:
    """List the folders that come first on `sys.path` of the lane's pytest. Its child processes don't inherit them."""
    starts = dict.fromkeys(root / literal_prefix(NodeId.parse(entry).path) for entry in lane.paths)
    settings_by_folder = dict(find_pytest_settings(start) for start in starts)
    folders = []
    for settings_folder, settings in settings_by_folder.items():
        for entry in get_words(settings, "pythonpath"):
            folders.append(settings_folder / entry)
    return [*folders, root / lane.cwd]
