"""Run lanes of end-to-end tests on free cards. Words after `--` reach pytest."""

import argparse
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cardlane.cli.choosing import choose_from_options, narrow_from_options, take_row
from cardlane.cli.debugging import can_debug, split_debugger_options
from cardlane.cli.display import Display, choose_output_mode
from cardlane.cli.options import TESTS, WAIT, card_count, count, label, require_linux, seconds_to_wait
from cardlane.cli.storing_durations import store_and_tell
from cardlane.config import Project
from cardlane.errors import UsageError, tell
from cardlane.lanes import require_settings_that_pytest_reads, split_pytest_args
from cardlane.lanes.durations import estimates, read_durations
from cardlane.report.console import Console
from cardlane.report.job_output import OutputMode
from cardlane.results.run import RunResult
from cardlane.results.verdict import Verdict
from cardlane.runner.choose import Choice, keep_last_failed
from cardlane.runner.request import RunRequest
from cardlane.store.history import read_history, update_history
from cardlane.store.resumed_run import ResumedRun, copy_resumed_run
from cardlane.store.run_folder import claim_folder, remove_resumed_run


def python_from_here(word: str) -> str:
    """Make a path absolute, from the user's current folder. A bare name is looked up on PATH later."""
    if os.sep in word or os.path.exists(word):
        return os.path.abspath(os.path.expanduser(word))
    return word


