"""How a nox session enters the command: `NOX-PID ROOT COMMAND [LANE] -- WORD...`."""

import os
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cardlane.cli import load_command, main, split_at_dashes
from cardlane.errors import Status


def sort_words(words: Sequence[str], arguments: Mapping[str, Mapping[str, Any]]) -> tuple[list[str], list[str]]:
    """Words that are exactly cardlane's options are cardlane's. The rest, and all after a `--`, are the tool's."""
    mixed, after_dashes = split_at_dashes(words)
    ours, theirs = [], []
    while mixed:
        word = mixed.pop(0)
        option, equals, _ = word.partition("=")
        if not option.startswith("--") or option not in arguments:
            theirs.append(word)
            continue
        ours.append(word)
        if mixed and not equals and arguments[option].get("action") != "store_true":
            ours.append(mixed.pop(0))
    return ours, theirs + after_dashes


def enter(argv: Sequence[str]) -> int:
    (nox_pid, root, *command), words = split_at_dashes(argv)
    if sys.platform == "linux":
        from cardlane.prctl import signal_when_parent_dies

        # nox doesn't pass SIGTERM on to its child.
        signal_when_parent_dies(signal.SIGTERM)
        if os.getppid() != int(nox_pid):
            return Status.SIGNAL_BASE + signal.SIGTERM
    ours, theirs = sort_words(words, load_command(command[0]).ARGUMENTS)
    return main([*command, *ours, "--", *theirs], start=Path(root))


if __name__ == "__main__":
    raise SystemExit(enter(sys.argv[1:]))
