"""Take paths off ruff's exclude list, and commit their formatting and their fixes separately."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cardlane.config import Project
from cardlane.processes.signals import exiting_on_signal

ARGUMENTS: dict[str, dict[str, Any]] = {
    "paths": {"nargs": "+", "metavar": "PATH", "help": "files, folders or globs"},
    "--dry-run": {"action": "store_true", "help": "say what would be done, and change nothing"},
    "--signoff": {"action": "store_true", "help": "add a Signed-off-by line to each commit"},
}


@exiting_on_signal()
def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    # Imported late, because the format hook loads this module for its options.
    from cardlane.batches.apply import apply_batch

    paths = [Path(os.path.relpath(path or ".", project.root)).as_posix() for path in options.paths]
    return apply_batch(project, paths, dry_run=options.dry_run, signoff=options.signoff)
