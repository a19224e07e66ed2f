"""Run mypy once for each target and Python version. Options after `--` reach mypy."""

import argparse
from collections.abc import Sequence
from typing import Any

from cardlane.config import Project
from cardlane.quality.arguments import MYPY_SYNTAX
from cardlane.quality.path_arguments import split_paths
from cardlane.quality.typecheck import typecheck

ARGUMENTS: dict[str, dict[str, Any]] = {
    "paths": {"nargs": "*", "metavar": "PATH", "help": "targets, in place of the configured ones"},
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    paths, mypy_options = split_paths([*options.paths, *tool_args], MYPY_SYNTAX)
    return typecheck(project, paths, mypy_options)
