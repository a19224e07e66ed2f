"""Find and read pytest's settings file, as pytest does."""

import codecs
import configparser
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cardlane.config import read_toml
from cardlane.errors import UsageError

# pytest looks for its settings in these files, in this order. One of its own files counts even when it is empty.
OWN_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
SHARED_FILES = ("pyproject.toml", "tox.ini", "setup.cfg")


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
            section = read_settings_file(file)
            if section is not None or name in OWN_FILES:
                yield file, section or {}
                return
            yield file, None


def read_settings_file(file: Path) -> Mapping[str, Any] | None:
    """Return the settings in a file, or None if it has no section for pytest."""
    if file.suffix == ".toml":
        return _read_toml_section(file)
    if file.suffix == ".cfg":
        return _read_ini_section(file, "tool:pytest")
    return _read_ini_section(file, "pytest")


def _read_toml_section(file: Path) -> Mapping[str, Any] | None:
    document = read_toml(file)
    # A file that `-c` names may have either form.
    if file.name == "pyproject.toml" or "pytest" not in document:
        document = document.get("tool", {})
    section = document.get("pytest")
    if not isinstance(section, dict) or not section:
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


def get_words(settings: Mapping[str, Any], key: str, default: Sequence[str] = ()) -> list[str]:
    """Return a setting that is a list. An INI file has it as one text, with a shell's quotes."""
    value = settings.get(key, default)
    if isinstance(value, list | tuple):
        return [str(word) for word in value]
    return split_words(str(value), f"pytest's setting {key}")


def split_words(text: str, source: str) -> list[str]:
    """Split a text as pytest does. `source` says where the text is from."""
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UsageError(f"{source} can't be split into words: {error}.") from None
