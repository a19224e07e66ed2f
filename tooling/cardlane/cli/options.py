"""The options that `run`, `plan`, `unit` and `exec` share."""

import argparse
import math
import re
import sys
from pathlib import Path
from typing import Any

from cardlane.errors import HostError

DEFAULT_WAIT_SECONDS = 600
MOST_SHARDS = 1024
MAX_LABEL_LENGTH = 100


# argparse shows the names of these functions in its errors, as in "invalid seconds value".
def seconds(word: str) -> float:
    value = float(word)
    if value < 0 or math.isnan(value):
        raise argparse.ArgumentTypeError(f"{word!r} is not 0 or more seconds")
    return value


def card_count(word: str) -> int:
    value = int(word)
    if value < 1:
        raise argparse.ArgumentTypeError(f"{word!r} is not 1 or more cards")
    return value


def count(word: str) -> int:
    value = int(word)
    if value < 0:
        raise argparse.ArgumentTypeError(f"{word!r} is not 0 or more")
    return value


def shard(word: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", word)
    if match:
        index, total = map(int, match.groups())
        if 1 <= index <= total <= MOST_SHARDS:
            return index, total
    raise argparse.ArgumentTypeError(f"{word!r} is not I/N, with I from 1 to N and N up to {MOST_SHARDS}")


def label(word: str) -> str | None:
    """Check the text of `--label`. An empty one means no label, so that a workflow can always pass the option."""
    text = word.strip()
    if len(text) > MAX_LABEL_LENGTH or not text.isprintable():
        raise argparse.ArgumentTypeError(f"a label is one line of up to {MAX_LABEL_LENGTH} printable characters")
    return text or None


WAIT: dict[str, dict[str, Any]] = {
    "--wait": {"metavar": "SECONDS", "type": seconds, "help": "for busy cards; 600, or without end on a terminal"}
}
LIST: dict[str, dict[str, Any]] = {
    "--tests-from": {
        "metavar": "FILE",
        "type": Path,
        "help": "only the files and node ids that it lists, one on a line",
    },
    "--allow-stale": {"action": "store_true", "help": "only warn of a path in that list that doesn't exist"},
}
ROW: dict[str, dict[str, Any]] = {
    "--row": {"metavar": "TEXT", "help": "what a row of `plan --format github` is to run: its field `row`"}
}
TESTS: dict[str, dict[str, Any]] = {
    "lanes": {
        "nargs": "*",
        "metavar": "LANE",
        "help": "a name, a glob of names, a path or a node id; without one, every default lane that fits",
    },
    "--variant": {"action": "append", "default": [], "metavar": "NAME", "help": "only this variant; it may be a glob"},
    **LIST,
    "--since": {"metavar": "REV", "help": "only the jobs that the changes since REV can affect"},
    "--coverage-from": {
        "metavar": "DIR",
        "type": Path,
        "nargs": "+",
        "action": "extend",
        "help": "for --since: an earlier run with --coverage, or a folder of such runs",
    },
    "--trust-virtual": {"action": "store_true", "help": "let a record from `virtual` choose for real cards"},
    "--shard": {"metavar": "I/N", "type": shard, "help": "only the I-th of N parts of equal card time"},
    **ROW,
}


def require_linux(command: str) -> None:
    """Refuse a command on another system. Call it before importing what only Linux has."""
    if sys.platform != "linux":
        raise HostError(
            f"`cardlane {command}` needs Linux, and this is {sys.platform}.", "Use a Linux container or WSL 2."
        )


def seconds_to_wait(wait: float | None) -> float:
    """Return the value of `--wait`, or its default."""
    if wait is not None:
        return wait
    if sys.stdout.isatty():
        return math.inf
    return DEFAULT_WAIT_SECONDS
