"""Every check, with one summary. Nothing is changed, and each check runs whatever the others find."""

import os
from collections import defaultdict
from collections.abc import Sequence

from cardlane.config import Project
from cardlane.errors import Status
from cardlane.findings import Finding, print_findings
from cardlane.quality.other_hooks import other_hooks, run_other_hooks
from cardlane.quality.scope import chosen_paths
from cardlane.quality.tidier import Tidier


def lint(project: Project, named: Sequence[str], since: str | None, ruff_options: Sequence[str]) -> Status:
    tidier = Tidier(project, ruff_options)
    paths = chosen_paths(project, tidier.ruff, named, since)
    checks: dict[str, list[Finding]] = {}
    if paths:
        checks["ruff check"] = _ruff_findings(tidier, paths)
        checks["ruff format"] = tidier.ruff.unformatted(paths)
    print_findings([finding for found in checks.values() for finding in found])
    verdicts = [f"{name} {f'failed ({len(found)})' if found else 'passed'}" for name, found in checks.items()]
    verdicts = verdicts or [f"no file for ruff has changed since {since}"]
    has_failed = any(checks.values())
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


def _ruff_findings(tidier: Tidier, paths: Sequence[str]) -> list[Finding]:
    by_file = defaultdict(list)
    for diagnostic in tidier.ruff.check(paths):
        by_file[diagnostic.finding.path].append(diagnostic)
    for path, found in by_file.items():
        # One that can't be read has a finding that says so.
        if os.access(file := tidier.ruff.root / path, os.R_OK):
            found[:] = tidier.without_protected(path, file.read_bytes(), found)
    return [diagnostic.finding for found in by_file.values() for diagnostic in found]
