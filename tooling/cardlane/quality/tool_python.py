"""Choose the Pythons that mypy and pytest run on, and run the tools."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import dependency_groups
from packaging.requirements import Requirement

from cardlane.config import Project, ToolSettings
from cardlane.errors import HostError, UsageError
from cardlane.git import environment_without_repository
from cardlane.pythons.activation import locate_python
from cardlane.pythons.cached_env import ensure_python

# The versions of these tools are chosen from all of the project's pins, and not from its dependencies alone.
SEPARATELY_PINNED_TOOLS = ("ruff", "mypy")
# An environment with one of these programs is one that the user works in.
WORK_PROGRAMS = ("pytest", "mypy", "torchrun")


def python_with_dependencies(project: Project, name: str, tools: Sequence[str]) -> Path:
    """Return a Python that has the tools, the project's dependencies and its `dev` group.

    mypy and pytest need all of these, because they import the project's code.
    """
    try:
        dependencies = _list_dependencies(project)
    except (ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{project.config_file}: cardlane can't read the dependencies: {error}") from None
    requirements = dict.fromkeys([*dependencies, *tools])
    return ensure_python(name, list(requirements))


def _list_dependencies(project: Project) -> list[str]:
    lines = list(project.pyproject.get("project", {}).get("dependencies", ()))
    groups = project.pyproject.get("dependency-groups", {})
    if "dev" in groups:
        lines += dependency_groups.resolve(groups, "dev")

    dependencies = []
    for line in lines:
        requirement = Requirement(line)
        if requirement.name.lower() not in SEPARATELY_PINNED_TOOLS:
            dependencies.append(str(requirement))
    return dependencies


def find_configured_python(project: Project, settings: ToolSettings, section: str) -> Path | None:
    """Return the Python that a section of the config names, or None if the section names none."""
    if settings.python is None:
        return None
    # nox's script mode, pipx and uvx put an environment for nox ahead of the user's own on PATH. Search it last.
    folders = sorted(os.get_exec_path(), key=_is_environment_only_for_nox)
    python = locate_python(settings.python, project.root, {"PATH": os.pathsep.join(folders)})
    if not python:
        raise HostError(
            f"{project.config_file}: tool.cardlane.{section}.python is {settings.python!r}, which doesn't exist."
        )
    return Path(python)


def _is_environment_only_for_nox(folder: str) -> bool:
    if not shutil.which("nox", path=folder):
        return False
    if any(shutil.which(program, path=folder) for program in WORK_PROGRAMS):
        return False
    return Path(folder, "../pyvenv.cfg").exists()


def build_tool_environment(project: Project, settings: ToolSettings) -> dict[str, str]:
    """Return this process's environment variables, with those of the tool's settings added."""
    # In a git hook, a test's own calls of git would otherwise commit to the user's repository.
    env = {**environment_without_repository(), **settings.env}
    if env.get("PYTHONPATH"):
        # The entries are made absolute, so that a child which starts in another folder imports the same code.
        entries = env["PYTHONPATH"].split(os.pathsep)
        env["PYTHONPATH"] = os.pathsep.join(str(project.root / entry) for entry in entries)
    return env


def run_tool(project: Project, command: Sequence[str], env: Mapping[str, str]) -> int:
    """Run a tool in the root, where its config is, and return its exit status."""
    return subprocess.run(command, cwd=project.root, env=env, check=False).returncode
