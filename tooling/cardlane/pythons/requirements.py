"""Read where a project declares its tools: ruff's config, its pyproject, its requirements files and its hooks."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from cardlane.config import Project, read_text, read_toml
from cardlane.errors import UsageError

HOOKS_FILE = ".pre-commit-config.yaml"
REQUIREMENTS_FILES = ("*requirements*.txt", "requirements/*.txt")
TOOL_BY_HOOK_REPOSITORY = {"ruff-pre-commit": "ruff", "mirrors-mypy": "mypy"}

# `pre-commit autoupdate --freeze` pins a commit, and leaves the version in a comment.
_FROZEN_REVISION = r"(\brev:[ \t]*)\S+[ \t]+# frozen: (\S+)"
# A comment, an option such as `--hash`, or the backslash that continues the line.
_END_OF_REQUIREMENT = r"(?:^|\s)(?:#|--|\\$)"
_VERSION_TAG = r"v?(?P<version>[0-9]+(?:\.[0-9]+)+)"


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


def hook_repositories(project: Project) -> list[dict[str, Any]]:
    """Return the `repos` of the project's pre-commit config. Each has a list of `hooks`, which may be empty."""
    file = project.root / HOOKS_FILE
    if not file.is_file():
        return []
    text = re.sub(_FROZEN_REVISION, r"\1\2", read_text(file))
    # The base loader keeps `rev: 1.10` a string. An alias stays one object, so nothing expands.
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    repositories = []
    try:
        document = yaml.load(text, loader) or {}
        for entry in document.get("repos", ()):
            repository = {**entry}
            repository["hooks"] = [dict(hook) for hook in entry.get("hooks", ())]
            repositories.append(repository)
    except (yaml.YAMLError, AttributeError, TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not a pre-commit config: {error}") from None
    return repositories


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
    for repository in hook_repositories(project):
        url = str(repository.get("repo")).rstrip("/").removesuffix(".git")
        tool = TOOL_BY_HOOK_REPOSITORY.get(url.rpartition("/")[2])
        tag = re.fullmatch(_VERSION_TAG, str(repository.get("rev")))
        if tool and tag:
            yield DeclaredRequirement(f"{tool}=={tag['version']}", HOOKS_FILE)
        for hook in repository["hooks"]:
            for line in hook.get("additional_dependencies", ()):
                if isinstance(line, str):
                    yield DeclaredRequirement(line, HOOKS_FILE)
