"""List the requirements that a project declares, in their order of precedence. `lock_files` reads the lock files."""

import configparser
import functools
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from cardlane.config import Project, read_toml
from cardlane.errors import UsageError, tell
from cardlane.pythons import manifests
from cardlane.pythons.hook_config import HOOKS_FILE, folders_up_to_top, read_hook_config
from cardlane.pythons.requirements_file import read_requirements_file

REQUIREMENTS_FILES = ("*requirements*.txt", "requirements/*.txt")
CONSTRAINTS_FILES = ("*constraints*.txt", "constraints/*.txt")
READER_BY_OTHER_FILES = {
    "environment*.yml": manifests.read_conda_environment,
    "environment*.yaml": manifests.read_conda_environment,
    "tox.ini": manifests.read_ini_file,
    "setup.cfg": manifests.read_ini_file,
    "setup.py": manifests.read_setup_script,
}

# As in `uvx ruff@0.14.0 check`.
_PIN_IN_COMMAND = re.compile(r"(?<![\w.-])(ruff|mypy)(?:@|==)([0-9][\w.]*)")
# Among arguments that have a line each. With an `=` in it, the value would be a setting.
_CONFIG_FILE_OPTION = re.compile(r"^--config[=\n]([^=\n]+)$", re.MULTILINE)
# The files are read for each package, but a warning about one is given once.
_warn = functools.cache(tell)


class DeclaredRequirement(NamedTuple):
    line: str
    # Where the project declares it, in words for a message.
    source: str
    # True if it only limits the version of a package that something else asks for.
    is_constraint: bool = False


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
    yield from read_manifests(project)
    yield from read_other_lists(project)
    yield from read_hooks(project)


def read_required_ruff(project: Project) -> Iterator[DeclaredRequirement]:
    """Yield the `required-version` of ruff's config, or else that of the nearest config that it extends."""
    config = find_nearest_ruff_config(project)
    seen = set()
    while config is not None and config.file.resolve() not in seen:
        seen.add(config.file.resolve())
        specifier = config.values.get("required-version")
        if isinstance(specifier, str):
            specifier = specifier.strip()
            if specifier[:1].isdigit():
                specifier = f"=={specifier}"
            yield DeclaredRequirement(f"ruff{specifier}", f"required-version in {config.file.name}")
            return
        extended = config.values.get("extend")
        if not isinstance(extended, str):
            return
        config = _read_ruff_file(config.file.parent / os.path.expanduser(os.path.expandvars(extended)))


def find_nearest_ruff_config(project: Project) -> RuffConfig | None:
    """Return the config that a hook for ruff names, or else the one in the root, or else the nearest above it."""
    hook_config = read_hook_config(project)
    for hook in hook_config.hooks:
        named = _CONFIG_FILE_OPTION.search("\n".join(hook.words("args")))
        if hook.tool == "ruff" and named:
            return _read_ruff_file(hook_config.top / named[1])
    config = ruff_config(project)
    if config.values or not config.table_path:
        return config
    for folder in folders_up_to_top(project.root)[1:]:
        for name in (".ruff.toml", "ruff.toml", "pyproject.toml"):
            outer = _read_ruff_file(folder / name)
            if outer is not None and outer.values:
                return outer
    return None


def _read_ruff_file(file: Path) -> RuffConfig | None:
    """Return None if the file is missing. ruff reports that itself."""
    if not file.is_file():
        return None
    if file.name == "pyproject.toml":
        return RuffConfig(file, ("tool", "ruff"), read_toml(file).get("tool", {}).get("ruff", {}))
    return RuffConfig(file, (), read_toml(file))


def read_manifests(project: Project) -> Iterator[DeclaredRequirement]:
    """Yield the requirements in `pyproject.toml`, and in the TOML files of Pipenv, pixi, Hatch and tox."""
    for line, key in manifests.read_places(project.pyproject, manifests.PYPROJECT_PLACES):
        yield DeclaredRequirement(line, f"{key!r} in pyproject.toml")
    for line, key in manifests.read_places(project.pyproject, manifests.PYPROJECT_CONSTRAINT_PLACES):
        yield DeclaredRequirement(line, f"{key!r} in pyproject.toml", is_constraint=True)
    for name, places in manifests.PLACES_BY_TOML_FILE.items():
        if (project.root / name).is_file():
            for line, _ in manifests.read_places(read_toml(project.root / name), places):
                yield DeclaredRequirement(line, name)


def read_other_lists(project: Project) -> Iterator[DeclaredRequirement]:
    """Yield the requirements in pip's files, and in those of conda, tox and setuptools."""
    for pattern in (*REQUIREMENTS_FILES, *CONSTRAINTS_FILES):
        for file in sorted(project.root.glob(pattern)):
            source = file.relative_to(project.root).as_posix()
            for line in read_requirements_file(file, _warn):
                is_constraint = not line.declares or "constraints" in source
                yield DeclaredRequirement(line.text, source, is_constraint)

    for pattern, read in READER_BY_OTHER_FILES.items():
        for file in sorted(project.root.glob(pattern)):
            try:
                lines = list(read(file))
            except (UsageError, OSError, yaml.YAMLError, configparser.Error, RecursionError) as error:
                # A file of this name may have nothing to do with Python's packages.
                _warn(f"Warning: no package is taken from {file}: {error}")
                continue
            yield from (DeclaredRequirement(text, file.name) for text in lines)


def read_hooks(project: Project) -> Iterator[DeclaredRequirement]:
    """Yield the tools that the pre-commit config pins, and its hooks' `additional_dependencies`."""
    config = read_hook_config(project)
    pins = list(config.versions)
    for hook in config.hooks:
        pins += _PIN_IN_COMMAND.findall(str(hook.settings.get("entry", "")))
    for tool, version in pins:
        yield DeclaredRequirement(f"{tool}=={version}", HOOKS_FILE)
    for hook in config.hooks:
        for line in hook.words("additional_dependencies"):
            yield DeclaredRequirement(line, HOOKS_FILE)
