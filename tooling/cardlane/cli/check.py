"""Find mistakes in tests and workflows, with no card and without running them."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cardlane.checks import baseline_path, check, write_baseline
from cardlane.config import Project
from cardlane.errors import Status, UsageError, tell
from cardlane.findings import FORMATS, print_findings
from cardlane.phrases import counted
from cardlane.text import one_line

ARGUMENTS: dict[str, dict[str, Any]] = {
    "paths": {"nargs": "*", "metavar": "PATH", "help": "a file or a folder to check; the default is the whole project"},
    "--format": {"choices": FORMATS, "help": "the default is text, or github on GitHub Actions"},
    "--strict": {"action": "store_true", "help": "fail on warnings too"},
    "--verbose": {"action": "store_true", "help": "list the values that the check couldn't determine"},
    "--write-baseline": {"action": "store_true", "help": "accept the current findings, so that only new ones fail"},
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    if options.write_baseline and options.paths:
        raise UsageError("--write-baseline takes no path, because the baseline is for the whole project.")
    paths = [_relative_to_root(project, path) for path in options.paths]
    outcome = check(project, paths or ["."], use_baseline=not options.write_baseline)

    if options.verbose:
        for line in outcome.unknown:
            tell(one_line(line))
    for caution in outcome.cautions:
        tell(one_line(caution))

    new = outcome.new
    if options.write_baseline:
        write_baseline(project, outcome.every)
        tell(f"{baseline_path(project).name} now has {counted(len(outcome.every), 'finding')}.")
        new = []

    print_findings(new, options.format)
    errors = sum(finding.severity == "error" for finding in new)
    warnings = len(new) - errors
    if options.format != "json":
        _print_summary(errors, warnings, accepted=len(outcome.every) - len(new))
    if errors or (warnings and options.strict):
        return Status.FAILED
    return Status.PASSED


def _print_summary(errors: int, warnings: int, accepted: int) -> None:
    summary = f"check: {counted(errors, 'error')}, {counted(warnings, 'warning')}"
    if accepted:
        summary += f", {accepted} in the baseline"
    print(summary)


def _relative_to_root(project: Project, argument: str) -> str:
    """Turn a path from the command line into one that is relative to the root."""
    if not os.path.lexists(argument):
        raise UsageError(f"{argument} doesn't exist. Paths are relative to the current folder, {os.getcwd()}.")
    path = Path(os.path.abspath(argument))
    for candidate in (path, path.resolve()):
        if candidate.is_relative_to(project.root):
            return candidate.relative_to(project.root).as_posix()
    raise UsageError(f"{argument} is outside the project, {project.root}.")
