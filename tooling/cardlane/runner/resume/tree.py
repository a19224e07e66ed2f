"""List the files of a project that tests may depend on: tracked, untracked and built ones.

Only what is known to be a cache, a log, an environment or a run's folder is left out, and never if git tracks it.
"""

import fnmatch
import os
import re
import shutil
import stat
from collections.abc import Collection, Sequence
from pathlib import Path

from cardlane.errors import HostError
from cardlane.events import EVENTS_FILE, FINGERPRINT_FILE, HTML_FILE, JUNIT_FILE
from cardlane.git import Repository
from cardlane.lanes.durations import FILE_NAME as DURATIONS_FILE
from cardlane.lanes.patterns import is_covered
from cardlane.store.run_folder import JOB_FILE_PATTERNS, RESUMED_FOLDER, is_run_folder

MAX_FILES = 200_000
IGNORE_CURE = "List the untracked folders that no test needs in tool.cardlane.changes.ignore."


def _compile_globs(*globs: str) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(glob) for glob in globs))


_NO_INPUT = _compile_globs(
    # Version control, editors and cardlane itself.
    *(".git", ".hg", ".svn", ".idea", ".vscode", ".DS_Store", "*.sw[op]", "*~", ".nfs*", ".cardlane", ".cardlane-*"),
    # Caches and environments.
    *("__pycache__", "*.py[co]", ".cache", ".*_cache", ".ccache", ".hypothesis", ".benchmarks", ".triton"),
    *(".nox", ".tox", ".eggs", "node_modules", ".ipynb_checkpoints"),
    # Logs and reports.
    *("*.log", "*.log.[0-9]*", "nohup.out", "core.[0-9]*", ".coverage", ".coverage.*", "coverage.xml", "htmlcov"),
    # What CANN leaves in the current folder.
    *("kernel_meta", "kernel_meta_*", "fusion_result.json", "ge_check_op.json", "extra-info"),
)
# A folder with one of these is a cache or an environment.
_MARKS_OF_NO_INPUT = ("CACHEDIR.TAG", "pyvenv.cfg", "conda-meta")
_CMAKE_CACHE = "CMakeCache.txt"
# CMake's notes in its build folder have times and absolute paths. What it builds there does count.
_CMAKE_NOTES = _compile_globs(
    *(_CMAKE_CACHE, "CMakeFiles", "*.cmake", ".cmake", "Makefile", "*.ninja", ".ninja_*"),
    *("compile_commands.json", "install_manifest.txt", "*-stamp"),
)
# In these, only code counts.
_LOG_FOLDERS = ("log", "logs")
_RUN_FOLDER_ENTRIES = (EVENTS_FILE, FINGERPRINT_FILE, HTML_FILE, JUNIT_FILE, RESUMED_FOLDER, *JOB_FILE_PATTERNS)
_CODE = _compile_globs(
    *("*.py", "*.pth", "*.so", "*.so.[0-9]*", "*.o", "*.a", "*.om", "*.sh"),
    *("*.c", "*.cc", "*.cpp", "*.h", "*.hpp", "*.toml", "*.ini", "*.cfg"),
)


def is_code(path: str, status: os.stat_result) -> bool:
    """Tell whether a file is a program, a library, a source file or a tool's settings."""
    return bool(status.st_mode & stat.S_IXUSR) or _CODE.match(os.path.basename(path)) is not None


def list_tracked(root: Path) -> set[str]:
    """List the files that git tracks. Without git or a repository there are none."""
    return _ask_git(root, "ls-files", "-z")


def pick_ignored(root: Path, paths: Collection[str]) -> set[str]:
    """Pick the paths that git ignores."""
    if not paths:
        return set()
    return _ask_git(root, "check-ignore", "-z", "--stdin", paths=paths)


