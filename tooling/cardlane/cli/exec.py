"""Run the command after `--` under a lease, with this terminal, and return its status."""

import argparse
import shlex
from collections.abc import Sequence
from typing import Any

from cardlane.cli.options import WAIT, card_count, require_linux, seconds_to_wait
from cardlane.config import Project
from cardlane.errors import UsageError

ARGUMENTS: dict[str, dict[str, Any]] = {
    "--cards": {"metavar": "N", "type": card_count, "required": True, "help": "how many cards to lease"},
    **WAIT,
    "--backend": {
        "choices": ("ascend", "virtual"),
        "default": "ascend",
        "help": "real cards, unless `virtual` is named",
    },
    "--image": {"metavar": "IMAGE", "help": "run it in a container of this image, on the leased cards"},
    "--engine": {"metavar": "PROGRAM", "help": "the container client; by default docker, else podman"},
    "--engine-args": {
        "metavar": "WORDS",
        "type": shlex.split,
        "default": [],
        "help": "more options for the engine's `run`, as in --engine-args='--volume /data:/data'",
    },
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    require_linux("exec")
    from cardlane.runner.container import Container
    from cardlane.runner.exec_command import execute

    if not tool_args:
        raise UsageError(
            "`cardlane exec` needs a command after `--`.", "For example: `cardlane exec --cards 2 -- pytest --pdb`."
        )
    if options.image is None and (options.engine or options.engine_args):
        raise UsageError("--engine and --engine-args need --image.")
    if options.image is not None and options.backend == "virtual":
        raise UsageError("--image needs real cards, so it doesn't go with --backend virtual.")
    container = None
    if options.image is not None:
        container = Container(options.image, options.engine, options.engine_args, project.root)
    return execute(project, tool_args, options.cards, options.backend, seconds_to_wait(options.wait), container)
