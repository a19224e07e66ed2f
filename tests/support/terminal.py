"""cardlane on a terminal of its own."""

import os
import sys

import pexpect

from cardlane.paths import module_command


def on_terminal(space, *words):
    python, *arguments = module_command(sys.executable, "cardlane")
    env = space.env | {"TERM": "xterm"}
    options = {"encoding": "utf-8", "timeout": 60, "dimensions": (40, 140)}
    return pexpect.spawn(python, [*arguments, *words], cwd=os.fspath(space.root), env=env, **options)


def exit_status(terminal):
    terminal.expect(pexpect.EOF)
    return terminal.wait()
