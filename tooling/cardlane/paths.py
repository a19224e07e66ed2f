"""Where cardlane's own files are.

This module imports only what nox brings along, because a session uses it before anything else is installed.
"""

import os
from pathlib import Path

import platformdirs

PACKAGE_FOLDER = Path(__file__).resolve().parent


def module_command(python: Path | str, module: str) -> list[str]:
    return [str(python), str(PACKAGE_FOLDER / "launch.py"), module]


def source_checkout() -> Path | None:
    """The clone that this cardlane runs from, unless it is an installed copy."""
    checkout = PACKAGE_FOLDER.parent.parent
    return checkout if PACKAGE_FOLDER.parent.name == "tooling" and (checkout / "pyproject.toml").is_file() else None


def cache_folder() -> Path:
    return Path(os.environ.get("CARDLANE_CACHE_DIR") or platformdirs.user_cache_path("cardlane")).absolute()
