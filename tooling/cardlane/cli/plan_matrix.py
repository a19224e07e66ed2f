"""`cardlane plan --format github`: print a job matrix, and leave what a workflow and its report need."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cardlane.cli.options import MOST_SHARDS, label, seconds
from cardlane.config import Project
from cardlane.errors import UsageError, tell
from cardlane.events import LaneLeftOut
from cardlane.phrases import counted
from cardlane.runner.choose import Choice
from cardlane.runner.matrix import Entry, MatrixRequest, build_matrix, format_matrix
from cardlane.runner.matrix_folder import list_lanes_without_a_row, write_matrix_folder
from cardlane.store.run_folder import RunFolder
from cardlane.text import one_line

MATRIX_ARGUMENTS: dict[str, dict[str, Any]] = {
    "--shards": {"metavar": "N", "type": int, "help": "in a matrix, cut each lane into up to N rows"},
    "--shard-seconds": {"metavar": "SECONDS", "type": seconds, "help": "or into rows that take no longer than this"},
    "--unit": {"action": "store_true", "help": "add a row for all unit tests"},
    "--label": {
        "metavar": "TEXT",
        "type": label,
        "action": "append",
        "dest": "labels",
        "help": "make the rows once for each label",
    },
    "--out": {"metavar": "DIR", "type": Path, "help": "a folder for `report`, with the rows and all that no row runs"},
    "--github-output": {"metavar": "FILE", "type": Path, "help": "append the step outputs `matrix` and `empty` to it"},
}


def check_matrix_options(options: argparse.Namespace, *, is_matrix: bool) -> None:
    """Refuse the options that don't go with a matrix, or that need one."""
    shards = options.shards
    if shards is not None and (not 1 <= shards <= MOST_SHARDS or (shards > 1 and not is_matrix)):
        raise UsageError(
            f"--shards takes 1 to {MOST_SHARDS}, and is for --format github.", "To plan one shard, use --shard I/N."
        )
    if options.shard_seconds == 0:
        raise UsageError("--shard-seconds must be more than 0.")
    if is_matrix:
        if options.shard:
            raise UsageError(
                "A matrix contains every shard, so --format github takes no --shard.", "Cut lanes with --shards N."
            )
        if options.row is not None:
            raise UsageError("--format github takes no --row.", "To see the jobs of a row, plan it with --cards N.")
        return
    for option, settings in MATRIX_ARGUMENTS.items():
        name = settings.get("dest", option.removeprefix("--").replace("-", "_"))
        if option != "--shards" and getattr(options, name):
            raise UsageError(f"{option} is for --format github.")


def make_matrix_request(
    options: argparse.Namespace, pytest_args: Sequence[str], *, is_selective: bool
) -> MatrixRequest:
    """Turn the options into a request."""
    return MatrixRequest(
        backend=options.backend,
        pytest_args=pytest_args,
        is_selective=is_selective,
        most_shards=options.shards,
        shard_seconds=options.shard_seconds,
        labels=[text for text in options.labels or () if text],
        runs_all_unit_tests=options.unit,
    )


def print_matrix(
    project: Project,
    choice: Choice,
    request: MatrixRequest,
    left_out: Sequence[LaneLeftOut],
    folder: RunFolder | None,
    github_output: Path | None,
) -> None:
    """Print the matrix on stdout, and tell the user what has no row."""
    fitting = choice.without(left_out)
    entries = build_matrix(project, fitting, request)
    text = format_matrix(entries)
    if folder is not None:
        write_matrix_folder(folder, project, choice, request, entries, left_out)
    if github_output is not None:
        with open(github_output, "a", encoding="utf-8") as outputs:
            outputs.write(f"matrix={text}\nempty={json.dumps(not entries)}\n")
    _tell_what_has_no_row(fitting, entries, is_in_report=folder is not None)
    print(text)


def _tell_what_has_no_row(choice: Choice, entries: Sequence[Entry], *, is_in_report: bool) -> None:
    unaffected_lanes = {job.lane for job in choice.unaffected}
    for lane in list_lanes_without_a_row(choice, entries):
        if lane.name in unaffected_lanes:
            continue
        warning = f"Warning: lane {lane.name} has no test that can run, so it gets no row."
        if not is_in_report:
            warning += " For a report that counts it, give `cardlane report` the folder of --out too."
        tell(warning)
    if choice.since is not None:
        unaffected = counted(len(choice.unaffected), "job")
        tell(one_line(f"Leaving out {unaffected} that the changes since {choice.since} can't affect."))
    if not entries:
        tell("The matrix is empty: there is nothing to run.")
