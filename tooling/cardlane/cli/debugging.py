"""Read the options that ask for a debugger, and find out whether the run has a terminal for one."""

import os
import sys
from collections.abc import Sequence

from cardlane.errors import UsageError
from cardlane.lanes.pytest_args import read_pytest_args

DEBUGGER_OPTIONS = ("--pdb", "--trace")


def split_debugger_options(tool_args: Sequence[str], *, pdb: bool, trace: bool) -> tuple[list[str], list[str]]:
    """Return the debugger's options, from before and after `--`, and the other words after `--`."""
    is_given = {"--pdb": pdb, "--trace": trace}
    other_words: list[str] = []
    for argument in read_pytest_args(tool_args):
        if argument.option in DEBUGGER_OPTIONS and argument.value is None:
            is_given[argument.option] = True
        else:
            other_words += argument.words
    return [option for option in DEBUGGER_OPTIONS if is_given[option]], other_words


def can_debug(debugger_options: Sequence[str], ray: str | None) -> bool:
    """Tell whether a debugger in a job can have the terminal. If the user asks for one that can't, raise."""
    if not debugger_options:
        # Some CI systems give each step a terminal, where nobody would answer a forgotten breakpoint.
        is_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
        return not ray and not is_ci and _has_terminal()
    option = debugger_options[0]
    if ray:
        raise UsageError(f"{option} doesn't go with --ray, because the jobs run on other hosts.")
    if not _has_terminal():
        raise UsageError(
            f"{option} needs a terminal for both input and output, and this run has none.",
            f"Run it in the foreground and without a pipe, or leave {option} out. --stream shows all output.",
        )
    return True


def _has_terminal() -> bool:
    if sys.stdin is None or not sys.stdin.isatty() or not sys.stdout.isatty():
        return False
    try:
        # In the background, reading the terminal would suspend the run.
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        # The terminal belongs to no session of ours, so it has no background.
        return True
