"""Find out which lanes a call of `cardlane run` or `cardlane plan` chooses."""

import itertools
from collections.abc import Sequence

from cardlane.checks.values import HOLE

# The options of `run` and `plan` that take no value. This package can't import `cli`, so a test compares the two.
FLAGS = frozenset(
    (
        "--help",
        "--any-chip",
        "--last-failed",
        "--coverage",
        "--store-durations",
        "--json",
        "--stream",
        "--pdb",
        "--trace",
    )
)

_HELP_OPTIONS = ("-h", "--help")


def find_chosen_sessions(words: Sequence[str]) -> list[str]:
    """Return the lanes that the arguments of `run` or `plan` choose, as nox names their sessions."""
    if runs_no_file(words):
        return []
    sessions = [f"e2e-{word}" for word in find_operands(words)]
    return sessions or [find_default_session(words)]


def find_operands(words: Sequence[str]) -> list[str]:
    """Return the lanes, globs, paths and node ids among the arguments of `run` or `plan`."""
    own_words = itertools.takewhile(lambda word: word != "--", words)
    operands = []
    for previous, word in itertools.pairwise(["", *own_words]):
        if not word.startswith("-") and not _takes_next_word(previous):
            operands.append(word)
    return operands


def find_variants(words: Sequence[str]) -> tuple[str, ...]:
    """Return the names and globs that `--variant` gives. There are none if a name is unknown."""
    variants = []
    for previous, word in itertools.pairwise(["", *words]):
        if previous == "--variant":
            variants.append(word)
        elif word.startswith("--variant="):
            variants.append(word.partition("=")[2])
    if any(HOLE in variant for variant in variants):
        return ()
    return tuple(variants)


def find_default_session(words: Sequence[str]) -> str:
    """Return the session that stands for a call with these options and no lane."""
    if _has_option(words, "--tests-from"):
        # A lane that isn't a default one runs too, if the list has a test of that lane.
        return f"e2e-{HOLE}"
    return "e2e"


def runs_no_file(words: Sequence[str]) -> bool:
    """Tell whether an option keeps the lanes' own files from running."""
    return any(_has_option(words, option) for option in (*_HELP_OPTIONS, "--suite"))


def _takes_next_word(word: str) -> bool:
    # An option whose name is unknown may be a flag.
    return word.startswith("--") and "=" not in word and HOLE not in word and word not in FLAGS


def _has_option(words: Sequence[str], option: str) -> bool:
    return any(word.partition("=")[0] == option for word in words)
