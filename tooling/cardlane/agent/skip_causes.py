"""Decide whether a test skipped itself for want of cards.

A reason alone proves nothing: "needs 8 cards" may stand on a skip that no host would lift. So the skip's condition has
to depend on the number of cards. The reason decides only where the condition has other parts too, or can't be computed.
"""

import re
from typing import NamedTuple

from cardlane.agent.skip_conditions import OTHER_DEVICES, read_conditions
from cardlane.agent.skip_origins import Origin

_NUMBER_WORDS = {"one": 1, "a single": 1, "two": 2, "three": 3, "four": 4, "six": 6, "eight": 8, "sixteen": 16}
_CARD = r"(?:npu|gpu|card|device|accelerator|rank|die)s?\b|\N{CJK UNIFIED IDEOGRAPH-5361}"
# A longer number is a chip's name.
_NUMBER = rf"\d{{1,2}}|{'|'.join(_NUMBER_WORDS)}"
# As in "2 NPUs", "4+ visible Ascend devices" and "8-card". A number inside a chip's name is none.
_STATED_CARDS = re.compile(
    rf"(?<![a-z0-9.])(?P<above>> ?|more than )?(?P<number>{_NUMBER})"
    rf"(?:[+x]?[ -](?:\w+ ){{0,3}}?|\W?[^\x00-\x7f] ?|)(?:{_CARD})"
)
_TOO_FEW = re.compile(
    rf"(multi|enough|insufficient|too few|more|several).{{0,20}}({_CARD})|({_CARD}).{{0,20}}(enough|insufficient)"
    r"|device.count|world.size"
)


class Shortage(NamedTuple):
    """A test has too few cards."""

    # None if the skip doesn't say how many it needs.
    needed: int | None


def find_shortage(origin: Origin, reason: str, cards: int, marked: int | None) -> Shortage | None:
    """Judge a skip on a lease of some cards. `marked` is what the test's card markers ask for."""
    conditions = [condition for place in origin for condition in read_conditions(place, cards)]
    counting = [condition for condition in conditions if condition.counts_cards]
    if conditions and conditions[0].only_counts_cards and conditions[0].enough_cards:
        return _compare(conditions[0].enough_cards, cards)

    computed = [condition.enough_cards for condition in counting if condition.enough_cards]
    needed = max([*computed, marked or 0])
    is_open = len(computed) < len(counting)
    if needed <= cards and not is_open:
        return None

    text = reason.lower()
    if OTHER_DEVICES.search(text) and "npu" not in text:
        return None
    stated = _find_stated_cards(text)
    if stated:
        return _compare(stated, cards)
    if not _TOO_FEW.search(text):
        return None
    if needed > cards:
        return Shortage(needed)
    return Shortage(None)


def _compare(needed: int, cards: int) -> Shortage | None:
    if needed > cards:
        return Shortage(needed)
    return None


def _find_stated_cards(text: str) -> int | None:
    """Return the largest number of cards in a reason. A smaller one may be what the test has found."""
    numbers = []
    for match in _STATED_CARDS.finditer(text):
        number = _NUMBER_WORDS.get(match["number"]) or int(match["number"])
        if match["above"]:
            number += 1
        numbers.append(number)
    return max(numbers, default=None)
