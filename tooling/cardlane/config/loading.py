"""Find and read the project's `pyproject.toml`."""

import sys
from pathlib import Path
from typing import Any

from cardlane.config.model import Project
from cardlane.config.sections import project_from
from cardlane.config.table import Table
from cardlane.errors import UsageError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

LARGEST_FILE_BYTES = 1 << 20


def load_project(start: Path) -> Project:
    """The nearest project with a cardlane table, within the repository; else the nearest project; else `start`."""
    nearest = None
    for folder in (start, *start.parents):
        if (file := folder / "pyproject.toml").is_file():
            document = Table(file, "", read_toml(file))
            if "cardlane" in document.table("tool").values:
                return project_from(document)
            nearest = nearest or Project(folder, pyproject=document.values)
        if (folder / ".git").exists():
            return nearest or Project(folder)
    return nearest or Project(start)


def read_text(file: Path) -> str:
    """One of a project's settings files."""
    if file.stat().st_size > LARGEST_FILE_BYTES:
        raise UsageError(f"{file} is larger than the limit of {LARGEST_FILE_BYTES >> 20} MiB.")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{file} is not UTF-8 ({error}).", "Save it as UTF-8.") from None


def parse_toml(text: str) -> dict[str, Any]:
    return tomllib.loads(text)


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return parse_toml(read_text(file))
    except ValueError as error:
        raise UsageError(f"{file} is not valid TOML: {error}") from None
    except RecursionError:
        raise UsageError(f"{file} nests its values too deeply to be read.") from None
