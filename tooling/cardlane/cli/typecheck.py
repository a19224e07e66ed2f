"""Run mypy as the project's config sets it up. Words after `--` reach mypy."""

import argparse
from collections.abc import Sequence
from typing import Any

from cardlane.config import Project
from cardlane.quality.typecheck import typecheck

ARGUMENTS: dict[str, dict[str, Any]] = {}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    return typecheck(project, tool_args)
