"""Group the files that ruff still excludes by folder, into batches that are small enough to review."""

import argparse
import dataclasses
import json
import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any

from cardlane.batches.conversion import Converter
from cardlane.batches.first_steps import FirstSteps
from cardlane.batches.plan import Batch, plan_batches
from cardlane.config import Project
from cardlane.errors import Status, UsageError
from cardlane.findings import Finding, print_findings
from cardlane.processes.signals import exiting_on_signal
from cardlane.text import one_line

ARGUMENTS: dict[str, dict[str, Any]] = {
    "--size": {
        "type": int,
        "default": 2000,
        "metavar": "LINES",
        "help": "the maximum number of changed lines in a batch; by default 2000",
    },
    "--json": {"action": "store_true", "help": "print JSON, with every finding"},
}


@exiting_on_signal()
def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    if options.size < 1:
        raise UsageError(f"--size must be a number of lines, 1 or more. It is {options.size}.")
    converter = Converter(project)
    batches, unusable = plan_batches(converter, options.size)
    first_steps = FirstSteps(project, converter)
    if options.json:
        _print_json(batches, unusable, first_steps.unformatted)
    else:
        _print_text(batches, unusable, first_steps)
    return Status.PASSED


def _print_json(batches: Sequence[Batch], unusable: Sequence[Finding], unformatted: Sequence[str]) -> None:
    document: dict[str, Any] = {
        "batches": [dataclasses.asdict(batch) for batch in batches],
        "unusable": [dataclasses.asdict(finding) for finding in unusable],
    }
    if unformatted:
        document["unformatted"] = list(unformatted)
    print(json.dumps(document, indent=2))


def _print_text(batches: Sequence[Batch], unusable: Sequence[Finding], first_steps: FirstSteps) -> None:
    for number, batch in enumerate(batches, start=1):
        print(f"Batch {number}: {len(batch.files)} files, {batch.lines} changed lines, {_describe_findings(batch)}")
        args = [_format_path_argument(path) for path in batch.paths]
        print(one_line(f"  cardlane batch apply {shlex.join(args)}"))
    if unusable:
        print("These files stay excluded until you fix them by hand:")
        print_findings(unusable, "text")
    if first_steps.unformatted:
        print("\n".join(first_steps.describe()))
    if batches:
        print(f"{len(batches)} batches. Run their commands in the project's root.")
    elif not first_steps.unformatted:
        print("Nothing is left to convert.")


def _describe_findings(batch: Batch) -> str:
    description = f"{len(batch.findings)} findings would remain"
    if not batch.findings:
        return description
    count_by_rule = Counter(finding.rule for finding in batch.findings)
    counts = ", ".join(f"{count} {rule}" for rule, count in count_by_rule.most_common())
    return f"{description} ({counts})"


def _format_path_argument(path: str) -> str:
    """Write a path so that it can't be taken for an option."""
    if path.startswith("-"):
        return f"./{path}"
    return path
