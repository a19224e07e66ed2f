"""The entry point for nox's sessions: `NOX-PID ROOT COMMAND [LANE] -- ARGUMENT...`."""

import os
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cardlane.cli import COMMANDS_WITH_TOOL_ARGS, load_command, main, split_at_dashes
from cardlane.errors import Status


def split_session_args(args: Sequence[str], arguments: Mapping[str, Mapping[str, Any]]) -> tuple[list[str], list[str]]:
    """Split a session's arguments into cardlane's and the tool's.

    cardlane takes each long option that is exactly one of the command's `arguments`, with its value. The tool gets
    the rest, and everything after a `--`.
    """
    pending, after_dashes = split_at_dashes(args)
    own_args = []
    tool_args = []
    while pending:
        arg = pending.pop(0)
        option = arg.partition("=")[0]
        if not option.startswith("--") or option not in arguments:
            tool_args.append(arg)
            continue
        own_args.append(arg)
        takes_value = arguments[option].get("action") != "store_true"
        if takes_value and "=" not in arg and pending:
            own_args.append(pending.pop(0))
    return own_args, tool_args + after_dashes


def run_session(argv: Sequence[str]) -> int:
    """Run a session's command, and return its exit status."""
    header, session_args = split_at_dashes(argv)
    nox_pid, root, name, *lanes = header
    if sys.platform == "linux":
        from cardlane.prctl import signal_when_parent_dies

        # nox doesn't pass SIGTERM on to its child.
        signal_when_parent_dies(signal.SIGTERM)
        if os.getppid() != int(nox_pid):
            # nox died before that call, so the signal will never come.
            return Status.SIGNAL_BASE + signal.SIGTERM
    if name not in COMMANDS_WITH_TOOL_ARGS:
        return main([name, *session_args], start=Path(root))
    own_args, tool_args = split_session_args(session_args, load_command(name).ARGUMENTS)
    return main([name, *lanes, *own_args, "--", *tool_args], start=Path(root))


if __name__ == "__main__":
    raise SystemExit(run_session(sys.argv[1:]))
