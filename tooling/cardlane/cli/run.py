"""Run lanes of end-to-end tests on free cards. Words after `--` reach pytest."""

import argparse
import dataclasses
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cardlane import events
from cardlane.cli.options import (
    TESTS,
    WAIT,
    Choice,
    card_count,
    choose,
    count,
    require_linux,
    seconds_to_wait,
    share_of,
)
from cardlane.config import Project
from cardlane.lanes import Job, require_settings_that_pytest_reads, split_pytest_args
from cardlane.lanes.durations import estimates, read_durations
from cardlane.report.console import Console
from cardlane.report.terminal import Terminal
from cardlane.results.run import RunResult
from cardlane.results.verdict import Verdict
from cardlane.runner.request import RunRequest
from cardlane.store.history import History, learn, read_history, store_durations
from cardlane.store.run_folder import RunFolder, claimed_folder, log_name

WIDENS_COLLECTION = re.compile(r"--doctest-(modules|glob)|(-o|--override-ini=)?(python_files|norecursedirs)=")


def python_from_here(word: str) -> str:
    """A path counts from where the user stands; a bare name is looked up on PATH later."""
    return os.path.abspath(os.path.expanduser(word)) if os.sep in word or os.path.exists(word) else word


ARGUMENTS: dict[str, dict[str, Any]] = {
    **TESTS,
    "--backend": {"choices": ("ascend", "virtual"), "help": "real cards, or a stand-in for them on the CPU"},
    "--python": {"metavar": "PATH", "type": python_from_here, "help": "the Python that tests run on"},
    "--out": {"metavar": "DIR", "type": Path, "help": "the folder for events, logs and reports"},
    **WAIT,
    "--max-cards": {"metavar": "N", "type": card_count, "help": "use no more cards than this at once"},
    "--any-chip": {"action": "store_true", "help": "run a lane on another chip than its own"},
    "--suite": {"action": "append", "metavar": "NAME", "help": "run a shipped suite alone: hccl, aclgraph or lora"},
    "--retries": {"metavar": "N", "type": count, "default": 0, "help": "run a failed test up to N more times"},
    "--maxfail": {"metavar": "N", "type": count, "help": "stop the whole run after N failures"},
    "--last-failed": {"action": "store_true", "help": "only the tests that failed when they last ran here"},
    "--coverage": {"action": "store_true", "help": "keep each job's coverage, with all its ranks"},
    "--store-durations": {"action": "store_true", "help": "write the measured times to .test_durations"},
    "--ray": {"metavar": "ADDRESS", "help": "spread the jobs over the hosts of this Ray cluster"},
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    require_linux("run")
    from cardlane.backends import default_backend

    with claimed_folder(project.root, options.out and options.out.absolute()) as folder:
        selection, pytest_args = split_pytest_args(tool_args, project.root)
        choice = choose(project, options, selection, options.suite or ())
        starts = (job.folder or os.path.dirname(job.file) for job in choice.jobs if not job.is_suite)
        require_settings_that_pytest_reads((project.root / start for start in starts), pytest_args)
        pythons = (options.python or lane.python for lane in choice.lanes)
        backend = options.backend or ("ascend" if options.ray else default_backend(project, os.environ, pythons))
        choice = share_of(choice, project, options, backend)
        history, lines = read_history(project.root, backend), Console()
        for word in filter(WIDENS_COLLECTION.match, pytest_args):
            lines.say(f"Warning: {word} adds no file to a lane. Name such files in the lane's `paths`.")
        if options.last_failed:
            choice = _last_failed(choice, history, lines)
        request = RunRequest(
            project=project,
            lanes=choice.lanes,
            jobs=choice.jobs,
            seconds=estimates(choice.jobs, read_durations(project.root), history.measured(project.root)),
            lanes_are_named=choice.lanes_are_named,
            pytest_args=pytest_args,
            backend=backend,
            python=options.python,
            wait=seconds_to_wait(options),
            max_cards=options.max_cards,
            any_chip=options.any_chip,
            retries=options.retries,
            maxfail=options.maxfail or None,
            coverage=options.coverage,
            ray=options.ray,
        )
        planned = tuple(
            _planned(job, seconds, request) for job, seconds in zip(choice.jobs, request.seconds, strict=True)
        )
        is_selective = selection.filters_tests or any(job.keep for job in choice.jobs)
        names = tuple(lane.name for lane in choice.lanes)
        started = events.RunStarted(backend, names, planned, is_selective, shard=choice.shard)
        return _carry_out(request, started, folder, lines, options.store_durations)


def _carry_out(request: RunRequest, started: events.RunStarted, folder: RunFolder, lines: Console, stores: bool) -> int:
    from cardlane.processes.signals import Interrupts
    from cardlane.report.summary import conclude
    from cardlane.runner.run import run

    results, board = RunResult(folder.path), None
    if sys.stdout.isatty() and os.environ.get("TERM") not in ("dumb", "unknown"):
        from cardlane.report.live_table import LiveTable

        board = LiveTable(results)
    terminal = Terminal(results, lines, board)

    def emit(event: events.Event) -> None:
        folder.record(event)
        results.add(event)
        terminal.show(event)

    with Interrupts().caught() as interrupts:
        emit(started)
        try:
            run(request, folder, emit, interrupts)
        finally:
            if board:
                lines.end_line()
                board.close()
        _keep_durations(request, results, lines, stores)
        return conclude(Verdict([results]), folder.path, lines)


def _keep_durations(request: RunRequest, results: RunResult, lines: Console, stores: bool) -> None:
    root, jobs = request.project.root, request.jobs
    try:
        if stores:
            stored = f"{store_durations(root, results, jobs)} of {len(jobs)} jobs"
            lines.say(f"Stored the durations of {stored}. One that failed or ran only some of its tests has none.")
        learn(root, results, jobs)
    except OSError as error:
        lines.say(f"Warning: this run's durations could not be saved: {error}", to_stderr=True)


def _last_failed(choice: Choice, history: History, lines: Console) -> Choice:
    jobs = []
    for job in choice.jobs:
        if tests := history.failed.get(job.lane.name, {}).get(job.file):
            jobs.append(job if job.file in tests else dataclasses.replace(job, keep=tuple(tests)))
    if not jobs:
        lines.say("None of these tests failed when it last ran here, so all of them run.")
    return choice.with_only(jobs) if jobs else choice


def _planned(job: Job, seconds: float, request: RunRequest) -> events.PlannedJob:
    lane, root = job.lane, request.project.root
    is_configured = lane.name in request.project.lanes
    # Under pipx and uvx there is no `cardlane` to call.
    through_nox = is_configured and "NOX_CURRENT_SESSION" in os.environ and not shutil.which("cardlane")
    words = (
        ["nox", "-s", f"e2e-{lane.name}", "--"] if through_nox else ["cardlane", "run", *[lane.name] * is_configured]
    )
    words += ["--suite", Path(job.file).stem.removeprefix("test_")] if job.is_suite else []
    words += ["--backend", request.backend] if request.backend == "virtual" else []
    words += ["--python", request.python] if request.python else []
    words += ["--ray", request.ray] if request.ray else []
    words += ["--any-chip"] * request.any_chip + ["--", *request.pytest_args]
    path = None if job.is_suite else os.path.relpath(root / job.file)
    return events.PlannedJob(
        lane.name, job.file, lane.cards, log_name(job), job.skip_reason, seconds, tuple(words), path, job.all_needs_card
    )
