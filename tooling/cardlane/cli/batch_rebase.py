"""Rebase the current branch across a batch. Its commits are fixed and formatted before git merges them."""

import argparse
from collections.abc import Sequence
from typing import Any

from cardlane.batches.rebase import rebase_across_batch
from cardlane.config import Project
from cardlane.processes.signals import exiting_on_signal

ARGUMENTS: dict[str, dict[str, Any]] = {
    "onto": {"metavar": "ONTO", "help": "a commit that has the batch, such as main"}
}


@exiting_on_signal()
def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    return rebase_across_batch(project, options.onto)
