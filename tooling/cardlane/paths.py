"""Where cardlane's own files are.

This module imports only what nox brings along, because a session uses it before anything else is installed.
"""

import os
from pathlib import Path

import platformdirs

PACKAGE_FOLDER = Path(__file__).resolve().parent


def module_command(python: Path | str, module: str) -> list[str]:
    """Return the command that runs a module of this copy of cardlane, whether or not that Python has it installed."""
    return [str(python), str(PACKAGE_FOLDER / "launch.py"), module]


def source_checkout() -> Path | None:
    """Return the clone that this cardlane runs from, or None for an installed copy."""
    checkout = PACKAGE_FOLDER.parent.parent
    if PACKAGE_FOLDER.parent.name == "tooling" and (checkout / "pyproject.toml").is_file():
        return checkout
    return None


def cache_folder() -> Path:
    """Return the folder for what cardlane keeps between runs, outside any project."""
    folder = os.environ.get("CARDLANE_CACHE_DIR") or platformdirs.user_cache_path("cardlane")
    return Path(folder).absolute()
