"""Read from the path of a test file which cards the test needs."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from cardlane.config.lane import CHIP_ALIASES, CHIPS
from cardlane.vllm_ascend_project.conventions import CHIP_310P_FILE_SUFFIX

NUMBERS = {"single": 1, "one": 1, "two": 2, "dual": 2, "three": 3, "four": 4, "six": 6, "eight": 8, "sixteen": 16}
CHIP_BY_WORD = {chip: chip for chip in CHIPS} | CHIP_ALIASES | {"910b": "a2", "910c": "a3"}
UNIT_FOLDERS = ("ut", "unit", "unittest", "unittests", "unit_tests", "unit-tests")
E2E_FOLDER = "e2e"
# What a folder such as `multicard` needs at least.
FEWEST_MULTI_CARDS = 2

_CHIP = "|".join(CHIP_BY_WORD)
_CARDS = re.compile(rf"(?:^|[-_])(multi|{'|'.join(NUMBERS)}|[1-9][0-9]{{0,2}})[-_]?(?:card|npu)s?(?:$|[-_])")
_CHIP_AMONG_WORDS = re.compile(rf"(?:^|[-_])({_CHIP})(?:$|[-_])")
# This matches `a2`, `a3_2` and `a3_x2`. It doesn't match a bare number, or `_310p`, which among unit tests only
# mirrors the name of a package.
_MACHINE = re.compile(rf"(?![0-9]+$)(?P<chip>{_CHIP})(?:[-_]x?(?P<cards>[1-9][0-9]?))?")


class Machine(NamedTuple):
    """A chip and a number of cards. Either may be unknown."""

    chip: str | None = None
    cards: int | None = None


@dataclass(frozen=True)
class PathHints:
    """What the path of a test file says."""

    cards: int | None
    chip: str | None
    # The folders above the first one that gives a number of cards.
    parents: tuple[str, ...]
    # The deepest folder, or the file, that says anything. It goes into the lane's `paths`.
    entry: str
    # A path without a number of cards may still say "more than one".
    fewest_cards: int = 0


def read_path_hints(file: str) -> PathHints | None:
    """Return what a path says, or None if nothing says that the file needs a card."""
    parts = file.split("/")
    folders = parts[:-1]
    counts, chips = _read_folders(folders)
    # In the name of a file, any other chip could be the number of a model or of a test.
    is_device_test = bool(counts) or E2E_FOLDER in folders
    if is_device_test and file.endswith(CHIP_310P_FILE_SUFFIX) and "310p" not in chips.values():
        chips[len(folders)] = "310p"
    if not counts and not chips:
        return None

    chip = None
    if chips:
        chip = chips[max(chips)]
    fewest_cards = 0
    if None in counts.values():
        fewest_cards = FEWEST_MULTI_CARDS
    return PathHints(
        cards=_choose_count(counts),
        chip=chip,
        parents=tuple(folders[: min(counts or chips)]),
        entry="/".join(parts[: max([*counts, *chips]) + 1]),
        fewest_cards=fewest_cards,
    )


def parse_machine(word: str) -> Machine | None:
    """Read a word such as `a2` or `a3_x2`."""
    found = _MACHINE.fullmatch(word.strip().lower())
    if not found:
        return None
    chip = CHIP_BY_WORD[found["chip"]]
    if found["cards"]:
        return Machine(chip, int(found["cards"]))
    return Machine(chip)


def _read_folders(folders: list[str]) -> tuple[dict[int, int | None], dict[int, str]]:
    """Return the numbers of cards and the chips, each by the depth of its folder. `multicard` gives None."""
    counts: dict[int, int | None] = {}
    chips: dict[int, str] = {}
    for depth, folder in enumerate(map(str.lower, folders)):
        count = _CARDS.search(folder)
        if count:
            counts[depth] = _parse_count(count[1])

        machine = parse_machine(folder)
        if machine and machine.chip:
            chips[depth] = machine.chip
            if machine.cards:
                counts[depth] = machine.cards
        elif counts or E2E_FOLDER in folders[:depth]:
            chip = _CHIP_AMONG_WORDS.search(folder)
            if chip:
                chips[depth] = CHIP_BY_WORD[chip[1]]
    return counts, chips


def _parse_count(word: str) -> int | None:
    if word == "multi":
        return None
    return NUMBERS.get(word) or int(word)


def _choose_count(counts: dict[int, int | None]) -> int | None:
    """Take the deepest exact number. A path that names only a chip means one card."""
    if not counts:
        return 1
    for count in reversed(counts.values()):
        if count:
            return count
    return None
