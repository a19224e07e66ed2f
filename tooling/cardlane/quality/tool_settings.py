"""Read the settings of style tools other than ruff, from the files in a project's root."""

import configparser
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cardlane.config import Project, read_text
from cardlane.errors import UsageError

# For each tool, the INI files that may have its settings, and the names that its section may have there.
INI_PLACES: Mapping[str, Mapping[str, Sequence[str]]] = {
    "isort": {
        ".isort.cfg": ("settings", "isort"),
        "setup.cfg": ("isort", "tool:isort"),
        "tox.ini": ("isort", "tool:isort"),
    },
    "flake8": {"setup.cfg": ("flake8",), "tox.ini": ("flake8",), ".flake8": ("flake8",)},
    "yapf": {".style.yapf": ("style",), "setup.cfg": ("yapf",)},
}


class Settings(NamedTuple):
    file: str
    # The keys have `_` in place of `-`. The values of an INI file are all text.
    values: Mapping[str, Any]


def find_settings(project: Project, tool: str) -> Settings | None:
    """Return a tool's settings, or None if the project has none for it."""
    table = project.pyproject.get("tool", {}).get(tool)
    if isinstance(table, dict):
        return Settings(project.config_file.name, _normalize_keys(table))
    for name, sections in INI_PLACES.get(tool, {}).items():
        parser = _read_ini_file(project, name)
        for section in sections:
            if parser.has_section(section):
                return Settings(name, _normalize_keys(parser[section]))
    return None


def _read_ini_file(project: Project, name: str) -> configparser.ConfigParser:
    """Read a file. One that is missing or broken has no sections: the tool itself reports that."""
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    file = project.root / name
    if not file.is_file():
        return parser
    try:
        parser.read_string(read_text(file))
    except (UsageError, OSError, configparser.Error):
        return configparser.ConfigParser()
    return parser


def _normalize_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in settings.items()}
