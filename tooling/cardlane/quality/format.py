"""ruff's safe fixes and its formatting, until nothing changes."""

from collections.abc import Sequence

from cardlane.config import Project
from cardlane.errors import Status, UsageError
from cardlane.files import replace_file
from cardlane.findings import Finding, print_findings
from cardlane.quality.ruff.client import UnusableFileError
from cardlane.quality.ruff.fixer import MOST_PASSES, UNSETTLED, SafeFixer
from cardlane.quality.scope import chosen_paths


def format_files(project: Project, named: Sequence[str], since: str | None, ruff_options: Sequence[str]) -> Status:
    """Findings without a safe fix are `lint`'s to report. Only a file that can't be formatted is a failure here."""
    tidier = SafeFixer(project, ruff_options)
    if not (paths := chosen_paths(project, tidier.ruff, named, since)):
        print(f"format: no file for ruff has changed since {since}")
        return Status.PASSED
    for passes in range(MOST_PASSES):
        has_fixed, unfixable = _fix(tidier, paths)
        # The formatter moves no import, so it needs no shield.
        has_formatted, unparsed = tidier.ruff.format_in_place(paths)
        if not has_fixed and not has_formatted:
            print_findings(failures := [*unfixable, *unparsed])
            verdict = "files were changed" if passes else "nothing to change"
            print(f"format: {verdict}" + (f"; {len(failures)} files need a person" if failures else ""))
            return Status.FAILED if failures else Status.PASSED
    raise UsageError(f"{UNSETTLED}.")


def _fix(tidier: SafeFixer, paths: Sequence[str]) -> tuple[bool, list[Finding]]:
    has_changed, failures = False, []
    for path in dict.fromkeys(it.finding.path for it in tidier.ruff.check(paths) if it.has_safe_fix):
        source = (tidier.ruff.root / path).read_bytes()
        try:
            if (result := tidier.fixed(path, source)) != source:
                replace_file(tidier.ruff.root / path, result)
                has_changed = True
        except UnusableFileError as error:
            failures.append(error.finding)
    return has_changed, failures
