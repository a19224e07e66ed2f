"""Cut the files that ruff still excludes into reviewable batches, along folders."""

import argparse
import dataclasses
import json
import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any

from cardlane.batches.plan import Batch, plan
from cardlane.config import Project
from cardlane.errors import Status, UsageError
from cardlane.findings import print_findings
from cardlane.text import one_line

ARGUMENTS: dict[str, dict[str, Any]] = {
    "--size": {"type": int, "default": 2000, "metavar": "LINES", "help": "the most changed lines in a batch; 2000"},
    "--json": {"action": "store_true", "help": "print JSON, with every finding"},
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    if options.size < 1:
        raise UsageError(f"--size is a number of lines, 1 or more, and not {options.size}.")
    batches, unusable = plan(project, options.size)
    if options.json:
        as_dicts = {"batches": map(dataclasses.asdict, batches), "unusable": map(dataclasses.asdict, unusable)}
        print(json.dumps({name: list(items) for name, items in as_dicts.items()}, indent=2))
        return Status.PASSED
    for number, batch in enumerate(batches, start=1):
        print(f"Batch {number}: {len(batch.files)} files, {batch.lines} changed lines, {_remainder(batch)}")
        print(
            one_line(f"  cardlane batch apply {shlex.join('./' * path.startswith('-') + path for path in batch.paths)}")
        )
    if unusable:
        print("These files stay excluded until a person mends them:")
        print_findings(unusable, "text")
    print(
        f"{len(batches)} batches. Run their commands at the project's root."
        if batches
        else "Nothing is left to convert."
    )
    return Status.PASSED


def _remainder(batch: Batch) -> str:
    rules = ", ".join(f"{count} {rule}" for rule, count in Counter(it.rule for it in batch.findings).most_common())
    return f"{len(batch.findings)} findings would remain" + (f" ({rules})" if rules else "")
