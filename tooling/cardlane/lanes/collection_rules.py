"""The rules by which pytest chooses files in a folder, from its settings file, its variable and its arguments."""

import fnmatch
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cardlane.errors import UsageError
from cardlane.lanes.patterns import fits_name_patterns
from cardlane.lanes.pytest_args import CONFIG_OPTIONS, OVERRIDE_OPTIONS, read_pytest_args
from cardlane.lanes.pytest_settings import find_pytest_settings, get_words, read_settings_file

# These are pytest's defaults for `python_files` and `norecursedirs`.
DEFAULT_FILE_NAMES = ("test_*.py", "*_test.py")
DEFAULT_SKIPPED_FOLDERS = ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}")
# A folder with one of these is an environment of venv or of conda.
ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta/history")
NARROWING_OPTIONS = (*CONFIG_OPTIONS, *OVERRIDE_OPTIONS, "--ignore", "--ignore-glob")


@dataclass(frozen=True)
class CollectionRules:
    """What pytest takes of a folder that it was given. Conftest files and plugins may take more, or less."""

    file_names: Sequence[str]
    skipped_folders: Sequence[str]
    # Both have absolute paths.
    ignored_paths: Sequence[str] = ()
    ignored_globs: Sequence[str] = ()
    enters_environments: bool = False
    # Whether an option may leave out a file that the usual settings file takes.
    may_leave_files_out: bool = False

    def takes_file(self, file: Path) -> bool:
        if file.suffix != ".py" or self._ignores(file):
            return False
        return fits_name_patterns(file.as_posix(), self.file_names)

    def enters_folder(self, folder: Path) -> bool:
        if folder.name == "__pycache__" or self._ignores(folder):
            return False
        if fits_name_patterns(folder.as_posix(), self.skipped_folders):
            return False
        return self.enters_environments or not any(os.path.isfile(folder / mark) for mark in ENVIRONMENT_MARKS)

    def _ignores(self, path: Path) -> bool:
        return str(path) in self.ignored_paths or any(fnmatch.fnmatch(str(path), glob) for glob in self.ignored_globs)


def read_rules_of_settings(start: Path) -> CollectionRules:
    """Return the rules that tell test files from other files, without any option that leaves some of them out."""
    _, settings = find_pytest_settings(start)
    return CollectionRules(*_read_name_patterns(settings))


def read_rules_of_call(start: Path, cwd: Path, words: Sequence[str]) -> CollectionRules:
    """Return the rules of a pytest that runs in `cwd`, and is given `start` and these other words."""
    settings = dict(_find_settings_of_call(start, cwd, words))
    all_words = [*get_words(settings, "addopts"), *words]
    for override in _list_values(all_words, *OVERRIDE_OPTIONS):
        key, _, value = override.partition("=")
        settings[key] = value
    return CollectionRules(
        *_read_name_patterns(settings),
        ignored_paths=[os.path.normpath(cwd / path) for path in _list_values(all_words, "--ignore")],
        ignored_globs=[os.path.normpath(cwd / glob) for glob in _list_values(all_words, "--ignore-glob")],
        enters_environments="--collect-in-virtualenv" in all_words,
        may_leave_files_out=bool(_list_values(all_words, *NARROWING_OPTIONS)),
    )


def _find_settings_of_call(start: Path, cwd: Path, words: Sequence[str]) -> Mapping[str, Any]:
    named_files = _list_values(words, *CONFIG_OPTIONS)
    if not named_files:
        return find_pytest_settings(start)[1]
    file = cwd / named_files[-1]
    if not file.exists() or file.is_dir():
        raise UsageError(f"pytest's option -c names {file}, which is not a file.")
    return read_settings_file(file) or {}


def _read_name_patterns(settings: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    file_names = get_words(settings, "python_files", DEFAULT_FILE_NAMES)
    return file_names, get_words(settings, "norecursedirs", DEFAULT_SKIPPED_FOLDERS)


def _list_values(words: Sequence[str], *options: str) -> list[str]:
    arguments = read_pytest_args(words)
    return [argument.value for argument in arguments if argument.option in options and argument.value is not None]
