"""Run ruff's checks, its format check and `cardlane check`, and change nothing. Options after `--` reach ruff."""

import argparse
from collections.abc import Sequence
from typing import Any

from cardlane.config import Project
from cardlane.quality.arguments import RUFF_SYNTAX
from cardlane.quality.lint import lint
from cardlane.quality.path_arguments import split_paths

ARGUMENTS: dict[str, dict[str, Any]] = {
    "paths": {"nargs": "*", "metavar": "PATH", "help": "files or folders; by default the whole project"},
    "--since": {"metavar": "REV", "help": "only the files that this branch has changed since REV"},
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    paths, ruff_options = split_paths([*options.paths, *tool_args], RUFF_SYNTAX)
    return lint(project, paths, options.since, ruff_options)