ARGUMENTS: dict[str, dict[str, Any]] = {
    **TESTS,
    "--backend": {"choices": ("ascend", "virtual"), "help": "real cards, or a stand-in for them on the CPU"},
    "--python": {"metavar": "PATH", "type": python_from_here, "help": "the Python that tests run on"},
    "--out": {"metavar": "DIR", "type": Path, "help": "the folder for events, logs and reports"},
    "--label": {"metavar": "TEXT", "type": label, "help": "tells this run from others of the same jobs in a report"},
    **WAIT,
    "--max-cards": {"metavar": "N", "type": card_count, "help": "use no more cards than this at once"},
    "--any-chip": {"action": "store_true", "help": "run a lane on another chip than its own"},
    "--suite": {"action": "append", "metavar": "NAME", "help": "run a shipped suite alone: hccl, aclgraph or lora"},
    "--retries": {"metavar": "N", "type": count, "default": 0, "help": "run a failed test up to N more times"},
    "--maxfail": {"metavar": "N", "type": count, "help": "stop the whole run after N failures"},
    "--last-failed": {"action": "store_true", "help": "only the tests that failed when they last ran here"},
    "--resume": {"metavar": "DIR", "type": Path, "help": "only what didn't pass in that run of the same code"},
    "--stream": {"action": "store_true", "help": "show all that the jobs print, as they print it"},
    "--pdb": {"action": "store_true", "help": "start pdb at each failure; one job at a time, with no timeout"},
    "--trace": {"action": "store_true", "help": "as --pdb, but start pdb at the beginning of each test"},
    "--coverage": {"action": "store_true", "help": "keep each job's coverage, with all its ranks"},
    "--store-durations": {"action": "store_true", "help": "write the measured times to .test_durations"},
    "--ray": {"metavar": "ADDRESS", "help": "spread the jobs over the hosts of this Ray cluster"},
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    require_linux("run")
    from cardlane.runner.pytest_help import asks_for_help, show_pytest_help

    out = None
    if options.out:
        out = options.out.absolute()
        _require_record_to_survive(out, options.coverage_from or ())
    console = Console()
    resumed = None

    def read_resumed_run(folder: Path) -> None:
        nonlocal resumed
        resumed = _read_resumed_run(options, folder)

    # The folder is claimed first, so that an earlier green report doesn't survive a run that fails to start.
    with claim_folder(project.root, out, read_resumed_run) as folder:
        request = _build_request(project, options, tool_args, folder.path, console)
        if asks_for_help(request.pytest_args, request.jobs):
            status = show_pytest_help(request)
            tell("`cardlane run --help` lists cardlane's own options.")
            return status
        mode = choose_output_mode(request.pytest_args, stream=options.stream or bool(request.debugger_options))
        request = dataclasses.replace(request, shows_output=mode != "quiet", resumed=resumed)
        return _run_and_report(request, console, mode, stores_durations=options.store_durations)


def _require_record_to_survive(out: Path, record_folders: Sequence[Path]) -> None:
    """Refuse to write into the folder of the record. A run clears its folder before it chooses its jobs."""
    if any(folder.resolve() == out.resolve() for folder in record_folders):
        raise UsageError(
            f"--out and --coverage-from both name {out}, so the run would delete its record.", "Choose another --out."
        )


def _read_resumed_run(options: argparse.Namespace, folder: Path) -> ResumedRun | None:
    """Read the run that `--resume` names, and keep a copy of it in the new run's folder."""
    if options.resume and not options.ray:
        return copy_resumed_run(options.resume, folder)
    remove_resumed_run(folder)
    if options.resume:
        return ResumedRun(str(options.resume), problem="A run with --ray has no fingerprint to compare.")
    return None


def _build_request(
    project: Project, options: argparse.Namespace, tool_args: Sequence[str], folder: Path, console: Console
) -> RunRequest:
    """Turn the command line into a request."""
    tool_args = take_row(project, options, tool_args)
    debugger_options, tool_args = split_debugger_options(tool_args, pdb=options.pdb, trace=options.trace)
    has_terminal = can_debug(debugger_options, options.ray)
    selection, pytest_args = split_pytest_args(tool_args, project.root)
    choice = choose_from_options(project, options, selection, pytest_args)
    require_settings_that_pytest_reads(choice.list_start_folders(project.root), pytest_args)
    backend = _choose_backend(project, options, choice)
    choice = narrow_from_options(choice, project, options, backend, pytest_args)

    history = read_history(project.root, backend)
    if options.last_failed or selection.last_failed:
        failed = keep_last_failed(choice, history.failed)
        if failed.jobs:
            choice = failed
        else:
            console.say("None of these tests failed when it last ran here, so all of them run.")

    return RunRequest(
        project=project,
        lanes=choice.lanes,
        jobs=choice.jobs,
        seconds=estimates(choice.jobs, read_durations(project.root), history.measured(project.root)),
        backend=backend,
        folder=folder,
        env=os.environ,
        lanes_are_named=choice.lanes_are_named,
        is_selective=selection.filters_tests or any(job.keep for job in choice.jobs),
        shard=choice.shard,
        pytest_args=pytest_args,
        python=options.python,
        wait=seconds_to_wait(options.wait),
        max_cards=options.max_cards,
        any_chip=options.any_chip,
        retries=options.retries,
        maxfail=options.maxfail or None,
        coverage=options.coverage,
        ray=options.ray,
        has_terminal=has_terminal,
        debugger_options=debugger_options,
        taken_by_other_lanes=choice.taken_by_other_lanes,
        since=choice.since,
        unaffected=choice.unaffected,
        left_to_unit=choice.left_to_unit,
        stale_entries=choice.stale_entries,
        label=options.label,
    )


def _choose_backend(project: Project, options: argparse.Namespace, choice: Choice) -> str:
    from cardlane.backends import default_backend

    if options.backend:
        return str(options.backend)
    if options.ray:
        # The cards are on other hosts.
        return "ascend"
    pythons = [options.python or lane.python for lane in choice.lanes]
    return default_backend(project, os.environ, pythons)


def _run_and_report(request: RunRequest, console: Console, mode: OutputMode, *, stores_durations: bool) -> int:
    """Show the run as it happens, write its reports, and return the exit status."""
    from cardlane.processes.signals import Interrupts
    from cardlane.report.summary import report_verdict
    from cardlane.runner.run import run_lanes

    display = Display(console, mode)
    # Signals stay caught after the run, so that none cuts a report short.
    with Interrupts().caught() as interrupts:
        try:
            result = run_lanes(request, [display.show], interrupts)
        finally:
            display.close()
        _save_durations(request, result, console, stores_durations=stores_durations)
        return report_verdict(Verdict([result]), request.folder, console)


def _save_durations(request: RunRequest, result: RunResult, console: Console, *, stores_durations: bool) -> None:
    """Add the run to this machine's history, and to `.test_durations` if the user asked for that."""
    root = request.project.root
    try:
        if stores_durations:
            store_and_tell(request.project, [result], console, lets_virtual_replace=True)
        update_history(root, result, request.jobs)
    except OSError as error:
        console.say(f"Warning: this run's durations could not be saved: {error}", to_stderr=True)
