"""The Pythons that mypy and pytest run on, and how they are called."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import dependency_groups
from packaging.requirements import Requirement

from cardlane.config import Project, ToolSettings
from cardlane.errors import HostError, UsageError
from cardlane.pythons.activation import locate_python
from cardlane.pythons.cached_env import python_with


def python_with_dependencies(project: Project, name: str, tools: Sequence[str]) -> Path:
    """mypy and pytest import the project's code, so their Python holds its dependencies and its `dev` group too."""
    groups = project.pyproject.get("dependency-groups", {})
    try:
        development = dependency_groups.resolve(groups, "dev") if "dev" in groups else ()
        lines = (*project.pyproject.get("project", {}).get("dependencies", ()), *development)
        # Their versions are settled apart, from all of the project's pins.
        declared = [str(wanted) for wanted in map(Requirement, lines) if wanted.name.lower() not in ("ruff", "mypy")]
    except (ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{project.config_file}: its dependencies can't be read: {error}") from None
    return python_with(name, list(dict.fromkeys([*declared, *tools])))


def configured_python(project: Project, settings: ToolSettings, section: str) -> Path | None:
    if settings.python is None:
        return None
    path = os.pathsep.join(sorted(os.get_exec_path(), key=_serves_only_nox))
    if program := locate_python(settings.python, project.root, {"PATH": path}):
        return Path(program)
    raise HostError(
        f"{project.config_file}: tool.cardlane.{section}.python is {settings.python!r}, which doesn't exist."
    )


def _serves_only_nox(folder: str) -> bool:
    """nox's script mode, pipx and uvx put such an environment ahead of the user's own on PATH."""
    has_nox, *has_more = (shutil.which(program, path=folder) for program in ("nox", "pytest", "mypy", "torchrun"))
    return bool(has_nox) and not any(has_more) and Path(folder, "../pyvenv.cfg").exists()


def tool_environment(project: Project, settings: ToolSettings) -> dict[str, str]:
    env = {**os.environ, **settings.env}
    if env.get("PYTHONPATH"):
        # Absolute, so that a child which starts in another folder imports the same code.
        env["PYTHONPATH"] = os.pathsep.join(str(project.root / entry) for entry in env["PYTHONPATH"].split(os.pathsep))
    return env


def call(project: Project, command: Sequence[object], env: Mapping[str, str]) -> int:
    """At the root, where the tools' configs are."""
    return subprocess.run([*map(str, command)], cwd=project.root, env=env, check=False).returncode
