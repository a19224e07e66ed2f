"""Show what a run would use, and what is wrong with it."""

import argparse
import dataclasses
import json
import os
from collections.abc import Sequence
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

_LABEL_WIDTH = 17


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    report = examine(project, os.environ, options.backend, options.python)
    errors = sum(problem.severity == "error" for problem in report.problems)
    if options.json:
        print(json.dumps(dataclasses.asdict(report), indent=2))
    else:
        _print_report(report)
        print(f"\ndoctor: errors {errors}, warnings {len(report.problems) - errors}")
    if errors:
        return Status.ENVIRONMENT
    return Status.PASSED


def _print_report(report: Report) -> None:
    _print_row("cardlane", f"{report.cardlane or 'not installed'} on {report.platform}")
    _print_row("backend", report.backend)
    _print_row("driver", report.driver)
    if report.cann_home:
        _print_row("CANN", f"{report.cann or 'unknown'} in {report.cann_home}")
    else:
        _print_row("CANN", None)
    _print_row("ATB", report.atb_home)

    _print_row("cards", str(len(report.cards)))
    for card in report.cards:
        state = card.busy or "free"
        if not card.visible:
            state += "; not visible"
        _print_row(f"  {card.id}", f"{card.name} ({card.family}), {state}")
    _print_row("lease folder", report.lease_folder)

    for target in report.targets:
        _print_row("target Python", f"{target.python_version} at {target.python}")
        for name, version in target.packages.items():
            _print_row(f"  {name}", version)

    for problem in report.problems:
        print(plain(f"\n{problem.severity}: {problem.subject}: {problem.cause}\n  cure: {problem.cure}"))


def _print_row(label: str, value: str | None) -> None:
    print(plain(f"{label:<{_LABEL_WIDTH}}{value or 'none'}"))
