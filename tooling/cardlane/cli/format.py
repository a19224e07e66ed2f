"""Apply ruff's safe fixes and format, until nothing changes. Options after `--` reach `ruff check`."""

import argparse
from collections.abc import Sequence
from typing import Any

from cardlane.cli import batch_apply, lint
from cardlane.config import Project
from cardlane.errors import UsageError
from cardlane.quality.format import format_files
from cardlane.quality.scope import RUFF_PATH_OPTIONS
from cardlane.quality.words import split_paths

ARGUMENTS: dict[str, dict[str, Any]] = {
    **batch_apply.ARGUMENTS,
    **lint.ARGUMENTS,
    "--batch": {"action": "store_true", "help": "be `cardlane batch apply`, with its options"},
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    if options.batch:
        options.paths += tool_args
        if not options.paths or options.since or any(word.startswith("-") for word in tool_args):
            raise UsageError("--batch takes the batch's paths, --dry-run and --signoff, and nothing else.")
        return batch_apply.main(project, options, ())
    if options.dry_run or options.signoff:
        raise UsageError(
            "--dry-run and --signoff go with --batch.", "`cardlane lint` shows what `format` would change."
        )
    paths, ruff_options = split_paths([*options.paths, *tool_args], RUFF_PATH_OPTIONS)
    return format_files(project, paths, options.since, ruff_options)
