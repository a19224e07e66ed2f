"""Run the unit tests under coverage. Options after `--` reach pytest."""

import argparse
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cardlane.cli.options import LIST, ROW
from cardlane.config import Project
from cardlane.errors import Status, UsageError
from cardlane.lanes import require_settings_that_pytest_reads
from cardlane.lanes.tests_from import read_live_entries
from cardlane.quality.path_arguments import split_pytest_paths
from cardlane.quality.unit import UnitResult, list_value_options, run_unit_tests
from cardlane.quality.unit_list import UnitChoice, choose_unit_tests
from cardlane.quality.unit_run_folder import UnitRunFolder
from cardlane.runner.matrix_row import Row, decode_row
from cardlane.store.run_folder import claim_folder

ARGUMENTS: dict[str, dict[str, Any]] = {
    "paths": {"nargs": "*", "metavar": "PATH", "help": "tests, in place of the configured ones"},
    "--since": {"metavar": "REV", "help": "also report the coverage of the lines changed since REV"},
    **LIST,
    **ROW,
    "--out": {"metavar": "DIR", "type": Path, "help": "for --row: a folder with the result, for `cardlane report`"},
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    _check_options(options)
    row = None
    if options.row is not None:
        row = _read_unit_row(options.row)
    if row is None or options.out is None:
        result = _run(project, options, tool_args, row)
    else:
        with claim_folder(project.root, options.out.absolute()) as folder:
            run_folder = UnitRunFolder(folder)
            run_folder.start(row.shard, row.label)
            result = _run(project, options, tool_args, row)
            run_folder.finish(result.status, result.summary)
    print(result.summary)
    return result.status


def _check_options(options: argparse.Namespace) -> None:
    if options.allow_stale and options.tests_from is None:
        raise UsageError("--allow-stale is for --tests-from.")
    if options.out is not None and options.row is None:
        raise UsageError("--out is for --row.")
    if options.tests_from is not None and options.row is not None:
        raise UsageError("A row has its own selection, so --row can't go with --tests-from.")


def _read_unit_row(text: str) -> Row:
    row = decode_row(text)
    if row.lane is not None:
        raise UsageError(f"This is a row of lane {row.lane!r}.", "Run it with `cardlane run --row`.")
    return row


def _run(project: Project, options: argparse.Namespace, tool_args: Sequence[str], row: Row | None) -> UnitResult:
    ask_pytest = functools.partial(list_value_options, project)
    paths, pytest_options = split_pytest_paths([*options.paths, *tool_args], ask_pytest)
    require_settings_that_pytest_reads([project.root], pytest_options)
    if paths and (row or options.tests_from):
        raise UsageError("With --tests-from or --row, `unit` takes no other paths.")

    if options.tests_from is not None:
        entries, stale = read_live_entries(options.tests_from, project.root, allows_stale=options.allow_stale)
        choice = choose_unit_tests(project, entries, stale, str(options.tests_from))
    elif row and row.unit_entries:
        choice = choose_unit_tests(project, row.unit_entries, (), "The row")
    else:
        return run_unit_tests(project, paths, options.since, pytest_options)
    result = _run_choice(project, choice, options.since, pytest_options)
    return UnitResult(result.status, "; ".join([result.summary, *choice.list_remarks()]))


def _run_choice(project: Project, choice: UnitChoice, since: str | None, pytest_options: Sequence[str]) -> UnitResult:
    if choice.targets:
        return run_unit_tests(project, choice.targets, since, pytest_options)
    if choice.left_to_lanes:
        return UnitResult(Status.PASSED, "unit: nothing to run, because the list has no unit test")
    return UnitResult(Status.NOTHING_RAN, "unit: no test ran")
