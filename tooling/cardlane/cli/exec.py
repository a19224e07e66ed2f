"""Run the command after `--` under a lease, with this terminal, and return its status."""

import argparse
import os
import shlex
from collections.abc import Sequence
from typing import Any

from cardlane.cli.options import WAIT, card_count, require_linux, seconds_to_wait
from cardlane.config import Lane, Project
from cardlane.errors import UsageError

ARGUMENTS: dict[str, dict[str, Any]] = {
    "--cards": {"metavar": "N", "type": card_count, "help": "how many cards to lease; required without --lane"},
    "--lane": {"metavar": "NAME", "help": "with this lane's cards, chip, Python, variables and folder"},
    "--variant": {"metavar": "NAME", "help": "with the variables and cards of this variant of the lane"},
    "--any-chip": {"action": "store_true", "help": "allow another chip than the lane's"},
    **WAIT,
    "--backend": {
        "choices": ("ascend", "virtual"),
        "help": "real cards, unless `virtual` is named; with --lane, chosen as for `run`",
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
    from cardlane.runner.exec_command import ExecRequest, execute
    from cardlane.runner.exec_lane import resolve_lane

    _check_options(options, tool_args)
    lane = None
    cards = options.cards
    if options.lane is not None:
        lane = resolve_lane(project, options.lane, options.variant, options.cards)
        cards = lane.cards
    container = None
    if options.image is not None:
        container = Container(options.image, options.engine, options.engine_args, project.root)
    request = ExecRequest(
        project=project,
        command=tool_args,
        cards=cards,
        backend=options.backend or _choose_backend(project, lane),
        wait=seconds_to_wait(options.wait),
        container=container,
        lane=lane,
        any_chip=options.any_chip,
    )
    return execute(request)


def _choose_backend(project: Project, lane: Lane | None) -> str:
    from cardlane.backends import default_backend

    if lane is None:
        return "ascend"
    return default_backend(project, os.environ, [lane.python])


def _check_options(options: argparse.Namespace, tool_args: Sequence[str]) -> None:
    if options.lane is None and options.cards is None:
        raise UsageError("`cardlane exec` needs --cards or --lane.")
    if options.lane is None and (options.variant is not None or options.any_chip):
        raise UsageError("--variant and --any-chip need --lane.")
    if options.lane is not None and options.image is not None:
        raise UsageError("--lane doesn't go with --image, because a container has its own Python and variables.")
    if not tool_args:
        raise UsageError(
            "`cardlane exec` needs a command after `--`.", "For example: `cardlane exec --cards 2 -- pytest --pdb`."
        )
    if options.image is None and (options.engine or options.engine_args):
        raise UsageError("--engine and --engine-args need --image.")
    if options.image is not None and options.backend == "virtual":
        raise UsageError("--image needs real cards, so it doesn't go with --backend virtual.")
