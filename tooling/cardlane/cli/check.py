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
from cardlane.text import counted, one_line

ARGUMENTS: dict[str, dict[str, Any]] = {
    "paths": {"nargs": "*", "metavar": "PATH", "help": "without one, the whole project"},
    "--format": {"choices": FORMATS, "help": "text, or github under GitHub Actions"},
    "--strict": {"action": "store_true", "help": "fail on warnings too"},
    "--verbose": {"action": "store_true", "help": "list what couldn't be known"},
    "--write-baseline": {"action": "store_true", "help": "accept today's findings, so that only new ones fail"},
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    if options.write_baseline and options.paths:
        raise UsageError("--write-baseline takes no path: the baseline is the whole project's.")
    paths = [_from_root(project, path) for path in options.paths] or ["."]
    outcome = check(project, paths, use_baseline=not options.write_baseline)
    for line in (*(outcome.unknown if options.verbose else ()), *outcome.cautions):
        tell(one_line(line))
    if options.write_baseline:
        write_baseline(project, outcome.every)
        tell(f"{baseline_path(project).name} now holds {counted(len(outcome.every), 'finding')}.")
    new = [] if options.write_baseline else outcome.new
    print_findings(new, options.format)
    errors = sum(finding.severity == "error" for finding in new)
    if options.format != "json":
        accepted = len(outcome.every) - len(new)
        counts = f"{counted(errors, 'error')}, {counted(len(new) - errors, 'warning')}"
        print(f"check: {counts}, {accepted} in the baseline" if accepted else f"check: {counts}")
    return Status.FAILED if errors or (new and options.strict) else Status.PASSED


def _from_root(project: Project, word: str) -> str:
    if not os.path.lexists(word):
        raise UsageError(f"{word} doesn't exist. Paths count from the current folder, {os.getcwd()}.")
    path = Path(os.path.abspath(word))
    for candidate in (path, path.resolve()):
        if candidate.is_relative_to(project.root):
            return candidate.relative_to(project.root).as_posix()
    raise UsageError(f"{word} lies outside the project, {project.root}.")
