"""Exit statuses, and every failure that cardlane expects."""

import difflib
import enum
import sys
from collections.abc import Iterable


class Status(enum.IntEnum):
    """The exit statuses of the `cardlane` command."""

    PASSED = 0
    FAILED = 1
    USAGE = 2
    ENVIRONMENT = 3
    NOTHING_RAN = 4
    BUG = 70
    SIGNAL_BASE = 128


class CardlaneError(Exception):
    """A failure that the user sees without a traceback.

    `cause` says what is wrong. `cure` says what the user can do about it, and may be empty.
    """

    status: Status

    def __init__(self, cause: str, cure: str = "") -> None:
        text = cause
        if cure:
            text += f"\n{cure}"
        super().__init__(text)
        self.cause = cause
        self.cure = cure


class UsageError(CardlaneError):
    """The command line or the config is wrong."""

    status = Status.USAGE


class HostError(CardlaneError):
    """The request is valid, but this host can't carry it out."""

    status = Status.ENVIRONMENT


def tell(text: str) -> None:
    """Print a message for the user on stderr, so that stdout has only results."""
    print(f"cardlane: {text}", file=sys.stderr, flush=True)


def suggest_name(wrong: str, known: Iterable[str]) -> str:
    """Return the cure for a name that doesn't exist: the closest known name, or else all of them."""
    names = sorted(known)
    if not names:
        return "There are none to choose from."
    closest = difflib.get_close_matches(wrong.lower(), names, n=1)
    if closest:
        return f"Did you mean {closest[0]!r}?"
    return f"Choose from: {', '.join(names)}."
