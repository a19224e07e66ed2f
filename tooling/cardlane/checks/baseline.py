"""Read and write the findings that a project has accepted for now.

The baseline counts findings by file, rule and subject, so a finding may move to another line. If git knows that a file
has moved, its accepted findings move with it.

One file has the findings of `check`, and a part for each way in which `upgrade` was called. A command that writes the
file replaces only its own part.
"""

import json
import posixpath
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cardlane.checks.files import ProjectFiles
from cardlane.checks.moves import find_new_paths
from cardlane.checks.rule import subject_of
from cardlane.config import Project
from cardlane.errors import UsageError
from cardlane.files import FileEdit, editing_files
from cardlane.findings import Finding
from cardlane.processes.write_step import run_write_step

FORMAT_VERSION = 1
LARGEST_MIB = 16
LARGEST_BYTES = LARGEST_MIB << 20
CURE = "Write the baseline again with `cardlane check --write-baseline`."
CURE_WITH_UPGRADES = "Repair the file. Or delete it, and run both `check` and `upgrade` with `--write-baseline`."
UPGRADES_KEY = "upgrades"


class Part(NamedTuple):
    """Names the findings that one call of a command has accepted."""

    package: str
    # The versions that `upgrade` was asked about, such as `to 1.2`.
    scope: str


CHECK_PART = Part("", "")


class _Key(NamedTuple):
    path: str
    rule: str
    subject: str


def baseline_path(project: Project) -> Path:
    return project.root / ".cardlane-baseline.json"


def write_baseline(project: Project, findings: Iterable[Finding], part: Part = CHECK_PART) -> None:
    """Make one part of the project's baseline accept exactly these findings, and keep the other parts."""
    file = baseline_path(project)
    before = _read_content(file)
    try:
        parts = _parse_baseline(file, before)
    except UsageError:
        # `check` may replace a broken file, unless the entries of another command would be lost.
        if part != CHECK_PART or _has_upgrades(before):
            raise
        parts = {}
    parts[part] = Counter(_key_of(finding) for finding in findings)
    edit = FileEdit(file, before, _format_baseline(parts).encode())
    run_write_step(lambda _: _apply(edit))


def drop_accepted(
    project: Project, project_files: ProjectFiles, findings: Sequence[Finding], parts: Sequence[Part] = (CHECK_PART,)
) -> list[Finding]:
    """Return the findings that none of these parts of the project's baseline accepts."""
    file = baseline_path(project)
    # One byte past the limit is enough to refuse the file.
    stored = _parse_baseline(file, _read_content(file, most_bytes=LARGEST_BYTES + 1))
    accepted = Counter[_Key]()
    for part in parts:
        # Two parts may count the same finding, so the larger count is taken and not the sum.
        accepted |= stored.get(part, Counter())
    new = _use_up(accepted, findings)
    return _use_up(_follow_moves(accepted, project_files, new), new)


def _follow_moves(unused: Counter[_Key], project_files: ProjectFiles, new: Sequence[Finding]) -> Counter[_Key]:
    """Return the entries of moved files, under their new paths.

    A hook must be quick, so git is asked only about the files that have an entry like one of the new findings.
    """
    wanted = {_move_key(_key_of(finding), "") for finding in new}
    candidates = [key for key in unused if _move_key(key, "") in wanted and not project_files.has_file(key.path)]
    moved = Counter[_Key]()
    if not candidates:
        return moved
    new_paths = find_new_paths(project_files, {key.path for key in candidates})
    for key in candidates:
        if key.path in new_paths:
            moved[_move_key(key, new_paths[key.path])] += unused[key]
    return moved


def _move_key(key: _Key, path: str) -> _Key:
    """Return the key that a finding has after its file has moved. A finding about a whole file quotes its name."""
    if key.subject == posixpath.basename(key.path):
        return _Key(path, key.rule, posixpath.basename(path))
    return key._replace(path=path)


def _use_up(accepted: Counter[_Key], findings: Sequence[Finding]) -> list[Finding]:
    """Take one from `accepted` for each finding, and return the findings for which none is left."""
    new = []
    for finding in findings:
        key = _key_of(finding)
        if accepted[key] > 0:
            accepted[key] -= 1
        else:
            new.append(finding)
    return new


def _key_of(finding: Finding) -> _Key:
    return _Key(finding.path, finding.rule, subject_of(finding))


def _apply(edit: FileEdit) -> None:
    """Write the file, unless another command has written its own part since the file was read."""
    with editing_files([edit]):
        pass


def _format_baseline(parts: Mapping[Part, Counter[_Key]]) -> str:
    document: dict[str, Any] = {"version": FORMAT_VERSION, "findings": {}}
    for part, counts in sorted(parts.items()):
        if part == CHECK_PART:
            document["findings"] = _nest_counts(counts)
        elif counts:
            packages = document.setdefault(UPGRADES_KEY, {})
            scopes = packages.setdefault(part.package, {})
            scopes[part.scope] = _nest_counts(counts)
    return json.dumps(document, indent=2) + "\n"


def _nest_counts(counts: Counter[_Key]) -> dict[str, dict[str, dict[str, int]]]:
    files: dict[str, dict[str, dict[str, int]]] = {}
    for key, count in sorted(counts.items()):
        rules = files.setdefault(key.path, {})
        subjects = rules.setdefault(key.rule, {})
        subjects[key.subject] = count
    return files


def _read_content(file: Path, most_bytes: int | None = None) -> bytes | None:
    if not file.exists():
        return None
    with open(file, "rb") as stream:
        return stream.read(most_bytes)


def _has_upgrades(content: bytes | None) -> bool:
    """Tell whether a file, which may be broken, seems to have entries of `upgrade`."""
    return content is not None and f'"{UPGRADES_KEY}"'.encode() in content


def _parse_baseline(file: Path, content: bytes | None) -> dict[Part, Counter[_Key]]:
    if content is None:
        return {}
    cure = CURE
    if _has_upgrades(content):
        cure = CURE_WITH_UPGRADES
    if len(content) > LARGEST_BYTES:
        raise UsageError(f"{file} is larger than the limit of {LARGEST_MIB} MiB.", cure)
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not valid JSON: {error}.", cure) from None
    try:
        _check_version(file, int(document["version"]))
        return _read_parts(document)
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError):
        cause = f"{file} is not a baseline. A baseline has a `version`, and `findings` for each file."
        raise UsageError(cause, cure) from None


def _read_parts(document: Any) -> dict[Part, Counter[_Key]]:
    parts = {CHECK_PART: _read_counts(document["findings"])}
    for package, scopes in document.get(UPGRADES_KEY, {}).items():
        for scope, files in scopes.items():
            parts[Part(package, scope)] = _read_counts(files)
    return parts


def _check_version(file: Path, version: int) -> None:
    if version != FORMAT_VERSION:
        cause = f"{file} has version {version}, but this cardlane reads only version {FORMAT_VERSION}."
        raise UsageError(cause, "Upgrade cardlane.")


def _read_counts(files: Any) -> Counter[_Key]:
    counts = Counter[_Key]()
    for path, rules in files.items():
        for rule, subjects in rules.items():
            for subject, count in subjects.items():
                counts[_Key(path, rule, subject)] = int(count)
    return counts
