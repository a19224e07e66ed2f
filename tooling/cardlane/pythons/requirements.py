"""Read where a project declares its tools: ruff's config, its pyproject, its requirements files and its hooks."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from cardlane.config import Project, read_text, read_toml
from cardlane.pythons.hook_config import HOOKS_FILE as HOOKS_FILE
from cardlane.pythons.hook_config import read_hook_config

REQUIREMENTS_FILES = ("*requirements*.txt", "requirements/*.txt")

# A comment, an option such as `--hash`, or the backslash that continues the line.
_END_OF_REQUIREMENT = r"(?:^|\s)(?:#|--|\\$)"


class DeclaredRequirement(NamedTuple):
    line: str
    # Where the project declares it, in words for a message.
    source: str


@dataclass(frozen=True)
class RuffConfig:
    file: Path
    # The keys that lead to ruff's table in that file.
    table_path: tuple[str, ...]
    values: Mapping[str, Any]


def ruff_config(project: Project) -> RuffConfig:
    """Return the config at the root that ruff itself would take."""
    for name in (".ruff.toml", "ruff.toml"):
        file = project.root / name
        if file.is_file():
            return RuffConfig(file, (), read_toml(file))
    values = project.pyproject.get("tool", {}).get("ruff", {})
    return RuffConfig(project.config_file, ("tool", "ruff"), values)


def declared_requirements(project: Project) -> Iterator[DeclaredRequirement]:
    """Yield every requirement of the project. Where two disagree, the earlier one decides."""
    yield from _read_ruff_config(project)
    yield from _read_pyproject(project)
    yield from _read_requirements_files(project)
    yield from _read_hooks(project)


def _read_ruff_config(project: Project) -> Iterator[DeclaredRequirement]:
    config = ruff_config(project)
    specifier = config.values.get("required-version")
    if not isinstance(specifier, str):
        return
    if specifier[:1].isdigit():
        specifier = f"=={specifier}"
    yield DeclaredRequirement(f"ruff{specifier}", f"required-version in {config.file.name}")


def _read_pyproject(project: Project) -> Iterator[DeclaredRequirement]:
    metadata = project.pyproject.get("project", {})
    groups = [
        *project.pyproject.get("dependency-groups", {}).items(),
        *metadata.get("optional-dependencies", {}).items(),
        ("dependencies", metadata.get("dependencies", ())),
    ]
    for name, lines in groups:
        for line in lines:
            if isinstance(line, str):
                yield DeclaredRequirement(line, f"{name!r} in pyproject.toml")


def _read_requirements_files(project: Project) -> Iterator[DeclaredRequirement]:
    for pattern in REQUIREMENTS_FILES:
        for file in sorted(project.root.glob(pattern)):
            source = file.relative_to(project.root).as_posix()
            for line in read_text(file).splitlines():
                yield DeclaredRequirement(re.split(_END_OF_REQUIREMENT, line)[0].strip(), source)


def _read_hooks(project: Project) -> Iterator[DeclaredRequirement]:
    config = read_hook_config(project)
    for tool, version in config.versions:
        yield DeclaredRequirement(f"{tool}=={version}", HOOKS_FILE)
    for hook in config.hooks:
        for line in hook.words("additional_dependencies"):
            yield DeclaredRequirement(line, HOOKS_FILE)
