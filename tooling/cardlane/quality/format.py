"""Apply ruff's safe fixes and its formatter, until nothing changes."""

from collections.abc import Sequence

from cardlane.config import Project
from cardlane.errors import Status, UsageError
from cardlane.files import replace_file
from cardlane.findings import Finding, print_findings
from cardlane.quality.paths import choose_ruff_paths
from cardlane.quality.ruff.client import UnusableFileError
from cardlane.quality.ruff.fixer import ENDLESS_CHANGES_MESSAGE, MOST_PASSES, SafeFixer


def format_files(
    project: Project, named_paths: Sequence[str], since: str | None, ruff_options: Sequence[str]
) -> Status:
    """Fix and format the files in place.

    Only a file that can't be fixed or formatted is a failure. `lint` reports the findings that have no safe fix.
    """
    fixer = SafeFixer(project, ruff_options)
    paths = choose_ruff_paths(project, fixer.ruff, named_paths, since)
    if not paths:
        print(f"format: no file for ruff has changed since {since}")
        return Status.PASSED

    has_changed = False
    for _ in range(MOST_PASSES):
        has_fixed, fix_failures = _fix_in_place(fixer, paths)
        # The formatter moves no import, so protected imports are safe from it.
        has_formatted, format_failures = fixer.ruff.format_in_place(paths)
        if not has_fixed and not has_formatted:
            return _report(fix_failures + format_failures, has_changed)
        has_changed = True
    raise UsageError(f"{ENDLESS_CHANGES_MESSAGE}.")


def _fix_in_place(fixer: SafeFixer, paths: Sequence[str]) -> tuple[bool, list[Finding]]:
    """Apply the safe fixes once. Return whether a file changed, and a finding for each file that can't be fixed."""
    fixable_paths = [diagnostic.finding.path for diagnostic in fixer.ruff.check(paths) if diagnostic.has_safe_fix]
    has_changed = False
    failures = []
    for path in dict.fromkeys(fixable_paths):
        file = fixer.ruff.root / path
        source = file.read_bytes()
        try:
            fixed = fixer.fix(path, source)
        except UnusableFileError as error:
            failures.append(error.finding)
            continue
        if fixed != source:
            replace_file(file, fixed)
            has_changed = True
    return has_changed, failures


def _report(failures: Sequence[Finding], has_changed: bool) -> Status:
    print_findings(failures)
    if has_changed:
        summary = "format: files were changed"
    else:
        summary = "format: nothing to change"
    if failures:
        print(f"{summary}; {len(failures)} files must be fixed by hand")
        return Status.FAILED
    print(summary)
    return Status.PASSED
