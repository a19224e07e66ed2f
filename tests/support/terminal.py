"""Run cardlane on a terminal of its own."""

import os
import sys

import pexpect

from cardlane.paths import module_command

ROWS = 40
COLUMNS = 140


def on_terminal(space, *words):
    """Start the command in the workspace, and return its terminal."""
    python, *arguments = module_command(sys.executable, "cardlane")
    return pexpect.spawn(
        python,
        [*arguments, *words],
        cwd=os.fspath(space.root),
        env=space.env | {"TERM": "xterm"},
        encoding="utf-8",
        timeout=60,
        dimensions=(ROWS, COLUMNS),
    )


def exit_status(terminal):
    """Wait until the command has ended, and return its exit status."""
    terminal.expect(pexpect.EOF)
    return terminal.wait()
