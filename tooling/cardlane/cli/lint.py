"""Run ruff's checks and its format check. Words after `--` reach both."""

import argparse
from collections.abc import Sequence
from typing import Any

from cardlane.config import Project
from cardlane.quality.lint import lint

ARGUMENTS: dict[str, dict[str, Any]] = {}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    return lint(project, tool_args)