def _ask_git(root: Path, *args: str, paths: Collection[str] = ()) -> set[str]:
    if not shutil.which("git"):
        return set()
    process = Repository(root).attempt(*args, data=os.fsencode("".join(f"{path}\0" for path in paths)))
    return set(os.fsdecode(process.stdout).split("\0")[:-1])


def list_files(root: Path, ignore: Sequence[str] = (), required: Collection[str] = ()) -> dict[str, os.stat_result]:
    """Return the status of each file that counts, by its path from the root.

    `ignore` has the project's patterns for files that don't count. The `required` files count whatever their names are.
    """
    lister = _Lister(root, ignore)
    lister.add_folder("", is_in_cmake_build=False, takes_only_code=False)
    for path in required:
        if path not in lister.files:
            lister.add_file(path, takes_only_code=False)
    # Runs write this file, and it decides only the order of the jobs and their shards.
    lister.files.pop(DURATIONS_FILE, None)
    return lister.files


class _Lister:
    """Walks through a project's folders."""

    def __init__(self, root: Path, ignore: Sequence[str]) -> None:
        self.files: dict[str, os.stat_result] = {}
        self._root = root
        self._ignore = ignore
        self._entry_count = 0
        self._followed_links = {os.path.realpath(root)}

    def add_folder(self, prefix: str, *, is_in_cmake_build: bool, takes_only_code: bool) -> None:
        """Add the files of a folder. The prefix is its path with a slash at the end, and is empty for the root."""
        folder = os.path.join(self._root, prefix)
        entries = self._scan(folder)
        if prefix and any(mark in entries for mark in _MARKS_OF_NO_INPUT):
            return
        is_in_cmake_build = is_in_cmake_build or _CMAKE_CACHE in entries
        skipped: Collection[str] = ()
        if not entries.keys().isdisjoint((EVENTS_FILE, JUNIT_FILE, RESUMED_FOLDER)) and is_run_folder(Path(folder)):
            # The user's own files may be there too, as with `--out .`.
            skipped = _RUN_FOLDER_ENTRIES

        for name, entry in entries.items():
            path = prefix + name
            if name in skipped or _NO_INPUT.match(name) or (is_in_cmake_build and _CMAKE_NOTES.match(name)):
                continue
            if is_covered(path, self._ignore):
                continue
            if not os.path.isdir(entry):
                self.add_file(path, takes_only_code=takes_only_code)
            elif not entry.is_symlink():
                only_code = takes_only_code or name in _LOG_FOLDERS
                self.add_folder(f"{path}/", is_in_cmake_build=is_in_cmake_build, takes_only_code=only_code)
            else:
                self._add_linked_folder(path)

    def add_file(self, path: str, *, takes_only_code: bool) -> None:
        """Add a plain file, or the one that a link leads to."""
        try:
            status = os.stat(os.path.join(self._root, path))
        except OSError:
            return
        if stat.S_ISREG(status.st_mode) and (not takes_only_code or is_code(path, status)):
            self.files[path] = status

    def _add_linked_folder(self, path: str) -> None:
        """Add the code behind a link. A folder that has no code at its top is taken for models or a data set."""
        target = os.path.realpath(os.path.join(self._root, path))
        if target in self._followed_links:
            return
        if any(_CODE.match(name) for name in self._scan(target)):
            self._followed_links.add(target)
            self.add_folder(f"{path}/", is_in_cmake_build=False, takes_only_code=True)

    def _scan(self, folder: str) -> dict[str, os.DirEntry[str]]:
        entries = {}
        try:
            with os.scandir(folder) as iterator:
                for entry in iterator:
                    entries[entry.name] = entry
                    self._entry_count += 1
                    if self._entry_count > MAX_FILES:
                        raise HostError(f"{self._root} has more than {MAX_FILES:,} files.", IGNORE_CURE)
        except OSError:
            # The tests can't list it either.
            return {}
        # The order decides which of two links to one folder is followed.
        return dict(sorted(entries.items(), key=lambda item: item[0]))
