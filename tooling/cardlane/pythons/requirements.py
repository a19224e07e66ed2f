"""Where a project declares its tools: ruff's config, its pyproject, its requirements files and its hooks."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from cardlane.config import Project, read_text, read_toml
from cardlane.errors import UsageError

HOOKS_FILE = ".pre-commit-config.yaml"
REQUIREMENTS_FILES = ("*requirements*.txt", "requirements/*.txt")
TOOL_BY_HOOK_REPOSITORY = {"ruff-pre-commit": "ruff", "mirrors-mypy": "mypy"}


@dataclass(frozen=True)
class RuffConfig:
    file: Path
    table_path: tuple[str, ...]
    values: Mapping[str, Any]


def ruff_config(project: Project) -> RuffConfig:
    """The one at the root that ruff itself would take."""
    for name in (".ruff.toml", "ruff.toml"):
        if (file := project.root / name).is_file():
            return RuffConfig(file, (), read_toml(file))
    return RuffConfig(project.config_file, ("tool", "ruff"), project.pyproject.get("tool", {}).get("ruff", {}))


def hook_repositories(project: Project) -> list[dict[str, Any]]:
    if not (file := project.root / HOOKS_FILE).is_file():
        return []
    # `pre-commit autoupdate --freeze` pins a commit, and leaves the version in a comment.
    text = re.sub(r"(\brev:[ \t]*)\S+[ \t]+# frozen: (\S+)", r"\1\2", read_text(file))
    try:
        # The base loader keeps `rev: 1.10` a string. An alias stays one object, so nothing expands.
        document = yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)) or {}
        return [{**repo, "hooks": [dict(hook) for hook in repo.get("hooks", ())]} for repo in document.get("repos", ())]
    except (yaml.YAMLError, AttributeError, TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not a pre-commit config: {error}") from None


def declared_requirements(project: Project) -> Iterator[tuple[str, str]]:
    """Each requirement's text with the place that it comes from, the most binding place first."""
    config = ruff_config(project)
    if isinstance(wanted := config.values.get("required-version"), str):
        yield f"ruff{'==' if wanted[:1].isdigit() else ''}{wanted}", f"required-version in {config.file.name}"
    metadata = project.pyproject.get("project", {})
    groups = [
        *project.pyproject.get("dependency-groups", {}).items(),
        *metadata.get("optional-dependencies", {}).items(),
    ]
    for name, lines in (*groups, ("dependencies", metadata.get("dependencies", ()))):
        yield from ((line, f"{name!r} in pyproject.toml") for line in lines if isinstance(line, str))
    for file in (file for pattern in REQUIREMENTS_FILES for file in sorted(project.root.glob(pattern))):
        for line in read_text(file).splitlines():
            yield re.split(r"(?:^|\s)(?:#|--|\\$)", line)[0].strip(), file.relative_to(project.root).as_posix()
    for repo in hook_repositories(project):
        tool = TOOL_BY_HOOK_REPOSITORY.get(str(repo.get("repo")).rstrip("/").removesuffix(".git").rpartition("/")[2])
        if tool and (version := re.fullmatch(r"v?([0-9]+(?:\.[0-9]+)+)", str(repo.get("rev")))):
            yield f"{tool}=={version[1]}", HOOKS_FILE
        for hook in repo["hooks"]:
            yield from ((line, HOOKS_FILE) for line in hook.get("additional_dependencies", ()) if isinstance(line, str))
