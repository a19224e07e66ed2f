"""Exit statuses, and every failure that cardlane expects."""

import difflib
import enum
import sys
from collections.abc import Iterable


class Status(enum.IntEnum):
    PASSED = 0
    FAILED = 1
    USAGE = 2
    ENVIRONMENT = 3
    NOTHING_RAN = 4
    BUG = 70
    SIGNAL_BASE = 128


class CardlaneError(Exception):
    """A failure that is told to the user as its cause and its cure, with no traceback."""

    status: Status

    def __init__(self, cause: str, cure: str = "") -> None:
        super().__init__(f"{cause}\n{cure}" if cure else cause)


class UsageError(CardlaneError):
    """The command line or the config is wrong."""

    status = Status.USAGE


class HostError(CardlaneError):
    """The request is sound, but this host can't carry it out."""

    status = Status.ENVIRONMENT


def tell(text: str) -> None:
    """On stderr, which keeps stdout for results."""
    print(f"cardlane: {text}", file=sys.stderr, flush=True)


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """The cure for a name that doesn't exist."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(wrong.lower(), names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
