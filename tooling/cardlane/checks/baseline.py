"""Findings that a project has accepted for now. They are known by file, rule and subject, so lines may shift."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from cardlane.config import Project
from cardlane.errors import UsageError
from cardlane.files import replace_file
from cardlane.findings import Finding

FORMAT_VERSION = 1
LARGEST_BYTES = 16 << 20
CURE = "Write it again with `cardlane check --write-baseline`."


def baseline_path(project: Project) -> Path:
    return project.root / ".cardlane-baseline.json"


def write_baseline(project: Project, findings: Iterable[Finding]) -> None:
    files: dict[str, Any] = {}
    for (path, rule, subject), count in sorted(Counter(map(_key, findings)).items()):
        files.setdefault(path, {}).setdefault(rule, {})[subject] = count
    text = json.dumps({"version": FORMAT_VERSION, "findings": files}, indent=2)
    replace_file(baseline_path(project), f"{text}\n".encode())


def unknown_to_baseline(project: Project, findings: Sequence[Finding]) -> list[Finding]:
    accepted, new = _read(baseline_path(project)), []
    for finding in findings:
        accepted[_key(finding)] -= 1
        if accepted[_key(finding)] < 0:
            new.append(finding)
    return new


def _key(finding: Finding) -> tuple[str, str, str]:
    return finding.path, finding.rule, finding.message.removeprefix("`").partition("`")[0]


def _read(file: Path) -> Counter[tuple[str, str, str]]:
    if not file.exists():
        return Counter()
    if file.stat().st_size > LARGEST_BYTES:
        raise UsageError(f"{file} is larger than the limit of {LARGEST_BYTES >> 20} MiB.", CURE)
    try:
        document = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not valid JSON: {error}.", CURE) from None
    try:
        if (version := int(document["version"])) != FORMAT_VERSION:
            cause = f"{file} has version {version}, and this cardlane reads version {FORMAT_VERSION}."
            raise UsageError(cause, "Upgrade cardlane.")
        return Counter(
            {
                (path, rule, subject): int(count)
                for path, rules in document["findings"].items()
                for rule, subjects in rules.items()
                for subject, count in subjects.items()
            }
        )
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError):
        raise UsageError(f"{file} lacks the shape of a baseline: `version`, and `findings` by file.", CURE) from None
