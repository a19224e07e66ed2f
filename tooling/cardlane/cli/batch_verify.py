"""Check that a commit, or a range such as main..HEAD, has only the changes that ruff itself makes."""

import argparse
from collections.abc import Sequence
from typing import Any

from cardlane.batches.verify import verify_batch
from cardlane.config import Project
from cardlane.errors import Status
from cardlane.findings import FORMATS, print_findings
from cardlane.processes.signals import exiting_on_signal

ARGUMENTS: dict[str, dict[str, Any]] = {
    "revision": {"metavar": "REV", "help": "a commit or a range"},
    "--format": {"choices": FORMATS, "help": "by default text, or github on GitHub Actions"},
}


@exiting_on_signal()
def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    changed_count, findings = verify_batch(project, options.revision)
    print_findings(findings, options.format)
    edited_files = {finding.path for finding in findings if finding.severity == "error"}
    if edited_files:
        summary = f"{len(edited_files)} of {changed_count} changed files have more than ruff's changes"
        status = Status.FAILED
    else:
        summary = f"all {changed_count} changed files have only ruff's changes"
        status = Status.PASSED
    if options.format != "json":
        print(f"verify: {summary}")
    return status
