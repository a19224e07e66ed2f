"""Read the packages that a project declares: in requirements files, dependency groups, extras and dependencies."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from cardlane.config import Project
from cardlane.pythons.requirements import REQUIREMENTS_FILES
from cardlane.pythons.requirements_file import RequirementLine, read_requirements_file

# A list with one of these words in its name comes before the others, in this order.
PREFERRED_WORDS = ("test", "dev")

# An empty line, an option, a path, a bare URL or an archive.
_NAMES_NO_PACKAGE = re.compile(r"^$|^[-.]|[/\\]|\.(?:whl|zip|gz)\b")

Warn = Callable[[str], None]


def declared_packages(
    project: Project, folders: Iterable[Path], markers: Mapping[str, str], warn: Warn
) -> dict[str, Requirement]:
    """Return each package's requirement by its normalised name. The first list that limits its version decides."""
    lists = _lists_in_pyproject(project)
    for folder in sorted({project.root, *folders}):
        for file in sorted(file for pattern in REQUIREMENTS_FILES for file in folder.glob(pattern)):
            lists[file.relative_to(project.root).as_posix()] = read_requirements_file(file, warn)
    declared: dict[str, Requirement] = {}
    for source in sorted(lists, key=_rank):
        for name, requirement in _join_requirements(source, lists[source], markers, warn).items():
            earlier = declared.setdefault(name, requirement)
            if not earlier.specifier and not earlier.url:
                requirement.extras |= earlier.extras
                declared[name] = requirement
    return declared


def _rank(source: str) -> list[bool]:
    """Return the key that sorts the preferred lists first."""
    return [word not in source.lower() for word in PREFERRED_WORDS]


def _lists_in_pyproject(project: Project) -> dict[str, list[RequirementLine]]:
    metadata = project.pyproject.get("project", {})
    tables = {
        "group": project.pyproject.get("dependency-groups", {}),
        "extra": metadata.get("optional-dependencies", {}),
        "project": {"dependencies": metadata.get("dependencies", [])},
    }
    lists = {}
    for kind, table in tables.items():
        for name, lines in table.items():
            if isinstance(lines, list):
                # An `include-group` entry is skipped: that group is read by itself.
                lists[f"{kind} {name}"] = [
                    RequirementLine(line, declares=True) for line in lines if isinstance(line, str)
                ]
    return lists


def _join_requirements(
    source: str, lines: Iterable[RequirementLine], markers: Mapping[str, str], warn: Warn
) -> dict[str, Requirement]:
    """Join the lines of one list that name the same package, as pip does."""
    joined: dict[str, Requirement] = {}
    declared = set()
    for text, declares in lines:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            if not _NAMES_NO_PACKAGE.search(text):
                warn(f"Warning: {text!r:.80} in {source} is not a valid requirement, so cardlane ignores it.")
            continue
        if requirement.marker and not requirement.marker.evaluate({**markers, "extra": ""}):
            continue
        requirement.name = canonicalize_name(requirement.name)
        requirement.marker = None
        first = joined.setdefault(requirement.name, requirement)
        first.extras |= requirement.extras
        if not first.url:
            first.specifier &= requirement.specifier
        if declares:
            declared.add(requirement.name)
    return {name: requirement for name, requirement in joined.items() if name in declared}
