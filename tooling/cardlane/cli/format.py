"""Apply ruff's safe fixes and format, until nothing changes. Options after `--` reach `ruff check`."""

import argparse
from collections.abc import Sequence
from typing import Any

from cardlane.cli import batch_apply, lint
from cardlane.config import Project
from cardlane.errors import UsageError
from cardlane.processes.signals import exiting_on_signal
from cardlane.quality.arguments import RUFF_SYNTAX
from cardlane.quality.format import format_files
from cardlane.quality.path_arguments import split_paths

ARGUMENTS: dict[str, dict[str, Any]] = {
    **batch_apply.ARGUMENTS,
    **lint.ARGUMENTS,
    "--batch": {"action": "store_true", "help": "do what `cardlane batch apply` does, with its options"},
}


@exiting_on_signal()
def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    if options.batch:
        return _apply_batch(project, options, tool_args)
    if options.dry_run or options.signoff:
        raise UsageError(
            "--dry-run and --signoff work only with --batch.", "`cardlane lint` shows what `format` would change."
        )
    paths, ruff_options = split_paths([*options.paths, *tool_args], RUFF_SYNTAX)
    return format_files(project, paths, options.since, ruff_options)


def _apply_batch(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    # A nox session passes its paths as the tool's arguments.
    options.paths += tool_args
    has_ruff_options = any(arg.startswith("-") for arg in tool_args)
    if not options.paths or options.since or has_ruff_options:
        raise UsageError("--batch takes the batch's paths, --dry-run and --signoff, and nothing else.")
    return batch_apply.main(project, options, ())
