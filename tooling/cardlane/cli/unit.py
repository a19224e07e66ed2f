"""Run the unit tests under coverage. Words after `--` reach pytest."""

import argparse
from collections.abc import Sequence
from typing import Any

from cardlane.config import Project
from cardlane.quality.unit import unit

ARGUMENTS: dict[str, dict[str, Any]] = {}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    return unit(project, tool_args)
