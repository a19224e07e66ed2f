"""Read the few settings of mypy's own config that decide how cardlane calls it."""

import configparser
from collections.abc import Mapping
from typing import Any

from cardlane.config import Project, read_text
from cardlane.errors import UsageError

# mypy takes the first of these that has its section.
CONFIG_FILES = ("mypy.ini", ".mypy.ini", "pyproject.toml", "setup.cfg")
TARGET_KEYS = ("files", "packages", "modules")


def mypy_config_names_files(project: Project) -> bool:
    """Tell whether mypy's own config says what to check."""
    return any(key in TARGET_KEYS for key in _read_settings(project))


def list_mypy_plugins(project: Project) -> list[str]:
    """Return the modules and files in the config's `plugins`."""
    plugins = _read_settings(project).get("plugins", "")
    if isinstance(plugins, list):
        plugins = ",".join(map(str, plugins))
    return [plugin.strip() for plugin in str(plugins).split(",") if plugin.strip()]


def _read_settings(project: Project) -> Mapping[str, Any]:
    for name in CONFIG_FILES:
        file = project.root / name
        if file == project.config_file:
            if "mypy" in project.pyproject.get("tool", {}):
                return dict(project.pyproject["tool"]["mypy"])
        elif file.is_file() and b"[mypy]" in file.read_bytes():
            parser = configparser.ConfigParser(interpolation=None, strict=False)
            try:
                parser.read_string(read_text(file), name)
            except configparser.Error as error:
                raise UsageError(f"{file} is not a config that mypy can read: {error}") from None
            if parser.has_section("mypy"):
                return parser["mypy"]
    return {}
