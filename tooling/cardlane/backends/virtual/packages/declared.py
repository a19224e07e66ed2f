"""Read the packages that a project declares: in requirements files, dependency groups, extras and dependencies."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from cardlane.config import Project
from cardlane.config.loading import MAX_FILE_BYTES
from cardlane.pythons.requirements import REQUIREMENTS_FILES

# A list with one of these words in its name comes before the others, in this order.
PREFERRED_WORDS = ("test", "dev")

_INCLUDE = re.compile(r"(?P<option>-r|--requirement|-c|--constraint)[\s=]*(?P<file>.+)")
_COMMENT_OR_OPTIONS = re.compile(r"(?:^|\s)#|\s--")
# An empty line, an option, a path, a bare URL or an archive.
_NAMES_NO_PACKAGE = re.compile(r"^$|^[-.]|[/\\]|\.(?:whl|zip|gz)\b")

Warn = Callable[[str], None]
# A requirement's text, and whether it declares the package. A constraint only limits its version.
Line = tuple[str, bool]


def declared_packages(
    project: Project, folders: Iterable[Path], markers: Mapping[str, str], warn: Warn
) -> dict[str, Requirement]:
    """Return each package's requirement by its normalised name. The first list that limits its version decides."""
    lists = _lists_in_pyproject(project)
    for folder in sorted({project.root, *folders}):
        for file in sorted(file for pattern in REQUIREMENTS_FILES for file in folder.glob(pattern)):
            lists[file.relative_to(project.root).as_posix()] = list(_lines_of(file, set(), warn))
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


def _lists_in_pyproject(project: Project) -> dict[str, list[Line]]:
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
                lists[f"{kind} {name}"] = [(line, True) for line in lines if isinstance(line, str)]
    return lists


def _join_requirements(
    source: str, lines: Iterable[Line], markers: Mapping[str, str], warn: Warn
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


def _lines_of(file: Path, seen: set[Path], warn: Warn, declares: bool = True) -> Iterator[Line]:
    """Yield the lines of a requirements file and of the files that it includes."""
    if file.resolve() in seen:
        return
    seen.add(file.resolve())
    try:
        text = _read(file)
    except (OSError, ValueError) as error:
        warn(f"Warning: no package is taken from {file}: {error}")
        return
    for written in "\n".join(text.splitlines()).replace("\\\n", "").split("\n"):
        line = _COMMENT_OR_OPTIONS.split(written.strip())[0].strip()
        include = _INCLUDE.fullmatch(line)
        if include is None:
            yield line, declares
        elif "://" not in include["file"]:
            included = file.parent / include["file"].strip("\"'").replace("\\", "/")
            yield from _lines_of(included, seen, warn, declares and include["option"] in ("-r", "--requirement"))


def _read(file: Path) -> str:
    with open(file, "rb") as stream:
        data = stream.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
    # PowerShell's `pip freeze >` writes UTF-16, and pip reads that.
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16")
    if b"\0" in data:
        raise ValueError("it is not UTF-8. Save it as UTF-8.")
    # A requirement is ASCII, so only a comment can be in another encoding.
    return data.decode("utf-8-sig", errors="replace")
