"""Load `signatures.toml`, and find its codes and phrases in a log."""

import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from cardlane.config import parse_toml
from cardlane.events import Cause

_CODE = re.compile(
    r"""
    # A code with a letter, unless it is a part of a path, an address or a longer name.
    (?<![\w/.-]) (?P<lettered>E[A-Z0-9]\d{4}) (?![\w/-]|\.\w)
    # A number counts only after words that make it a code, because it may also be a pid, a size or a time.
  | (?: [Cc]ode | \b[Rr]et | \breturn(?:ed|s)? | \bruntime[ ]result | \b(?:acl)?[Ee]rror(?:No)? | \berrno | \bfailed )
    [ :=\[(]{1,3} (?:is[ :\[]{1,3})? (?P<number>[1-5]\d{5}) (?!\w|[.:-]\d)
    """,
    re.VERBOSE,
)


class Weight(IntEnum):
    """How much a signature says about the first cause. Within one report, the smallest value counts."""

    # Evidence against the card of the process that reports it.
    CARD = 1
    # It names one cause.
    SPECIFIC = 2
    # It names a cause, but may also follow an earlier failure of another process.
    LIKELY = 3
    # It is what a process sees when a peer has failed.
    ECHO = 4
    # It only says which part failed.
    GENERAL = 5
    # A parent's notice that a child has failed, or an error during shutdown.
    AFTERMATH = 6


@dataclass(frozen=True)
class Signature:
    """The codes and the phrases by which one kind of failure shows in the output."""

    cause: Cause
    meaning: str
    weight: Weight
    codes: tuple[str, ...]
    phrases: tuple[str, ...]
    retry_after: float | None
    cure: str | None
    # Whether it counts only in an error that an installed package has raised.
    in_installed_package: bool


@dataclass(frozen=True, slots=True)
class Match:
    """A signature, and where it starts in a message."""

    signature: Signature
    column: int


@functools.cache
def load_signatures() -> tuple[Signature, ...]:
    """Read the signatures that come with cardlane."""
    entries = parse_toml(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))["signature"]
    return tuple(
        Signature(
            cause=entry["cause"],
            meaning=entry["meaning"],
            weight=Weight[entry["weight"].upper()],
            codes=tuple(entry.get("codes", "").split()),
            phrases=tuple(entry.get("phrases", ())),
            retry_after=entry.get("retry-after"),
            cure=entry.get("cure"),
            in_installed_package=entry.get("in-installed-package", False),
        )
        for entry in entries
    )


class SignatureFinder:
    """Finds signatures in the messages of one log."""

    def __init__(self, log: str) -> None:
        signatures = load_signatures()
        self._by_code = {code: signature for signature in signatures for code in signature.codes}
        # A log has few of the phrases, and one search of the whole log is much faster than one of each line.
        self._by_phrase = {
            phrase: signature for signature in signatures for phrase in signature.phrases if phrase in log
        }

    @property
    def rough_pattern(self) -> str:
        """A quick pattern that matches wherever the log has a signature, and in some other places."""
        return "|".join([r"E[A-Z0-9]\d{4}", r"[ :=\[(][1-5]\d{5}\b", *map(re.escape, self._by_phrase)])

    def find_best(self, message: str, start: int, *, in_installed_package: bool) -> Match | None:
        """Return the weightiest signature in a message, from a column on. Of several, return the first."""
        matches = itertools.chain(self._find_codes(message, start), self._find_phrases(message, start))
        valid = (match for match in matches if in_installed_package or not match.signature.in_installed_package)
        return min(valid, key=lambda match: (match.signature.weight, match.column), default=None)

    def _find_codes(self, message: str, start: int) -> Iterator[Match]:
        for found in _CODE.finditer(message, start):
            signature = self._look_up(found["lettered"] or found["number"])
            if signature:
                yield Match(signature, found.start())

    def _look_up(self, code: str) -> Signature | None:
        """Return the signature that lists the code itself, or else its narrowest family."""
        families = (f"{code[:length]}*" for length in range(len(code) - 1, 0, -1))
        return next((self._by_code[key] for key in (code, *families) if key in self._by_code), None)

    def _find_phrases(self, message: str, start: int) -> Iterator[Match]:
        for phrase, signature in self._by_phrase.items():
            column = message.find(phrase, start)
            # A phrase starts a word: "UCE ERROR" is also the end of "ALLREDUCE ERROR".
            while column > 0 and _is_inside_word(message, column):
                column = message.find(phrase, column + 1)
            if column >= 0:
                yield Match(signature, column)


def _is_inside_word(message: str, column: int) -> bool:
    # An error that is quoted in another has its line feeds as escapes.
    follows_escape = message.endswith("\\n", 0, column)
    return message[column - 1].isalpha() and message[column].isalpha() and not follows_escape
