"""Which version of a tool a project wants."""

import contextlib
import re
from collections.abc import Iterator

from cardlane.config import Project
from cardlane.errors import tell
from cardlane.pythons.requirements import declared_requirements

OUR_VERSIONS = {"ruff": "0.17.8", "mypy": "2.5.0"}

_NAME = re.compile(r"[\w.-]+")
_EXACT = re.compile(r"[\w.-]+(?:\[[^]]*\])?===?([0-9][\w.+]*)")


def wanted_requirement(project: Project, tool: str) -> str:
    """The project's first exact pin; else ours, unless the project's ranges rule that out."""
    pins = list(requirements_named(project, tool))
    for line, place in pins:
        if exact := _EXACT.fullmatch(line):
            for other, other_place in pins:
                if not allows(other, exact[1]):
                    tell(f"Warning: two pins disagree. Using {line} from {place}, not {other} from {other_place}.")
            return f"{tool}=={exact[1]}"
    if all(allows(line, OUR_VERSIONS[tool]) for line, _ in pins):
        return f"{tool}=={OUR_VERSIONS[tool]}"
    return tool + ",".join(filter(None, (re.sub(r"^[\w.-]+(\[.*\])?", "", line) for line, _ in pins)))


def exact_pin(project: Project, package: str) -> str | None:
    matches = (_EXACT.fullmatch(line) for line, _ in requirements_named(project, package))
    return next((match[1] for match in matches if match), None)


def allows(requirement: str, version: str) -> bool:
    if (exact := _EXACT.fullmatch(requirement)) and exact[1] == version:
        return True
    # Late, because it would be a fifth of a hook's time, and most projects have one exact pin.
    from packaging.requirements import Requirement

    return Requirement(requirement).specifier.contains(version, prereleases=True)


def requirements_named(project: Project, pattern: str) -> Iterator[tuple[str, str]]:
    """Those that hold on this Python, without their markers, each with its place."""
    for line, place in declared_requirements(project):
        if (name := _NAME.match(line := line.strip())) and re.fullmatch(pattern, name[0], re.IGNORECASE):
            yield from ((it, place) for it in ([line] if _EXACT.fullmatch(line) else _if_it_holds(line)))


def _if_it_holds(line: str) -> Iterator[str]:
    from packaging.requirements import InvalidRequirement, Requirement

    with contextlib.suppress(InvalidRequirement):
        wanted = Requirement(line)
        if wanted.marker is None or wanted.marker.evaluate({"extra": ""}):
            yield f"{wanted.name}{wanted.specifier}"
