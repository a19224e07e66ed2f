"""Keep a plain ruff, in an editor or in the project's own hook, from deleting imports that have side effects."""

import os
import re
from pathlib import Path
from typing import Any

from packaging.version import Version

from cardlane.adopt.init.formatter import runs_ruff
from cardlane.adopt.init.toml_edit import add_to_table
from cardlane.config import Project, read_toml
from cardlane.errors import UsageError, tell
from cardlane.pythons.pins import wanted_requirement
from cardlane.pythons.requirements import RuffConfig
from cardlane.quality.ruff.protected_imports import ProtectedModules

TABLE = ("lint", "pyflakes")
KEY = "allowed-unused-imports"
# An older ruff refuses the whole config because of the key.
FIRST_RUFF_WITH_THE_KEY = Version("0.6.9")
# An older ruff ignores a name without a dot.
FIRST_RUFF_THAT_OBEYS_THE_KEY = Version("0.12.11")

_UPPER_BOUND = re.compile(r"(?:==|<=?|~=)([0-9]+(?:\.[0-9]+)*)")


def add_protected_imports(project: Project, config: RuffConfig, text: str) -> str:
    """Return the text of ruff's config, with the protected imports in `allowed-unused-imports`."""
    if not runs_ruff(project):
        return text
    allowed = _read_allowed(config.file, config.values)
    inherited = []
    if allowed is None:
        # The new key replaces the key of a config that this one extends, so it must repeat those names.
        inherited = _read_inherited(config.file, config.values, {config.file})
        allowed = inherited

    modules = ProtectedModules(project.lint.protected_imports).modules
    missing = [module for module in modules if "*" not in module and module not in allowed]
    if not missing:
        return text

    requirement = wanted_requirement(project, "ruff")
    if _pins_older_ruff(requirement, FIRST_RUFF_THAT_OBEYS_THE_KEY):
        tell(
            f"Warning: {requirement} can't be told to keep `import torch_npu`. "
            "Use `cardlane format` to apply ruff's fixes, or upgrade ruff."
        )
    if _pins_older_ruff(requirement, FIRST_RUFF_WITH_THE_KEY):
        return text
    return add_to_table(config.file, text, (*config.table_path, *TABLE), {KEY: [*inherited, *missing]})


def _pins_older_ruff(requirement: str, version: Version) -> bool:
    bound = _UPPER_BOUND.search(requirement)
    return bound is not None and Version(bound[1]) < version


def _read_allowed(file: Path, values: Any) -> list[str] | None:
    try:
        allowed = values.get(TABLE[0], {}).get(TABLE[1], {}).get(KEY)
    except AttributeError:
        raise UsageError(f"{file}: ruff's {'.'.join(TABLE)} must be a table.") from None
    if allowed is not None and not isinstance(allowed, list):
        raise UsageError(f"{file}: ruff's {KEY} must be a list.")
    return allowed


def _read_inherited(file: Path, values: Any, seen: set[Path]) -> list[str]:
    """Return the allowed imports of the nearest config that this one extends."""
    extend = os.path.expanduser(os.path.expandvars(str(values.get("extend", ""))))
    parent = (file.parent / extend).resolve()
    if parent in seen or not parent.is_file():
        return []
    parent_values = read_toml(parent)
    if parent.name == "pyproject.toml":
        parent_values = parent_values.get("tool", {}).get("ruff", {})
    return _read_allowed(parent, parent_values) or _read_inherited(parent, parent_values, seen | {parent})
