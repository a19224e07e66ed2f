"""Choose the version of a tool that a project wants.

`packaging` is imported late, because it would be a fifth of a hook's time, and most projects have one exact pin.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from cardlane.config import Project
from cardlane.errors import tell
from cardlane.pythons import requirements
from cardlane.pythons.lock_files import find_locked_version, match_any_spelling
from cardlane.pythons.requirements import DeclaredRequirement

OUR_VERSIONS = {"ruff": "0.17.8", "mypy": "2.5.0"}

_NAME = re.compile(r"[\w.-]+")
_EXACT_PIN = re.compile(r"[\w.-]+(?:\[[^]]*\])?===?(?P<version>[0-9][\w.+]*)")


def wanted_requirement(project: Project, tool: str) -> str:
    """Return the project's first exact pin of a tool. Without one, return ours, unless its ranges rule ours out."""
    declared = _rank_requirements(project, tool)
    required = list(_select(requirements.read_required_ruff(project), tool))
    for requirement in declared:
        version = _pinned_version(requirement.line)
        # ruff refuses to run in a version that its config rules out.
        if version and all(allows(limit.line, version) for limit in required):
            _warn_of_disagreements(requirement, version, declared)
            return f"{tool}=={version}"

    ranges = [requirement.line for requirement in declared if not _pinned_version(requirement.line)]
    if tool in OUR_VERSIONS and all(allows(line, OUR_VERSIONS[tool]) for line in ranges):
        return f"{tool}=={OUR_VERSIONS[tool]}"
    specifiers = [_NAME.sub("", line, count=1) for line in ranges]
    return tool + ",".join(filter(None, specifiers))


def accepts_version(project: Project, tool: str, version: str) -> bool:
    """Tell whether an installed version of a tool is the pinned one or, without a pin, within the project's ranges."""
    pin = exact_pin(project, tool)
    if pin:
        return allows(f"{tool}=={pin}", version)
    return all(allows(requirement.line, version) for requirement in _rank_requirements(project, tool))


def exact_pin(project: Project, package: str) -> str | None:
    """Return the version of the project's first exact pin of a package."""
    for requirement in _rank_requirements(project, package):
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
    """Yield the packages that the project asks for, and whose name matches. Lock files and constraints don't ask."""
    for requirement in _select(requirements.declared_requirements(project), pattern):
        if not requirement.is_constraint:
            yield requirement


def _rank_requirements(project: Project, package: str) -> list[DeclaredRequirement]:
    """Return all that the project says about a package's version, in the order that docs/quality.md gives."""
    pattern = match_any_spelling(package)
    required = list(_select(requirements.read_required_ruff(project), pattern))
    in_manifests = list(_select(requirements.read_manifests(project), pattern))
    in_other_lists = list(_select(requirements.read_other_lists(project), pattern))
    in_hooks = list(_select(requirements.read_hooks(project), pattern))

    lock = find_locked_version(project, package)
    if lock is None:
        return [*required, *in_manifests, *in_other_lists, *in_hooks]
    version, file_name = lock
    locked = DeclaredRequirement(f"{package}=={version}", file_name)
    asking = in_manifests or in_other_lists
    if not asking:
        # It is locked because another package needs it, as gradio needs ruff.
        return [*required, *in_hooks, locked]
    if any(allows(requirement.line, version) for requirement in asking):
        return [*required, *in_manifests, locked, *in_other_lists, *in_hooks]
    # The lock file is out of date, and its manager would not install this version either.
    return [*required, *in_manifests, *in_other_lists, *in_hooks]


def _select(declared: Iterable[DeclaredRequirement], pattern: str) -> Iterator[DeclaredRequirement]:
    """Yield the requirements whose name matches and that apply to this Python, without their markers."""
    for requirement in declared:
        line = requirement.line.strip()
        name = _NAME.match(line)
        if not name or not re.fullmatch(pattern, name[0], re.IGNORECASE):
            continue
        applicable = _evaluate_marker(line)
        if applicable:
            yield requirement._replace(line=applicable)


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
