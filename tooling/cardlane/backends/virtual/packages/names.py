"""What a package's name tells: whether it may be installed, and which module it provides. The data is in names.toml."""

import fnmatch
import functools
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from cardlane.config import read_toml


@functools.cache
def known_names() -> dict[str, Any]:
    return read_toml(Path(__file__).with_name("names.toml"))


def is_listed(package: str, *lists: str) -> bool:
    """Tell whether one of these lists of names.toml has the package."""
    name = canonicalize_name(package)
    return any(fnmatch.fnmatchcase(name, pattern) for key in lists for pattern in known_names()[key])


def likely_packages(module: str) -> list[str]:
    """Return the names that a package which provides this module may have, the likeliest first."""
    name = canonicalize_name(module)
    return [*known_names()["modules"].get(module, ()), name, f"python-{name}", f"py{name}", f"{name}-python"]
