"""Which cards may work together. The rules are those of the vendor's own scheduler."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from cardlane.devices.cards import Card

# A rule takes a count and the free cards of one family, sorted by slot. It returns those to lease, or None.
Rule = Callable[[int, list[Card]], list[Card] | None]

# A 910A host links its cards in two rings.
CARDS_PER_RING = 4
RING_JOB_SIZES = (1, 2, 4, 8)
# A 16-card A2 host has two boards.
CARDS_PER_BOARD = 8


def place(count: int, available: Sequence[Card], host: Sequence[Card]) -> tuple[Card, ...] | None:
    """Return the cards to lease for a job of `count`, by ascending id, or None where no set keeps the rules.

    A Duo is leased whole, so an odd count leases one card more. The job gets the first `count`.
    """
    for family in _families_of(available):
        cards = sorted((card for card in available if card.family == family), key=_slot_of)
        rule = _choose_rule(family, host)
        chosen = rule(count, cards)
        if chosen:
            return tuple(sorted(chosen, key=lambda card: card.id))
    return None


def describe_rules(host: Sequence[Card]) -> str:
    """Explain the host's rules, for a job that can't be placed although there are enough cards."""
    sentences = [_RULE_IN_WORDS[_choose_rule(family, host)] for family in _families_of(host)]
    return " ".join(dict.fromkeys(sentences))


def _families_of(cards: Sequence[Card]) -> list[str]:
    return list(dict.fromkeys(card.family for card in cards))


def _choose_rule(family: str, host: Sequence[Card]) -> Rule:
    cards = [card for card in host if card.family == family]
    if family == "910a":
        return _place_in_a_ring
    if family == "a2" and any(_slot_of(card) >= CARDS_PER_BOARD for card in cards):
        return _place_on_two_boards
    if family == "a3":
        return _place_on_a3
    if family == "310p" and any(card.chip_id for card in cards):
        return _place_on_twin_chips
    return _place_anywhere


def _slot_of(card: Card) -> int:
    """Return where the chip sits in the machine. Logic ids won't do: in a container they restart at 0."""
    if card.phy_id is not None:
        return card.phy_id
    if card.family.startswith("310"):
        # These families' NPU ids are PCIe numbers, which say nothing about links between cards.
        return card.id
    return card.npu_id


def _aligned_blocks(cards: list[Card], size: int) -> Iterator[list[Card]]:
    for _, block in itertools.groupby(cards, key=lambda card: _slot_of(card) // size):
        yield list(block)


def _take_from_smallest_block(count: int, cards: list[Card], largest_block: int) -> list[Card] | None:
    """Take the cards from the smallest aligned block of slots that has enough. Its size is a power of two."""
    size = 1 << (count - 1).bit_length()
    while size <= largest_block:
        for block in _aligned_blocks(cards, size):
            if len(block) >= count:
                return block[:count]
        size *= 2
    return None


def _place_anywhere(count: int, cards: list[Card]) -> list[Card] | None:
    if not cards:
        return None
    # Twice the slots, so that one power of two covers them all.
    slots = _slot_of(cards[-1]) + 1
    return _take_from_smallest_block(count, cards, largest_block=2 * slots)


def _place_in_a_ring(count: int, cards: list[Card]) -> list[Card] | None:
    if count not in RING_JOB_SIZES:
        return None
    return _take_from_smallest_block(count, cards, largest_block=max(count, CARDS_PER_RING))


def _place_on_two_boards(count: int, cards: list[Card]) -> list[Card] | None:
    if count <= CARDS_PER_BOARD:
        return _take_from_smallest_block(count, cards, largest_block=CARDS_PER_BOARD)
    by_slot = {_slot_of(card): card for card in cards}
    paired = []
    for slot in range(CARDS_PER_BOARD):
        partner = slot + CARDS_PER_BOARD
        if slot in by_slot and partner in by_slot:
            paired += [by_slot[slot], by_slot[partner]]
    if count % 2 or len(paired) < count:
        return None
    return paired[:count]


def _place_on_twin_chips(count: int, cards: list[Card]) -> list[Card] | None:
    """Place a job on NPUs that have two chips each. A job of several chips gets both chips of each of its NPUs."""
    npus = [list(chips) for _, chips in itertools.groupby(cards, key=lambda card: card.npu_id)]
    if count == 1:
        # A chip whose twin is taken comes first, which keeps whole NPUs for the jobs that need them.
        return min(npus, key=len)[:1]
    paired = []
    for chips in npus:
        if len(chips) == 2:
            paired += chips
    even_count = count + count % 2
    aligned = _place_anywhere(even_count, paired)
    # Where ids start at an odd number, an aligned block would cut NPUs in half.
    if aligned and 2 * len({card.npu_id for card in aligned}) == even_count:
        return aligned
    if len(paired) < even_count:
        return None
    return paired[:even_count]


def _place_on_a3(count: int, cards: list[Card]) -> list[Card] | None:
    if count > 1 and count % 2:
        return None
    return _place_on_twin_chips(count, cards)


_RULE_IN_WORDS: dict[Rule, str] = {
    _place_in_a_ring: "On 910A a job takes 1, 2, 4 or 8 cards, and up to 4 cards are all within NPUs 0-3 or 4-7.",
    _place_on_two_boards: (
        "On a 16-card A2, up to 8 cards are all within NPUs 0-7 or 8-15, and more cards come as pairs i and i+8."
    ),
    _place_on_a3: "On A3 a job takes one die, or both dies of each of its cards.",
    _place_on_twin_chips: "On 300I Duo a job of several chips takes both chips of each of its cards.",
    _place_anywhere: "A job's cards are all of one chip family.",
}
