"""Build the reports from runs' events, and exit with their status. Several folders make one report."""

import argparse
import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cardlane.cli.storing_durations import store_and_tell
from cardlane.config import Project
from cardlane.errors import UsageError
from cardlane.events import EVENTS_FILE
from cardlane.report.console import Console
from cardlane.report.selection import print_choices
from cardlane.report.summary import report_verdict
from cardlane.results.carry_over import drop_replaced_runs
from cardlane.results.shards import merge_shards
from cardlane.results.verdict import Verdict
from cardlane.store.read_run import read_run
from cardlane.store.run_folder import create_folder, lock_folder, require_no_foreign_reports

ARGUMENTS: dict[str, dict[str, Any]] = {
    "folders": {"nargs": "+", "metavar": "DIR", "type": Path, "help": "a run's folder"},
    "--out": {"metavar": "DIR", "type": Path, "help": "where the reports go; one run's go into its own folder"},
    "--store-durations": {"action": "store_true", "help": "write the runs' measured times to .test_durations"},
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    folders = _list_run_folders(options.folders, options.out)
    with contextlib.ExitStack() as locks:
        for folder in folders:
            if not folder.is_dir():
                raise UsageError(f"{folder} is not a folder.", f"Name the folder that contains a run's {EVENTS_FILE}.")
            locks.enter_context(lock_folder(folder))
        runs = [read_run(folder) for folder in folders]
        latest_runs = drop_replaced_runs(runs)
        verdict = Verdict(merge_shards(latest_runs))

        out = _choose_output_folder(project, folders, options.out)
        if out not in folders:
            locks.enter_context(lock_folder(out))
            _require_nothing_to_lose(out)
        console = Console()
        for run in runs:
            if run not in latest_runs:
                console.say(f"{run.folder} is left out, because the run that resumed it takes its place.")
        print_choices(verdict, console)
        if options.store_durations:
            store_and_tell(project, latest_runs, console, lets_virtual_replace=False)
        return report_verdict(verdict, out, console)


def _list_run_folders(named: Sequence[Path], out: Path | None) -> list[Path]:
    """Return each folder once, and without the output folder of an earlier call."""
    folders = list(dict.fromkeys(folder.resolve() for folder in named))
    if len(folders) > 1 and out and not (out / EVENTS_FILE).exists():
        # The second call of `report runs/* --out runs/all` names `runs/all` as a run.
        return [folder for folder in folders if folder != out.resolve()]
    return folders


def _choose_output_folder(project: Project, folders: Sequence[Path], out: Path | None) -> Path:
    if out:
        return out.resolve()
    if len(folders) == 1:
        return folders[0]
    return create_folder(project.root)


def _require_nothing_to_lose(out: Path) -> None:
    if (out / EVENTS_FILE).exists():
        raise UsageError(f"{out} contains another run, whose reports would be lost.", "Choose another --out.")
    require_no_foreign_reports(out)
