"""Find test files as pytest would."""

import configparser
import fnmatch
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from cardlane.config import Project
from cardlane.errors import UsageError
from cardlane.lanes.patterns import covers_file, is_glob, literal_prefix

DEFAULT_FILE_NAMES = ("test_*.py", "*_test.py")
PASSED_OVER_FOLDERS = (".*", "*.egg", "__pycache__", "build", "dist", "node_modules", "venv")


class TestFiles:
    def __init__(self, project: Project) -> None:
        self.root = project.root
        self.file_names = _python_files_setting(project) or DEFAULT_FILE_NAMES

    def under(self, pattern: str) -> list[str] | None:
        """The test files that a file, folder or glob names, or None where its folder or file doesn't exist."""
        if (self.root / pattern).is_file():
            return [pattern]
        start = literal_prefix(pattern) if is_glob(pattern) and not (self.root / pattern).is_dir() else pattern
        if not (self.root / start).is_dir():
            return None
        return sorted(file for file in self._walk(start) if covers_file(pattern, file))

    def _walk(self, start: str) -> Iterator[str]:
        seen = set()
        for folder, subfolders, files in os.walk(self.root / start, followlinks=True, onerror=_reraise):
            real = os.path.realpath(folder)
            if real in seen or "pyvenv.cfg" in files:
                subfolders.clear()
                continue
            seen.add(real)
            subfolders[:] = sorted(name for name in subfolders if not _matches_any(name, PASSED_OVER_FOLDERS))
            for name in files:
                if name.endswith(".py") and not name.startswith(".") and _matches_any(name, self.file_names):
                    yield Path(folder, name).relative_to(self.root).as_posix()


def _reraise(error: OSError) -> None:
    """A folder that can't be read would otherwise drop its tests in silence."""
    raise error


def _matches_any(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _python_files_setting(project: Project) -> Sequence[str]:
    """From the first of pytest's config files that has a section for it."""
    in_pyproject = project.pyproject.get("tool", {}).get("pytest", {})
    sections = (
        _ini_section(project.root / "pytest.ini", "pytest"),
        in_pyproject.get("ini_options", in_pyproject),
        _ini_section(project.root / "tox.ini", "pytest"),
        _ini_section(project.root / "setup.cfg", "tool:pytest"),
    )
    value = next(filter(None, sections), {}).get("python_files", ())
    return value.split() if isinstance(value, str) else value


def _ini_section(file: Path, name: str) -> dict[str, str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read(file, encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise UsageError(f"{file} can't be read: {error}") from None
    return dict(parser[name]) if parser.has_section(name) else {}
