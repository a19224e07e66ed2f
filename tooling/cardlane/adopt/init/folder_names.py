"""What a test file's path says about the cards that it needs."""

import re
from dataclasses import dataclass

from cardlane.config import CHIPS

NUMBERS = {"single": 1, "one": 1, "two": 2, "dual": 2, "three": 3, "four": 4, "six": 6, "eight": 8, "sixteen": 16}
CHIP_BY_WORD = {**{chip: chip for chip in CHIPS}, "910b": "a2", "910c": "a3", "a5": "950"}
UNIT_FOLDERS = ("ut", "unit", "unittest", "unittests", "unit_tests", "unit-tests")
E2E_FOLDER = "e2e"

_CHIP = "|".join(CHIP_BY_WORD)
_CARDS = re.compile(rf"(?:^|[-_])(multi|{'|'.join(NUMBERS)}|[1-9][0-9]{{0,2}})[-_]?(?:card|npu)s?(?:$|[-_])")
_CHIP_AMONG_WORDS = re.compile(rf"(?:^|[-_])({_CHIP})(?:$|[-_])")
# `a2`, `a3_2` or `a3_x2`. Not `_310p`, which among unit tests only mirrors a package, nor a bare number.
_CHIP_AND_COUNT = re.compile(rf"(?![0-9]+$)({_CHIP})(?:[-_]x?([1-9][0-9]?))?")


@dataclass(frozen=True)
class Reading:
    cards: int | None
    chip: str | None
    # The folders above the first one that gives cards.
    area: tuple[str, ...]
    # The deepest folder, or the file, that says anything. A lane names it.
    entry: str
    # Without `cards`, the path may still say "more than one".
    fewest: int = 0


def read_path(file: str) -> Reading | None:
    """None where nothing says that the file needs a card."""
    *folders, name = parts = file.split("/")
    counts: dict[int, int | None] = {}
    chips: dict[int, str] = {}
    for at, folder in enumerate(map(str.lower, folders)):
        if cards := _CARDS.search(folder):
            counts[at] = NUMBERS.get(cards[1]) or (None if cards[1] == "multi" else int(cards[1]))
        if machine := chip_and_count(folder):
            chips[at] = machine[0]
            counts |= {at: machine[1]} if machine[1] else {}
        elif (counts or E2E_FOLDER in folders[:at]) and (chip := _CHIP_AMONG_WORDS.search(folder)):
            chips[at] = CHIP_BY_WORD[chip[1]]
    # Of the chips, only this one can't be a model's or a test's own number in a file's name.
    if (counts or E2E_FOLDER in folders) and name.endswith("_310p.py") and "310p" not in chips.values():
        chips[len(folders)] = "310p"
    if not counts and not chips:
        return None
    exact = [count for count in counts.values() if count]
    return Reading(
        cards=exact[-1] if exact else None if counts else 1,
        chip=chips[max(chips)] if chips else None,
        area=tuple(folders[: min(counts or chips)]),
        entry="/".join(parts[: max((*counts, *chips)) + 1]),
        fewest=2 if None in counts.values() else 0,
    )


def chip_and_count(word: str) -> tuple[str, int | None] | None:
    found = _CHIP_AND_COUNT.fullmatch(word.strip().lower())
    return (CHIP_BY_WORD[found[1]], int(found[2]) if found[2] else None) if found else None
