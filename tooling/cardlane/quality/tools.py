"""The tools behind the quality commands: where each is installed, and how it is called."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

import dependency_groups
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from cardlane.config import Project
from cardlane.environments import python_with
from cardlane.errors import UsageError

OUR_PINS = {"ruff": "ruff==0.17.8", "mypy": "mypy==2.5.0", "coverage": "coverage==7.18.0", "pytest": "pytest>=8"}


def ruff_python(project: Project) -> Path:
    return python_with("ruff", _pins("ruff", _declared(project)))


def development_python(project: Project) -> Path:
    """mypy and pytest import the project's code, so theirs holds its dependencies and its `dev` group too."""
    declared = _declared(project)
    tools = [pin for tool in ("mypy", "pytest", "coverage") for pin in _pins(tool, declared)]
    return python_with("development", list(dict.fromkeys([*map(str, declared), *tools])))


def call(project: Project, python: Path, module_args: Sequence[str], user_args: Sequence[str] = ()) -> int:
    """Run a tool at the root, where its config is, with the user's paths counted from where the user stands."""
    command = [str(python), "-m", *module_args, *(_from_root(project, word) for word in user_args)]
    return subprocess.run(command, cwd=project.root, check=False).returncode


def _from_root(project: Project, word: str) -> str:
    path, mark, node = word.partition("::")
    if not path or not os.path.exists(path) or Path.cwd() == project.root:
        return word
    return os.path.abspath(path) + mark + node


def _pins(tool: str, declared: Sequence[Requirement]) -> list[str]:
    return [str(wanted) for wanted in declared if canonicalize_name(wanted.name) == tool] or [OUR_PINS[tool]]


def _declared(project: Project) -> list[Requirement]:
    groups = project.pyproject.get("dependency-groups", {})
    try:
        development = dependency_groups.resolve(groups, "dev") if "dev" in groups else ()
        return [
            Requirement(line) for line in (*project.pyproject.get("project", {}).get("dependencies", ()), *development)
        ]
    except (InvalidRequirement, ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{project.config_file}: its dependencies can't be read: {error}") from None
