"""Find out which lanes and unit tests a call of `cardlane run`, `cardlane plan` or `cardlane unit` chooses."""

import itertools
from collections.abc import Sequence

from cardlane.checks.values import HOLE

# The options of `run` and `plan` that take no value. This package can't import `cli`, so a test compares the two.
FLAGS = frozenset(
    (
        "--help",
        "--allow-stale",
        "--any-chip",
        "--trust-virtual",
        "--unit",
        "--last-failed",
        "--coverage",
        "--store-durations",
        "--json",
        "--stream",
        "--pdb",
        "--trace",
    )
)

# These take all words up to the next option.
LIST_OPTIONS = frozenset(("--coverage-from",))
# Among the lanes of a planned matrix, this stands for the row of the unit tests. No lane can have this name.
UNIT_ROW = "@unit"

_HELP_OPTIONS = ("-h", "--help")
_UNIT_VALUE_OPTIONS = ("--since", "--tests-from", "--row", "--out")
_ROW_PREFIX = "@row-of-"


def make_row_text(lane: str) -> str:
    """Return what stands for the field `row` of a planned matrix. Its real text can't be known."""
    return f"{_ROW_PREFIX}{lane}"


def find_lane_of_row(words: Sequence[str]) -> str | None:
    """Return the lane of `--row`, which may be `UNIT_ROW` or a `HOLE`. Return None if there is no such option."""
    texts = _list_values(words, "--row")
    if not texts:
        return None
    if texts[-1].startswith(_ROW_PREFIX):
        return texts[-1].removeprefix(_ROW_PREFIX)
    return HOLE


def may_plan_unit_row(words: Sequence[str]) -> bool:
    """Tell whether the matrix of a `plan` with these arguments may have a row for the unit tests."""
    if _has_option(words, "--unit") or _has_option(words, "--tests-from"):
        return True
    return any("/" in word or HOLE in word for word in find_operands(words))


def drop_unit_options(words: Sequence[str]) -> list[str]:
    """Drop the options of `cardlane unit` that take a value, so that no value passes for the path of a test."""
    kept = []
    for previous, word in itertools.pairwise(["", *words]):
        if previous not in _UNIT_VALUE_OPTIONS and word not in (*_UNIT_VALUE_OPTIONS, "--allow-stale"):
            kept.append(word)
    return kept


def find_chosen_sessions(words: Sequence[str]) -> list[str]:
    """Return the lanes that the arguments of `run` or `plan` choose, as nox names their sessions."""
    if runs_no_file(words):
        return []
    lane_of_row = find_lane_of_row(words)
    if lane_of_row is not None:
        return [f"e2e-{lane_of_row}"]
    sessions = [f"e2e-{word}" for word in find_operands(words)]
    return sessions or [find_default_session(words)]


def find_operands(words: Sequence[str]) -> list[str]:
    """Return the lanes, globs, paths and node ids among the arguments of `run` or `plan`."""
    own_words = itertools.takewhile(lambda word: word != "--", words)
    operands = []
    last_option = ""
    for previous, word in itertools.pairwise(["", *own_words]):
        if word.startswith("-"):
            last_option = word
        elif not _takes_next_word(previous) and last_option not in LIST_OPTIONS:
            operands.append(word)
    return operands


def find_variants(words: Sequence[str]) -> tuple[str, ...]:
    """Return the names and globs that `--variant` gives. There are none if a name is unknown."""
    variants = _list_values(words, "--variant")
    if any(HOLE in variant for variant in variants):
        return ()
    return tuple(variants)


def find_default_session(words: Sequence[str]) -> str:
    """Return the session that stands for a call with these options and no lane."""
    if _has_option(words, "--tests-from") or _has_option(words, "--row"):
        # A lane that isn't a default one runs too, if the list or the row has a test of that lane.
        return f"e2e-{HOLE}"
    return "e2e"


def runs_no_file(words: Sequence[str]) -> bool:
    """Tell whether an option keeps the lanes' own files from running."""
    return any(_has_option(words, option) for option in (*_HELP_OPTIONS, "--suite"))


def _list_values(words: Sequence[str], option: str) -> list[str]:
    values = []
    for previous, word in itertools.pairwise(["", *words]):
        if previous == option:
            values.append(word)
        elif word.startswith(f"{option}="):
            values.append(word.partition("=")[2])
    return values


def _takes_next_word(word: str) -> bool:
    # An option whose name is unknown may be a flag.
    return word.startswith("--") and "=" not in word and HOLE not in word and word not in FLAGS


def _has_option(words: Sequence[str], option: str) -> bool:
    return any(word.partition("=")[0] == option for word in words)
