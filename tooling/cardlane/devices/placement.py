"""Which cards may work together. The rules are those of the vendor's own scheduler."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from cardlane.devices.cards import Card

Cards = list[Card]
Rule = Callable[[int, Cards], Cards | None]

RING = 4
BOARD = 8


def place(count: int, available: Sequence[Card], host: Sequence[Card]) -> tuple[Card, ...] | None:
    """The cards to hold for a job of `count`, by ascending id, or None where no set keeps the rules.

    A Duo is held whole, so an odd count holds one card more. The job gets the first `count`.
    """
    for family in dict.fromkeys(card.family for card in available):
        cards = sorted((card for card in available if card.family == family), key=_slot)
        siblings = [card for card in host if card.family == family]
        if chosen := _rule(siblings)(count, cards):
            return tuple(sorted(chosen, key=lambda card: card.id))
    return None


def rule_in_words(host: Sequence[Card]) -> str:
    """For a host that has enough cards and still can't place a job."""
    families = dict.fromkeys(card.family for card in host)
    rules = [_rule([card for card in host if card.family == family]) for family in families]
    return " ".join(dict.fromkeys(_RULE_IN_WORDS[rule] for rule in rules))


def _rule(siblings: Cards) -> Rule:
    family = siblings[0].family
    if family == "910a":
        return _within_a_ring
    if family == "a2" and any(_slot(card) >= BOARD for card in siblings):
        return _across_boards
    if family == "a3":
        return _whole_a3_cards
    if family == "310p" and any(card.chip_id for card in siblings):
        return _whole_cards
    return _any_cards


def _slot(card: Card) -> int:
    """Where the chip sits in the machine. Logic ids won't do: in a container they restart at 0."""
    if card.phy_id is not None:
        return card.phy_id
    # The 310 families' NPU ids are PCIe numbers, which say nothing about links between cards.
    return card.id if card.family.startswith("310") else card.npu_id


def _blocks(cards: Cards, size: int) -> Iterator[Cards]:
    return (list(block) for _, block in itertools.groupby(cards, key=lambda card: _slot(card) // size))


def _tightest(count: int, cards: Cards, widest: int) -> Cards | None:
    """From the narrowest aligned block that has enough; no block is wider than `widest`."""
    size = 1 << (count - 1).bit_length()
    while size <= widest:
        for block in _blocks(cards, size):
            if len(block) >= count:
                return block[:count]
        size *= 2
    return None


def _any_cards(count: int, cards: Cards) -> Cards | None:
    return _tightest(count, cards, widest=2 * (_slot(cards[-1]) + 1)) if cards else None


def _within_a_ring(count: int, cards: Cards) -> Cards | None:
    return _tightest(count, cards, widest=max(count, RING)) if count in (1, 2, 4, 8) else None


def _across_boards(count: int, cards: Cards) -> Cards | None:
    if count <= BOARD:
        return _tightest(count, cards, widest=BOARD)
    by_slot = {_slot(card): card for card in cards}
    pairs = [(by_slot[slot], by_slot[slot + BOARD]) for slot in range(BOARD) if {slot, slot + BOARD} <= by_slot.keys()]
    if count % 2 or 2 * len(pairs) < count:
        return None
    return [card for pair in pairs[: count // 2] for card in pair]


def _whole_cards(count: int, cards: Cards) -> Cards | None:
    boards = [list(chips) for _, chips in itertools.groupby(cards, key=lambda card: card.npu_id)]
    if count == 1:
        # A chip whose twin is taken comes first, which keeps whole cards for the jobs that need them.
        return min(boards, key=len)[:1]
    whole = [card for chips in boards if len(chips) == 2 for card in chips]
    count += count % 2
    aligned = _any_cards(count, whole)
    # Where ids start at an odd number, an aligned block would cut cards in half.
    if aligned and 2 * len({card.npu_id for card in aligned}) == count:
        return aligned
    return whole[:count] if len(whole) >= count else None


def _whole_a3_cards(count: int, cards: Cards) -> Cards | None:
    return _whole_cards(count, cards) if count == 1 or count % 2 == 0 else None


_RULE_IN_WORDS: dict[Rule, str] = {
    _within_a_ring: "On 910A a job takes 1, 2, 4 or 8 cards, and up to 4 sit within NPUs 0-3 or 4-7.",
    _across_boards: "On a 16-card A2, up to 8 cards sit within NPUs 0-7 or 8-15, and more come as pairs i and i+8.",
    _whole_a3_cards: "On A3 a job takes one die, or both dies of each of its cards.",
    _whole_cards: "On 300I Duo a job of several chips takes both chips of each of its cards.",
    _any_cards: "A job's cards are all of one chip family.",
}
