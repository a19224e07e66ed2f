"""Run one step of building an environment. The user sees its progress, and not the output of pip.

This module imports only the standard library, because a nox session uses it before anything else is installed.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cardlane.phrases import clock, counted
from cardlane.text import one_line, plain

REDRAW_SECONDS = 0.25
# Off a terminal, each report of progress is a line that stays.
LOG_LINE_SECONDS = 15
MOST_FAILURE_LINES = 200
BYTES_PER_MB = 10**6

_ERASE_LINE = "\r\x1b[K"
_COLLECTING = re.compile(r"(?:Collecting|Processing) (?:\S*/)?(?P<name>[\w.]+(?:-[A-Za-z][\w.]*)*)")
_DOWNLOADED = re.compile(r"Progress (?P<done>\d+) of (?P<total>\d+)")
_BUILDING = re.compile(r"\s*Building wheel for (?P<name>\S+)")
_INSTALLING = re.compile(r"Installing collected packages: (?P<names>.*)")


@dataclass(frozen=True)
class StepResult:
    has_passed: bool
    stdout: str
    stderr: str

    def print_output(self) -> None:
        """Print the end of what the program wrote, with its errors last."""
        lines = [line for line in self.stdout.splitlines() if not _DOWNLOADED.match(line)]
        lines += self.stderr.splitlines()
        if len(lines) > MOST_FAILURE_LINES:
            print(f"({counted(len(lines) - MOST_FAILURE_LINES, 'earlier line')} left out)", file=sys.stderr)
        for line in lines[-MOST_FAILURE_LINES:]:
            print(one_line(line), file=sys.stderr, flush=True)


def run_step(title: str, command: Sequence[str], env: Mapping[str, str], cwd: Path | None = None) -> StepResult:
    """Run a program, and show on stderr that it starts, how far it is, and how it ends."""
    progress = _Progress(title)
    # Unlike a pipe, a file never fills up and blocks the program.
    with tempfile.TemporaryDirectory(prefix="cardlane-") as folder:
        stdout_file = Path(folder, "stdout")
        stderr_file = Path(folder, "stderr")
        with (
            stdout_file.open("wb") as stdout,
            stderr_file.open("wb") as stderr,
            subprocess.Popen(
                command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
            ) as process,
        ):
            try:
                while not _has_ended(process):
                    progress.update(describe_pips_work(_read(stdout_file)))
            finally:
                # This does nothing once the program has ended.
                process.kill()
                progress.erase()
        result = StepResult(process.returncode == 0, _read(stdout_file), _read(stderr_file))
    progress.finish(has_passed=result.has_passed)
    return result


def describe_pips_work(output: str) -> str:
    """Say what pip is doing, going by its output so far."""
    package_count = 0
    package = ""
    activity = "working"
    for line in output.splitlines():
        collecting = _COLLECTING.match(line)
        downloaded = _DOWNLOADED.match(line)
        building = _BUILDING.match(line)
        installing = _INSTALLING.match(line)
        if collecting:
            package_count += 1
            package = f"getting package {package_count}, {collecting['name']}"
            activity = package
        elif downloaded and int(downloaded["total"]) >= BYTES_PER_MB:
            done = int(downloaded["done"]) // BYTES_PER_MB
            total = int(downloaded["total"]) // BYTES_PER_MB
            activity = f"{package}: {done} of {total} MB"
        elif building:
            activity = f"building {building['name']}"
        elif installing:
            activity = f"unpacking {counted(len(installing['names'].split(',')), 'package')}"
    return activity


class _Progress:
    """The lines of one step. On a terminal, the line for its progress is drawn over and over."""

    def __init__(self, title: str) -> None:
        self._is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._started = time.monotonic()
        self._last_logged = self._started
        self._write(f"  {one_line(title)}\n")

    def update(self, activity: str) -> None:
        line = f"    {self._format_time()} {activity}"
        if self._is_terminal:
            # A line that wraps can't be erased.
            width = shutil.get_terminal_size().columns - 1
            self._write(_ERASE_LINE + line[:width])
        elif time.monotonic() - self._last_logged >= LOG_LINE_SECONDS:
            self._last_logged = time.monotonic()
            self._write(f"{line}\n")

    def erase(self) -> None:
        if self._is_terminal:
            self._write(_ERASE_LINE)

    def finish(self, *, has_passed: bool) -> None:
        if has_passed:
            self._write(f"    {self._format_time()} done\n")
        else:
            self._write(f"    {self._format_time()} failed\n")

    def _format_time(self) -> str:
        return clock(time.monotonic() - self._started)

    def _write(self, text: str) -> None:
        print(text, end="", file=sys.stderr, flush=True)


def _has_ended(process: subprocess.Popen[bytes]) -> bool:
    try:
        process.wait(REDRAW_SECONDS)
    except subprocess.TimeoutExpired:
        return False
    return True


def _read(file: Path) -> str:
    return plain(file.read_text(errors="replace"))
