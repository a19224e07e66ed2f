"""Find test files as pytest would, going by the project's pytest settings."""

import codecs
import configparser
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cardlane.config import Lane, read_toml
from cardlane.errors import UsageError
from cardlane.lanes.patterns import covers_file, fits_name_patterns, is_glob, literal_prefix
from cardlane.node_id import NodeId

# These are pytest's defaults for `python_files` and `norecursedirs`.
DEFAULT_FILE_NAMES = ("test_*.py", "*_test.py")
DEFAULT_SKIPPED_FOLDERS = ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}")

# pytest looks for its settings in these files, in this order. One of its own files counts even when it is empty.
OWN_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
SHARED_FILES = ("pyproject.toml", "tox.ini", "setup.cfg")


class TestFiles:
    """Finds the test files below a root. All paths are relative to that root."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def start_of(self, pattern: str) -> str:
        """Return the file that the pattern names, or the folder in which the search for its files starts."""
        if is_glob(pattern) and not (self.root / pattern).exists():
            return literal_prefix(pattern)
        return pattern

    def under(self, pattern: str) -> list[str] | None:
        """List the test files that a file, folder or glob names. Return None if its file or folder doesn't exist."""
        start = self.root / self.start_of(pattern)
        if start.is_dir():
            files = (file.relative_to(self.root).as_posix() for file in _walk_test_files(start))
            return sorted(file for file in files if covers_file(pattern, file))
        if (self.root / pattern).is_file():
            return [pattern]
        return None


def _walk_test_files(start: Path) -> Iterator[Path]:
    _, settings = find_pytest_settings(start)
    file_patterns = _get_list(settings, "python_files", DEFAULT_FILE_NAMES)
    skipped_patterns = _get_list(settings, "norecursedirs", DEFAULT_SKIPPED_FOLDERS)
    # Links are followed, and a link may lead back to a folder above it.
    visited = set()
    for folder, subfolders, files in os.walk(start, followlinks=True, onerror=_reraise):
        real_folder = os.path.realpath(folder)
        is_virtualenv = "pyvenv.cfg" in files
        if real_folder in visited or is_virtualenv:
            subfolders.clear()
            continue
        visited.add(real_folder)
        here = Path(folder).as_posix()
        # `os.walk` enters only the folders that stay in this list.
        subfolders[:] = sorted(
            name for name in subfolders if not fits_name_patterns(f"{here}/{name}", skipped_patterns)
        )
        for name in files:
            if name.endswith(".py") and fits_name_patterns(f"{here}/{name}", file_patterns):
                yield Path(here, name)


def _reraise(error: OSError) -> None:
    """Stop the walk. The tests in a folder that can't be read would otherwise be dropped without a word."""
    raise error


def contains_tests(path: Path) -> bool:
    """Return whether the path is a test file, or a folder with a test file in it."""
    if path.is_dir():
        return bool(TestFiles(path).under("."))
    _, settings = find_pytest_settings(path.parent)
    return fits_name_patterns(path.as_posix(), _get_list(settings, "python_files", DEFAULT_FILE_NAMES))


def list_import_folders(root: Path, lane: Lane) -> list[Path]:
    """List the folders that come first on `sys.path` of the lane's pytest. Its child processes don't inherit them."""
    starts = dict.fromkeys(root / literal_prefix(NodeId.parse(entry).path) for entry in lane.paths)
    settings_by_folder = dict(find_pytest_settings(start) for start in starts)
    folders = []
    for settings_folder, settings in settings_by_folder.items():
        for entry in _get_list(settings, "pythonpath", ()):
            folders.append(settings_folder / entry)
    return [*folders, root]


def require_settings_that_pytest_reads(starts: Iterable[Path], pytest_args: Sequence[str]) -> None:
    """Raise if pytest would meet a TOML file with a BOM.

    cardlane can read such a file. pytest can't, and its own message names no cause.
    """
    if any(word.startswith(("-c", "--config-file")) for word in pytest_args):
        return
    for start in set(starts):
        for file, _ in _search_settings(start):
            if file.suffix == ".toml" and file.read_bytes().startswith(codecs.BOM_UTF8):
                raise UsageError(
                    f"{file} begins with a byte order mark (BOM), which pytest refuses.",
                    "Save the file as UTF-8 without a BOM.",
                )


def find_pytest_settings(start: Path) -> tuple[Path, Mapping[str, Any]]:
    """Find the settings that pytest uses in `start`. Return the folder of their file, and the settings."""
    for file, section in _search_settings(start):
        if section is not None:
            return file.parent, section
    return start, {}


def _search_settings(start: Path) -> Iterator[tuple[Path, Mapping[str, Any] | None]]:
    """Yield each file that pytest reads, with its settings or None. The search ends at the first file that has some."""
    for folder in (start, *start.parents):
        for name in OWN_FILES + SHARED_FILES:
            file = folder / name
            if not file.is_file():
                continue
            section = _read_section(file)
            if section is not None or name in OWN_FILES:
                yield file, section or {}
                return
            yield file, None


def _read_section(file: Path) -> Mapping[str, Any] | None:
    if file.suffix == ".toml":
        return _read_toml_section(file)
    if file.suffix == ".cfg":
        return _read_ini_section(file, "tool:pytest")
    return _read_ini_section(file, "pytest")


def _read_toml_section(file: Path) -> Mapping[str, Any] | None:
    document = read_toml(file)
    if file.name == "pyproject.toml":
        document = document.get("tool", {})
    section = document.get("pytest")
    if not isinstance(section, dict):
        return None
    settings: Mapping[str, Any] = section.get("ini_options", section)
    return settings


def _read_ini_section(file: Path, name: str) -> Mapping[str, Any] | None:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read(file, encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise UsageError(f"{file} can't be read: {error}") from None
    if not parser.has_section(name):
        return None
    return parser[name]


def _get_list(settings: Mapping[str, Any], key: str, default: Sequence[str]) -> Sequence[str]:
    """Return a setting that is a list. An INI file has it as one string of words."""
    value: str | Sequence[str] = settings.get(key, default)
    if isinstance(value, str):
        return value.split()
    return value
