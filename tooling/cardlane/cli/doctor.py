"""Show what a run would use, and what is wrong with it."""

import argparse
import dataclasses
import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

from cardlane.adopt.doctor import Report, examine
from cardlane.cli import run
from cardlane.config import Project
from cardlane.errors import Status
from cardlane.text import plain

ARGUMENTS: dict[str, dict[str, Any]] = {
    "--backend": run.ARGUMENTS["--backend"],
    "--python": run.ARGUMENTS["--python"],
    "--json": {"action": "store_true", "help": "print JSON, to attach to a bug report"},
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    report = examine(project, os.environ, options.backend, options.python)
    errors = sum(problem.severity == "error" for problem in report.problems)
    if options.json:
        print(json.dumps(dataclasses.asdict(report), indent=2))
    else:
        for label, value in _rows(report):
            print(plain(f"{label:<17}{value or 'none'}"))
        for problem in report.problems:
            print(plain(f"\n{problem.severity}: {problem.subject}: {problem.cause}\n  cure: {problem.cure}"))
        print(f"\ndoctor: errors {errors}, warnings {len(report.problems) - errors}")
    return Status.ENVIRONMENT if errors else Status.PASSED


def _rows(report: Report) -> Iterator[tuple[str, str | None]]:
    yield "cardlane", f"{report.cardlane or 'not installed'} on {report.platform}"
    yield "backend", report.backend
    yield "driver", report.driver
    yield "CANN", report.cann_home and f"{report.cann or 'unknown'} in {report.cann_home}"
    yield "cards", str(len(report.cards))
    for card in report.cards:
        state = (card.busy or "free") + ("" if card.visible else "; not visible")
        yield f"  {card.id}", f"{card.name} ({card.family}), {state}"
    yield "lease folder", report.lease_folder
    for target in report.targets:
        yield "target Python", f"{target.python_version} at {target.python}"
        yield from ((f"  {name}", version) for name, version in target.packages.items())
