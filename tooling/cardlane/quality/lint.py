"""Every check, with one summary. Nothing is changed, and each check runs whatever the others find."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from cardlane.config import Project
from cardlane.errors import Status, tell
from cardlane.findings import Finding, print_findings
from cardlane.git import Repository
from cardlane.quality.other_hooks import is_check_left_to_its_hook, other_hooks, run_other_hooks
from cardlane.quality.ruff.fixer import SafeFixer
from cardlane.quality.scope import chosen_paths
from cardlane.text import counted


def lint(project: Project, named: Sequence[str], since: str | None, ruff_options: Sequence[str]) -> Status:
    tidier = SafeFixer(project, ruff_options)
    paths = chosen_paths(project, tidier.ruff, named, since)
    checks: dict[str, list[Finding]] = {}
    if paths:
        checks["ruff check"] = _ruff_findings(tidier, paths)
        checks["ruff format"] = tidier.ruff.unformatted(paths)
    verdicts = [] if paths else [f"no file for ruff has changed since {since}"]
    if not is_check_left_to_its_hook(project):
        checks["cardlane check"] = _own_findings(project, named, since)
    print_findings([finding for found in checks.values() for finding in found])
    verdicts += (f"{name} {_verdict(found)}" for name, found in checks.items())
    has_failed = any(finding.severity == "error" for found in checks.values() for finding in found)
    if (hooks := other_hooks(project)) and project.lint.pre_commit:
        passed = run_other_hooks(project, named, since)
        verdicts.append(f"pre-commit {'passed' if passed else 'failed'}")
        has_failed |= not passed
    elif hooks:
        verdicts.append(
            f"did not run {len(hooks)} other pre-commit hooks (tool.cardlane.lint.pre-commit = true runs them)"
        )
    print("lint: " + "; ".join(verdicts))
    return Status.FAILED if has_failed else Status.PASSED


def _verdict(findings: Sequence[Finding]) -> str:
    if errors := sum(finding.severity == "error" for finding in findings):
        return f"failed ({errors})"
    return f"passed ({counted(len(findings), 'warning')})" if findings else "passed"


def _own_findings(project: Project, named: Sequence[str], since: str | None) -> list[Finding]:
    # Imported late: the hook, which must start fast, mostly doesn't come here.
    from cardlane.checks import check

    paths = [Path(os.path.relpath(path, project.root)).as_posix() for path in named] or ["."]
    if since is not None:
        repository = Repository(project.root)
        changed = [*repository.changed_since(since), *repository.deleted_since(since)]
        paths = [file for file in changed if any(Path(file).is_relative_to(path) for path in paths)]
    outcome = check(project, paths)
    for caution in outcome.cautions:
        tell(caution)
    return outcome.new


def _ruff_findings(tidier: SafeFixer, paths: Sequence[str]) -> list[Finding]:
    by_file = defaultdict(list)
    for diagnostic in tidier.ruff.check(paths):
        by_file[diagnostic.finding.path].append(diagnostic)
    for path, found in by_file.items():
        # One that can't be read has a finding that says so.
        if os.access(file := tidier.ruff.root / path, os.R_OK):
            found[:] = tidier.without_protected(path, file.read_bytes(), found)
    return [diagnostic.finding for found in by_file.values() for diagnostic in found]
