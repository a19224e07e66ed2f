"""Decide how much of the jobs' output a run shows, and connect the run's events to the terminal."""

import os
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cardlane import events
from cardlane.findings import default_format
from cardlane.lanes.pytest_args import OVERRIDE_OPTIONS, Argument, read_pytest_args
from cardlane.report.console import Console
from cardlane.report.job_output import OutputMode
from cardlane.report.terminal import Terminal
from cardlane.results.run import RunResult

if TYPE_CHECKING:
    from cardlane.report.live_table import LiveTable

# The only purpose of these options of pytest and its common plugins is to have something printed.
PRINTING_OPTIONS = frozenset(
    [
        "--cache-show",
        "--co",
        "--collect-only",
        "--collectonly",
        "--cov",
        "--cov-report",
        "--durations",
        "--fixtures",
        "--fixtures-per-test",
        "--funcargs",
        "--help",
        "--log-cli-level",
        "--markers",
        "--setup-only",
        "--setup-plan",
        "--setup-show",
        "--trace-config",
        "--verbose",
        "--version",
    ]
)
# These are `-s`, `-v`, `-h`, `-V` and `-r`, which may follow other short flags, as in `-xs`.
PRINTING_SHORT_FLAGS = re.compile(r"-[xql]*[svhVr]")


def choose_output_mode(pytest_args: Sequence[str], *, stream: bool) -> OutputMode:
    """Choose by the option `--stream`, by the CI system, and by what the user asks pytest to print."""
    if stream:
        return "stream"
    if default_format() == "github":
        # The groups have all that pytest prints.
        return "groups"
    if any(_asks_for_output(argument) for argument in read_pytest_args(pytest_args, ["--capture"])):
        return "stream"
    return "quiet"


def _asks_for_output(argument: Argument) -> bool:
    if argument.option is None:
        return False
    if argument.option == "--capture":
        return argument.value in ("no", "tee-sys")
    if argument.option in OVERRIDE_OPTIONS:
        return (argument.value or "").lower() in ("log_cli=true", "log_cli=1")
    return argument.option in PRINTING_OPTIONS or PRINTING_SHORT_FLAGS.match(argument.option) is not None


class Display:
    """Shows a run's events as lines, and on a terminal also as a live table."""

    def __init__(self, console: Console, mode: OutputMode) -> None:
        self._console = console
        self._mode = mode
        self._terminal: Terminal | None = None
        self._table: LiveTable | None = None

    def show(self, event: events.Event, result: RunResult) -> None:
        if self._terminal is None:
            self._table = self._open_live_table(result)
            self._terminal = Terminal(result, self._console, self._table, self._mode)
        self._terminal.show(event)

    def close(self) -> None:
        if self._table:
            self._console.end_line()
            self._table.close()

    def _open_live_table(self, result: RunResult) -> "LiveTable | None":
        # Beneath a table, a line appears only when it is complete. A stream must show a test's name as it starts.
        if self._mode == "stream" or not sys.stdout.isatty() or os.environ.get("TERM") in ("dumb", "unknown"):
            return None
        from cardlane.report.live_table import LiveTable

        return LiveTable(result)
