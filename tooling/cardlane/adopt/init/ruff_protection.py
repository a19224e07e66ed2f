"""Keep a plain ruff, in an editor or in the project's own hook, from deleting imports that have side effects."""

import os
import re
from pathlib import Path
from typing import Any

from packaging.version import Version

from cardlane.adopt.init.toml_edit import with_table
from cardlane.config import Project, read_toml
from cardlane.errors import UsageError, tell
from cardlane.pythons.pins import wanted_requirement
from cardlane.pythons.requirements import RuffConfig
from cardlane.quality.ruff.protected_imports import Protection

TABLE = ("lint", "pyflakes")
KEY = "allowed-unused-imports"
# An older one refuses the whole config over the key.
FIRST_RUFF_WITH_THE_KEY = Version("0.6.9")
# An older one passes over a name without a dot.
FIRST_RUFF_THAT_OBEYS_IT = Version("0.12.11")


def with_protection(project: Project, config: RuffConfig, text: str) -> str:
    own = _allowed(config.file, config.values)
    # The key replaces that of a config which this one extends.
    inherited = [] if own is not None else _inherited(config.file, config.values, {config.file})
    modules = Protection(project.lint.protected_imports).modules
    if not (missing := [module for module in modules if "*" not in module and module not in (own or inherited)]):
        return text
    newest = re.search(r"(==|<=?|~=)([0-9]+(?:\.[0-9]+)*)", wanted := wanted_requirement(project, "ruff"))
    if newest and Version(newest[2]) < FIRST_RUFF_THAT_OBEYS_IT:
        tell(
            f"Warning: {wanted} can't be told to keep `import torch_npu`. Fix with `cardlane format`, or upgrade ruff."
        )
        if Version(newest[2]) < FIRST_RUFF_WITH_THE_KEY:
            return text
    return with_table(config.file, text, (*config.table_path, *TABLE), {KEY: [*inherited, *missing]})


def _allowed(file: Path, values: Any) -> list[str] | None:
    try:
        allowed = values.get(TABLE[0], {}).get(TABLE[1], {}).get(KEY)
    except AttributeError:
        raise UsageError(f"{file}: ruff's {'.'.join(TABLE)} must be a table.") from None
    if allowed is not None and not isinstance(allowed, list):
        raise UsageError(f"{file}: ruff's {KEY} must be a list.")
    return allowed


def _inherited(file: Path, values: Any, seen: set[Path]) -> list[str]:
    parent = (file.parent / os.path.expanduser(os.path.expandvars(str(values.get("extend", ""))))).resolve()
    if parent in seen or not parent.is_file():
        return []
    document = read_toml(parent)
    values = document.get("tool", {}).get("ruff", {}) if parent.name == "pyproject.toml" else document
    return _allowed(parent, values) or _inherited(parent, values, seen | {parent})
