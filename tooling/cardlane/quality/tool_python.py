"""Choose the Pythons that mypy and pytest run on."""

import contextlib
import copy
import os
import platform
import shutil
from collections.abc import Sequence
from pathlib import Path

import dependency_groups
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from cardlane.config import Project, ToolSettings
from cardlane.errors import HostError, UsageError
from cardlane.pythons.activation import locate_python
from cardlane.pythons.cached_env import ensure_python
from cardlane.pythons.lock_files import find_locked_version
from cardlane.pythons.pins import exact_pin

# The versions of these tools are chosen from all of the project's pins, and not from its dependencies alone.
SEPARATELY_PINNED_TOOLS = ("ruff", "mypy")
# An environment with one of these programs is one that the user works in.
WORK_PROGRAMS = ("pytest", "mypy", "torchrun")


def python_with_dependencies(project: Project, name: str, tools: Sequence[str], extras: Sequence[str] = ()) -> Path:
    """Return a Python that has the tools, the project's dependencies and its `dev` group, in the pinned versions.

    mypy and pytest need all of these, because they import the project's code. Of the `extras`, it has those
    that name another package.
    """
    try:
        requirements = [Requirement(line) for line in _list_dependencies(project)]
        requirements = [each for each in requirements if each.name.lower() not in SEPARATELY_PINNED_TOOLS]
        requirements += [Requirement(line) for line in tools]
        requirements += _select_new(extras, requirements)
        if _supports_this_python(project):
            requirements = _apply_pins(project, requirements)
    except (ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{project.config_file}: cardlane can't read the dependencies: {error}") from None
    return ensure_python(name, list(dict.fromkeys(map(str, requirements))))


def _list_dependencies(project: Project) -> list[str]:
    lines = list(project.pyproject.get("project", {}).get("dependencies", ()))
    groups = project.pyproject.get("dependency-groups", {})
    if "dev" in groups:
        lines += dependency_groups.resolve(groups, "dev")
    # uv adds this older list to the `dev` group.
    lines += project.pyproject.get("tool", {}).get("uv", {}).get("dev-dependencies", ())
    return lines


def _select_new(lines: Sequence[str], present: Sequence[Requirement]) -> list[Requirement]:
    """Return the first requirement for each package that isn't present. A second one might conflict with it."""
    names = {canonicalize_name(requirement.name) for requirement in present}
    selected = []
    for line in lines:
        # A hook's dependencies may also be paths, or options for pip.
        with contextlib.suppress(InvalidRequirement):
            requirement = Requirement(line)
            if canonicalize_name(requirement.name) not in names:
                names.add(canonicalize_name(requirement.name))
                selected.append(requirement)
    return selected


def _supports_this_python(project: Project) -> bool:
    """Tell whether `requires-python` allows this Python. For another one, the pinned versions may not exist."""
    supported = SpecifierSet(project.pyproject.get("project", {}).get("requires-python", ""))
    return supported.contains(platform.python_version(), prereleases=True)


def _apply_pins(project: Project, requirements: Sequence[Requirement]) -> list[Requirement]:
    """Give each requirement its pinned version, if all requirements for that package allow it."""
    pinned = []
    for requirement in requirements:
        name = canonicalize_name(requirement.name)
        version = _find_pin(project, name)
        namesakes = [other for other in requirements if canonicalize_name(other.name) == name]
        result = copy.copy(requirement)
        # A version such as `2.10.0+cpu` comes from an index that pip doesn't know.
        if version and "+" not in version and all(_accepts(other, version) for other in namesakes):
            result.specifier = SpecifierSet(f"=={version}")
        pinned.append(result)
    return pinned


def _find_pin(project: Project, name: str) -> str | None:
    if name.startswith("pytest"):
        return exact_pin(project, name)
    # Only a lock file is known to have versions that fit together.
    lock = find_locked_version(project, name)
    if lock is None:
        return None
    version, _ = lock
    return version


def _accepts(requirement: Requirement, version: str) -> bool:
    if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
        return True
    return not requirement.url and requirement.specifier.contains(version, prereleases=True)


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
