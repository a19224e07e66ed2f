"""Choose the version of a tool that a project wants.

`packaging` is imported late, because it would be a fifth of a hook's time, and most projects have one exact pin.
"""

import re
from collections.abc import Iterator, Sequence

from cardlane.config import Project
from cardlane.errors import tell
from cardlane.pythons.requirements import DeclaredRequirement, declared_requirements

OUR_VERSIONS = {"ruff": "0.17.8", "mypy": "2.5.0"}

_NAME = re.compile(r"[\w.-]+")
_EXACT_PIN = re.compile(r"[\w.-]+(?:\[[^]]*\])?===?(?P<version>[0-9][\w.+]*)")


def wanted_requirement(project: Project, tool: str) -> str:
    """Return the project's first exact pin of a tool. Without one, return ours, unless its ranges rule ours out."""
    declared = list(requirements_named(project, tool))
    for requirement in declared:
        version = _pinned_version(requirement.line)
        if version:
            _warn_of_disagreements(requirement, version, declared)
            return f"{tool}=={version}"
    if all(allows(requirement.line, OUR_VERSIONS[tool]) for requirement in declared):
        return f"{tool}=={OUR_VERSIONS[tool]}"
    ranges = [re.sub(r"^[\w.-]+(\[.*\])?", "", requirement.line) for requirement in declared]
    return tool + ",".join(filter(None, ranges))


def exact_pin(project: Project, package: str) -> str | None:
    """Return the version of the project's first exact pin of a package."""
    for requirement in requirements_named(project, package):
        version = _pinned_version(requirement.line)
        if version:
            return version
    return None


def allows(requirement: str, version: str) -> bool:
    """Tell whether a requirement accepts a version."""
    if _pinned_version(requirement) == version:
        return True
    from packaging.requirements import Requirement

    return Requirement(requirement).specifier.contains(version, prereleases=True)


def requirements_named(project: Project, pattern: str) -> Iterator[DeclaredRequirement]:
    """Yield the requirements whose name matches and that apply to this Python, without their markers."""
    for requirement in declared_requirements(project):
        line = requirement.line.strip()
        name = _NAME.match(line)
        if not name or not re.fullmatch(pattern, name[0], re.IGNORECASE):
            continue
        applicable = _evaluate_marker(line)
        if applicable:
            yield DeclaredRequirement(applicable, requirement.source)


def _pinned_version(line: str) -> str | None:
    match = _EXACT_PIN.fullmatch(line)
    if match is None:
        return None
    return match["version"]


def _warn_of_disagreements(chosen: DeclaredRequirement, version: str, others: Sequence[DeclaredRequirement]) -> None:
    for other in others:
        if not allows(other.line, version):
            tell(
                f"Warning: two pins disagree. Using {chosen.line} from {chosen.source}, "
                f"not {other.line} from {other.source}."
            )


def _evaluate_marker(line: str) -> str | None:
    """Return the requirement without its marker, or None if it is invalid or doesn't apply to this Python."""
    if _pinned_version(line):
        return line
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        return None
    if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
        return None
    return f"{requirement.name}{requirement.specifier}"
