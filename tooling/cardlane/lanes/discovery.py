"""Find test files as pytest would."""

import codecs
import configparser
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cardlane.config import Lane, read_toml
from cardlane.errors import UsageError
from cardlane.lanes.patterns import covers_file, fits_name_patterns, is_glob, literal_prefix

DEFAULT_FILE_NAMES = ("test_*.py", "*_test.py")
DEFAULT_PASSED_OVER = ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}")

# In pytest's order. The first four count even when they are empty.
OWN_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
SHARED_FILES = ("pyproject.toml", "tox.ini", "setup.cfg")


class TestFiles:
    def __init__(self, root: Path) -> None:
        self.root = root

    def start_of(self, pattern: str) -> str:
        """The file that the pattern names, or the folder from which its files are looked for."""
        return literal_prefix(pattern) if is_glob(pattern) and not (self.root / pattern).exists() else pattern

    def under(self, pattern: str) -> list[str] | None:
        """The test files that a file, folder or glob names, or None where its folder or file doesn't exist."""
        start = self.root / self.start_of(pattern)
        if not start.is_dir():
            return [pattern] if (self.root / pattern).is_file() else None
        files = (file.relative_to(self.root).as_posix() for file in self._walk(start))
        return sorted(file for file in files if covers_file(pattern, file))

    def _walk(self, start: Path) -> Iterator[Path]:
        _, settings = pytest_settings(start)
        file_names = _words(settings.get("python_files", DEFAULT_FILE_NAMES))
        passed_over = _words(settings.get("norecursedirs", DEFAULT_PASSED_OVER))
        seen = set()
        for folder, subfolders, files in os.walk(start, followlinks=True, onerror=_reraise):
            real = os.path.realpath(folder)
            if real in seen or "pyvenv.cfg" in files:
                subfolders.clear()
                continue
            seen.add(real)
            here = Path(folder).as_posix()
            subfolders[:] = sorted(name for name in subfolders if not fits_name_patterns(f"{here}/{name}", passed_over))
            candidates = (f"{here}/{name}" for name in files if name.endswith(".py"))
            yield from (Path(file) for file in candidates if fits_name_patterns(file, file_names))


def holds_tests(path: Path) -> bool:
    if path.is_dir():
        return bool(TestFiles(path).under("."))
    _, settings = pytest_settings(path.parent)
    return fits_name_patterns(path.as_posix(), _words(settings.get("python_files", DEFAULT_FILE_NAMES)))


def import_folders(root: Path, lane: Lane) -> list[Path]:
    """Those that lead the path of the lane's pytest, and that its children don't inherit."""
    starts = dict.fromkeys(root / literal_prefix(entry.partition("::")[0]) for entry in lane.paths)
    found = dict(map(pytest_settings, starts))
    return [
        *(base / entry for base, settings in found.items() for entry in _words(settings.get("pythonpath", ()))),
        root,
    ]


def require_settings_that_pytest_reads(starts: Iterable[Path], pytest_args: Sequence[str]) -> None:
    """cardlane reads a TOML file with a BOM. pytest doesn't, and its own message names no cause."""
    if any(word.startswith(("-c", "--config-file")) for word in pytest_args):
        return
    for start in set(starts):
        for file, _ in _files_that_pytest_reads(start):
            if file.suffix == ".toml" and file.read_bytes().startswith(codecs.BOM_UTF8):
                raise UsageError(
                    f"{file} begins with a byte order mark (BOM), which pytest refuses.",
                    "Save it as UTF-8 without a BOM.",
                )


def pytest_settings(start: Path) -> tuple[Path, Mapping[str, Any]]:
    """With the folder of their file."""
    found = ((file.parent, section) for file, section in _files_that_pytest_reads(start) if section is not None)
    return next(found, (start, {}))


def _files_that_pytest_reads(start: Path) -> Iterator[tuple[Path, Mapping[str, Any] | None]]:
    """Up to the first that holds its settings."""
    for folder in (start, *start.parents):
        for file in filter(Path.is_file, (folder / name for name in (*OWN_FILES, *SHARED_FILES))):
            if (section := _section(file)) is not None or file.name in OWN_FILES:
                yield file, section or {}
                return
            yield file, None


def _reraise(error: OSError) -> None:
    """A folder that can't be read would otherwise drop its tests in silence."""
    raise error


def _words(setting: str | Sequence[str]) -> Sequence[str]:
    return setting.split() if isinstance(setting, str) else setting


def _section(file: Path) -> Mapping[str, Any] | None:
    if file.suffix == ".toml":
        document = read_toml(file)
        section = (document.get("tool", {}) if file.name == "pyproject.toml" else document).get("pytest")
        return section.get("ini_options", section) if isinstance(section, dict) else None
    parser, name = (
        configparser.ConfigParser(interpolation=None, strict=False),
        "tool:pytest" if file.suffix == ".cfg" else "pytest",
    )
    try:
        parser.read(file, encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise UsageError(f"{file} can't be read: {error}") from None
    return parser[name] if parser.has_section(name) else None
