"""Prove that a commit, or a range such as main..HEAD, holds only what ruff itself makes of its parent."""

import argparse
from collections.abc import Sequence
from typing import Any

from cardlane.batches.verify import verify
from cardlane.config import Project
from cardlane.errors import Status
from cardlane.findings import FORMATS, print_findings

ARGUMENTS: dict[str, dict[str, Any]] = {
    "revision": {"metavar": "REV", "help": "a commit or a range"},
    "--format": {"choices": FORMATS, "help": "text, or github under GitHub Actions"},
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    count, findings = verify(project, options.revision)
    print_findings(findings, options.format)
    edited = {finding.path for finding in findings if finding.severity == "error"}
    if options.format != "json":
        print(
            f"verify: {len(edited)} of {count} changed files hold more than ruff's changes"
            if edited
            else f"verify: all {count} changed files are mechanical"
        )
    return Status.FAILED if edited else Status.PASSED
