"""Carry the current branch across a batch, by fixing and formatting its commits before they are merged."""

import argparse
from collections.abc import Sequence
from typing import Any

from cardlane.batches.rebase import rebase
from cardlane.config import Project

ARGUMENTS: dict[str, dict[str, Any]] = {
    "onto": {"metavar": "ONTO", "help": "a commit that has the batch, such as main"}
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    return rebase(project, options.onto)
