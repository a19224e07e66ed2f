"""Find and read the project's `pyproject.toml`."""

import sys
from pathlib import Path
from typing import Any

from cardlane.config.model import Project
from cardlane.config.sections import read_project
from cardlane.config.table import Table
from cardlane.errors import UsageError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_FILE_BYTES = 1 << 20


def load_project(start: Path) -> Project:
    """Load the nearest project with a cardlane table, searching from `start` up to the top of the repository.

    If there is none, the project has default settings. Its root is then the nearest folder with a `pyproject.toml`,
    or else the top of the repository, or else `start`.
    """
    nearest = None
    for folder in (start, *start.parents):
        file = folder / "pyproject.toml"
        if file.is_file():
            document = Table(file, "", read_toml(file))
            if "cardlane" in document.table("tool"):
                return read_project(document)
            if nearest is None:
                nearest = Project(folder, pyproject=document.values)
        if (folder / ".git").exists():
            return nearest or Project(folder)
    return nearest or Project(start)


def read_text(file: Path, most_bytes: int = MAX_FILE_BYTES) -> str:
    """Read one of a project's settings files, which must be small and UTF-8. A byte order mark is dropped."""
    if file.stat().st_size > most_bytes:
        raise UsageError(f"{file} is larger than the limit of {most_bytes >> 20} MiB.")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{file} is not UTF-8 ({error}).", "Save the file as UTF-8.") from None


def parse_toml(text: str) -> dict[str, Any]:
    """Parse TOML with the parser of this Python version. Bad TOML raises ValueError."""
    return tomllib.loads(text)


def read_toml(file: Path) -> dict[str, Any]:
    """Read a TOML file, with an error that names the file if that fails."""
    try:
        return parse_toml(read_text(file))
    except ValueError as error:
        raise UsageError(f"{file} is not valid TOML: {error}") from None
    except RecursionError:
        raise UsageError(f"{file} nests its values too deeply to be read.") from None
