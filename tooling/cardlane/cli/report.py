"""Build the reports from runs' events, and exit with their status. Several folders make one report."""

import argparse
import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cardlane.config import Project
from cardlane.errors import UsageError
from cardlane.events import EVENTS_FILE
from cardlane.report.console import Console
from cardlane.report.summary import conclude
from cardlane.results.verdict import Verdict
from cardlane.store.read_run import read_run, with_every_shard
from cardlane.store.run_folder import locked, new_folder, require_no_foreign_reports

ARGUMENTS: dict[str, dict[str, Any]] = {
    "folders": {"nargs": "+", "metavar": "DIR", "type": Path, "help": "a run's folder"},
    "--out": {"metavar": "DIR", "type": Path, "help": "where the reports go; one run's go into its own folder"},
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    folders = list(dict.fromkeys(folder.resolve() for folder in options.folders))
    if len(folders) > 1 and options.out and not (options.out / EVENTS_FILE).exists():
        # As in `report runs/* --out runs/all`, the second time.
        folders = [folder for folder in folders if folder != options.out.resolve()]
    with contextlib.ExitStack() as locks:
        for folder in folders:
            if not folder.is_dir():
                raise UsageError(f"{folder} is no folder.", f"Name the one that holds a run's {EVENTS_FILE}.")
            locks.enter_context(locked(folder))
        runs = [read_run(folder) for folder in folders]
        verdict = Verdict(with_every_shard(runs))
        out = options.out.resolve() if options.out else folders[0] if len(folders) == 1 else new_folder(project.root)
        if out not in folders:
            locks.enter_context(locked(out))
            if (out / EVENTS_FILE).exists():
                raise UsageError(f"{out} holds another run, whose reports would be lost.", "Choose another --out.")
            require_no_foreign_reports(out)
        return conclude(verdict, out, Console())
