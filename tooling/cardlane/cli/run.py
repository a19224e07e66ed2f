"""Run lanes of end-to-end tests on free cards. Words after `--` reach pytest."""

import argparse
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cardlane.config import Project
from cardlane.errors import HostError, tell
from cardlane.events import Event, RunFinished
from cardlane.lanes import choose_lanes, jobs_of, narrow, split_pytest_args, unmatched_entries

DEFAULT_WAIT_SECONDS = 600


def seconds(word: str) -> float:
    if not (value := float(word)) >= 0:
        raise argparse.ArgumentTypeError(f"{word!r} is not 0 or more seconds")
    return value


def card_count(word: str) -> int:
    if (value := int(word)) < 1:
        raise argparse.ArgumentTypeError(f"{word!r} is not 1 or more cards")
    return value


def python_from_here(word: str) -> str:
    """A path counts from where the user stands; a bare name is looked up on PATH later."""
    return os.path.abspath(os.path.expanduser(word)) if os.sep in word or os.path.exists(word) else word


ARGUMENTS: dict[str, dict[str, Any]] = {
    "lanes": {"nargs": "*", "metavar": "LANE", "help": "without one, every default lane that fits this host"},
    "--backend": {"choices": ("ascend", "virtual"), "help": "real cards, or a stand-in for them on the CPU"},
    "--python": {"metavar": "PATH", "type": python_from_here, "help": "the Python that tests run on"},
    "--out": {"metavar": "DIR", "type": Path, "help": "the folder for events, logs and reports"},
    "--wait": {"metavar": "SECONDS", "type": seconds, "help": "for busy cards; 600, or without end on a terminal"},
    "--max-cards": {"metavar": "N", "type": card_count, "help": "use no more cards than this at once"},
    "--any-chip": {"action": "store_true", "help": "run a lane on another chip than its own"},
    "--suite": {"action": "append", "metavar": "NAME", "help": "run a shipped suite alone: hccl, aclgraph or lora"},
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    if sys.platform != "linux":
        raise HostError(f"`cardlane run` needs Linux, and this is {sys.platform}.", "Use a Linux container or WSL 2.")
    from cardlane.report.junit import write_junit
    from cardlane.report.results import Results
    from cardlane.report.terminal import Terminal
    from cardlane.runner.folder import JUNIT, claimed_folder
    from cardlane.runner.interrupts import Interrupts
    from cardlane.runner.loop import Request, run

    with claimed_folder(project.root, options.out and options.out.absolute()) as folder:
        lanes = choose_lanes(project, options.lanes, options.suite or ())
        selection, pytest_args = split_pytest_args(tool_args, project.root)
        every_job = jobs_of(project, lanes)
        jobs = narrow(every_job, selection)
        for warning in unmatched_entries(lanes, every_job):
            tell(warning)
        kept = {job.lane.name for job in jobs}
        selectable = {lane.name for lane in lanes} if selection.wanted else {job.lane.name for job in every_job}
        default_wait = math.inf if sys.stdout.isatty() else DEFAULT_WAIT_SECONDS
        request = Request(
            project=project,
            lanes=[lane for lane in lanes if lane.name in kept or lane.name not in selectable],
            jobs=jobs,
            lanes_are_named=bool(options.lanes or options.suite or selection.wanted),
            pytest_args=pytest_args,
            filters_tests=selection.filters_tests,
            backend=options.backend,
            python=options.python,
            wait=default_wait if options.wait is None else options.wait,
            max_cards=options.max_cards,
            any_chip=options.any_chip,
        )
        results = Results()
        terminal = Terminal(results, folder.path)

        def emit(event: Event) -> None:
            folder.record(event)
            results.add(event)
            if isinstance(event, RunFinished):
                write_junit(results, folder.path / JUNIT)
            terminal.show(event)

        with Interrupts().caught() as interrupts:
            run(request, folder.path, emit, interrupts)
        return results.status
