"""Run the unit tests under coverage. Options after `--` reach pytest."""

import argparse
import functools
from collections.abc import Sequence
from typing import Any

from cardlane.config import Project
from cardlane.lanes import require_settings_that_pytest_reads
from cardlane.quality.paths import split_pytest_paths
from cardlane.quality.unit import list_value_options, run_unit_tests

ARGUMENTS: dict[str, dict[str, Any]] = {
    "paths": {"nargs": "*", "metavar": "PATH", "help": "tests, in place of the configured ones"},
    "--since": {"metavar": "REV", "help": "also report the coverage of the lines changed since REV"},
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    ask_pytest = functools.partial(list_value_options, project)
    paths, pytest_options = split_pytest_paths([*options.paths, *tool_args], ask_pytest)
    require_settings_that_pytest_reads([project.root], pytest_options)
    return run_unit_tests(project, paths, options.since, pytest_options)
