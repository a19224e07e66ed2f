"""Run every check and print one summary. No file is changed, and each check runs even if another one fails."""

import os
from collections import defaultdict
from collections.abc import Sequence

from cardlane.config import Project
from cardlane.errors import Status, tell
from cardlane.findings import Finding, print_findings
from cardlane.git import Repository
from cardlane.phrases import counted
from cardlane.quality.other_hooks import is_check_left_to_its_hook, list_other_hooks, run_other_hooks
from cardlane.quality.paths import choose_ruff_paths, relative_to_root, select_files_under
from cardlane.quality.ruff.fixer import SafeFixer
from cardlane.quality.ruff.hooks import read_ruff_hooks
from cardlane.quality.ruff.scope import choose_commands, describe_work_left_out


def lint(project: Project, named_paths: Sequence[str], since: str | None, ruff_options: Sequence[str]) -> Status:
    """Run ruff's checks, its format check, `cardlane check` and, if the config says so, the other hooks."""
    commands = choose_commands(project, read_ruff_hooks(project))
    summary = []
    findings_by_check = {}
    if commands:
        findings_by_check = _run_ruff(SafeFixer(project, ruff_options), project, named_paths, since)
        if not findings_by_check:
            summary.append(f"no file for ruff has changed since {since}")
    if not is_check_left_to_its_hook(project):
        findings_by_check["cardlane check"] = _run_cardlane_check(project, named_paths, since)

    all_findings = []
    for name, findings in findings_by_check.items():
        all_findings += findings
        summary.append(f"{name} {_describe_result(findings)}")
    summary += describe_work_left_out(project, commands)
    print_findings(all_findings)
    status = Status.PASSED
    if _count_errors(all_findings):
        status = Status.FAILED

    hooks = list_other_hooks(project)
    if hooks:
        if not project.lint.pre_commit:
            hint = "tool.cardlane.lint.pre-commit = true runs them"
            summary.append(f"did not run {len(hooks)} other pre-commit hooks ({hint})")
        elif (result := run_other_hooks(project, named_paths, since)).passed:
            summary += ["pre-commit passed", *result.omissions]
        else:
            summary.append("pre-commit failed")
            status = Status.FAILED
    print("lint: " + "; ".join(summary))
    return status


def _run_ruff(
    fixer: SafeFixer, project: Project, named_paths: Sequence[str], since: str | None
) -> dict[str, list[Finding]]:
    """Return the findings of each of ruff's commands that ran. None runs if there is no file for ruff."""
    paths = choose_ruff_paths(project, fixer.ruff, named_paths, since)
    findings_by_check = {}
    if paths and "check" in fixer.ruff.commands:
        findings_by_check["ruff check"] = _run_ruff_check(fixer, paths)
    if paths and "format" in fixer.ruff.commands:
        findings_by_check["ruff format"] = fixer.ruff.check_format(paths)
    return findings_by_check


def _run_ruff_check(fixer: SafeFixer, paths: Sequence[str]) -> list[Finding]:
    """Return ruff's findings, without those about protected imports."""
    diagnostics_by_path = defaultdict(list)
    for diagnostic in fixer.ruff.check(paths):
        diagnostics_by_path[diagnostic.finding.path].append(diagnostic)

    findings = []
    for path, diagnostics in diagnostics_by_path.items():
        file = fixer.ruff.root / path
        # A file that can't be read has a finding that says so.
        if os.access(file, os.R_OK):
            diagnostics = fixer.filter_diagnostics(path, file.read_bytes(), diagnostics)
        findings += [diagnostic.finding for diagnostic in diagnostics]
    return findings


def _run_cardlane_check(project: Project, named_paths: Sequence[str], since: str | None) -> list[Finding]:
    """Return the findings of `cardlane check` that aren't in the baseline."""
    # Imported late, because the hook must start fast and seldom comes here.
    from cardlane.checks import check

    paths = relative_to_root(project, named_paths)
    if since is not None:
        repository = Repository(project.root)
        changed_files = repository.changed_since(since) + repository.deleted_since(since)
        paths = select_files_under(changed_files, paths)
    result = check(project, paths)
    for caution in result.cautions:
        tell(caution)
    return result.new


def _describe_result(findings: Sequence[Finding]) -> str:
    errors = _count_errors(findings)
    if errors:
        return f"failed ({errors})"
    if findings:
        return f"passed ({counted(len(findings), 'warning')})"
    return "passed"


def _count_errors(findings: Sequence[Finding]) -> int:
    return sum(finding.severity == "error" for finding in findings)
