"""Read and write the findings that a project has accepted for now.

The baseline counts findings by file, rule and subject, so a finding may move to another line. If git knows that a file
has moved, its accepted findings move with it.
"""

import json
import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cardlane.checks.files import ProjectFiles
from cardlane.checks.moves import find_new_paths
from cardlane.checks.rule import subject_of
from cardlane.config import Project
from cardlane.errors import UsageError
from cardlane.files import replace_file
from cardlane.findings import Finding
from cardlane.processes.write_step import run_write_step

FORMAT_VERSION = 1
LARGEST_MIB = 16
CURE = "Write the baseline again with `cardlane check --write-baseline`."


class _Key(NamedTuple):
    path: str
    rule: str
    subject: str


def baseline_path(project: Project) -> Path:
    return project.root / ".cardlane-baseline.json"


def write_baseline(project: Project, findings: Iterable[Finding]) -> None:
    """Replace the project's baseline with one that accepts exactly these findings."""
    counts = Counter(_key_of(finding) for finding in findings)
    files: dict[str, dict[str, dict[str, int]]] = {}
    for key, count in sorted(counts.items()):
        rules = files.setdefault(key.path, {})
        subjects = rules.setdefault(key.rule, {})
        subjects[key.subject] = count
    text = json.dumps({"version": FORMAT_VERSION, "findings": files}, indent=2)
    run_write_step(lambda _: replace_file(baseline_path(project), f"{text}\n".encode()))


def drop_accepted(project: Project, project_files: ProjectFiles, findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings that the project's baseline doesn't accept."""
    accepted = _read_baseline(baseline_path(project))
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


def _read_baseline(file: Path) -> Counter[_Key]:
    if not file.exists():
        return Counter()
    if file.stat().st_size > LARGEST_MIB << 20:
        raise UsageError(f"{file} is larger than the limit of {LARGEST_MIB} MiB.", CURE)
    try:
        document = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not valid JSON: {error}.", CURE) from None
    try:
        _check_version(file, int(document["version"]))
        return _read_counts(document["findings"])
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError):
        cause = f"{file} is not a baseline. A baseline has a `version`, and `findings` for each file."
        raise UsageError(cause, CURE) from None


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
