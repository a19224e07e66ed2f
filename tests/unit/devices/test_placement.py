import itertools
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cardlane.devices.info_table import read_info_table
from cardlane.devices.placement import place
from cardlane.devices.visibility import visible_cards
from cardlane.errors import HostError
from support.tables import Chip, chips, info_table


def host(family, npus, each=1):
    return read_info_table(info_table(family, chips(npus, each)))


def placed(cards, count, busy=()):
    chosen = place(count, [card for card in cards if card.id not in busy], cards)
    if chosen is None:
        return None
    return [card.id for card in chosen]


A2 = host("a2", range(8))
BOX16 = host("a2", range(16))
FIRST_GENERATION = host("910a", range(8))
A3 = host("a3", range(4), each=2)
DUO = host("310p", [1, 2, 4, 5], each=2)


@pytest.mark.parametrize(
    ("cards", "count", "busy", "ids"),
    [
        (A2, 2, [], [0, 1]),
        (A2, 2, [0], [2, 3]),
        (A2, 4, [1], [4, 5, 6, 7]),
        (A2, 2, [0, 2, 3, 4, 5, 6], [1, 7]),
        (A2, 3, [0, 1], [4, 5, 6]),
        (A2, 9, [], None),
        # In a container that holds NPUs 1 to 4, the aligned pair is NPUs 2 and 3.
        (host("a2", [1, 2, 3, 4]), 2, [], [1, 2]),
        (FIRST_GENERATION, 2, [0, 1, 2, 5, 6, 7], None),
        (FIRST_GENERATION, 2, [0, 2, 5, 6, 7], [1, 3]),
        (FIRST_GENERATION, 4, [0, 7], None),
        (FIRST_GENERATION, 3, [], None),
        (FIRST_GENERATION, 8, [], list(range(8))),
        (host("910a", [2, 3, 4, 5]), 4, [], None),
        (BOX16, 8, [0], list(range(8, 16))),
        (BOX16, 8, [0, 8], None),
        (BOX16, 10, [0, 9], [2, 3, 4, 5, 6, 10, 11, 12, 13, 14]),
        (BOX16, 9, [], None),
        (A3, 1, [0], [1]),
        (A3, 2, [0, 3], [4, 5]),
        (A3, 2, [0, 3, 4, 7], None),
        (A3, 4, [2, 5], [0, 1, 6, 7]),
        (A3, 3, [], None),
        (DUO, 2, [1], [2, 3]),
        (DUO, 2, [1, 2, 5, 6], None),
        (DUO, 3, [], [0, 1, 2, 3]),
        (host("310p", [0, 32, 96, 32768]), 2, [0, 3], [1, 2]),
    ],
)
def test_placement(cards, count, busy, ids):
    assert placed(cards, count, busy) == ids


def test_a_duo_stays_whole_after_a_card_with_one_chip():
    cards = read_info_table(info_table("310p", [Chip(1), *chips([2, 4], each=2)]))
    assert placed(cards, 2) == [1, 2]


def keeps_the_rule(cards, chosen):
    if cards is FIRST_GENERATION:
        return len(chosen) == 8 or (len(chosen) in (1, 2, 4) and len({card.npu_id // 4 for card in chosen}) == 1)
    if cards is A3:
        return len(chosen) == 1 or set(Counter(card.npu_id for card in chosen).values()) == {2}
    return True


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.sampled_from([A2, FIRST_GENERATION, A3]), st.integers(1, 8), st.sets(st.integers(0, 7)))
def test_a_placement_is_found_exactly_when_one_exists(cards, count, busy):
    free = [card for card in cards if card.id not in busy]
    allowed = [chosen for chosen in itertools.combinations(free, count) if keeps_the_rule(cards, chosen)]
    assert place(count, free, cards) in (allowed or [None])


@pytest.mark.parametrize(
    ("value", "ids"),
    [("10,9,2", [2, 9, 10]), ("1, 2,3,", [1, 2, 3]), ("1,1", [1]), ("3,99", [3]), ("", [])],
)
def test_an_inherited_list_of_ids(value, ids):
    assert [card.id for card in visible_cards(BOX16, {"ASCEND_RT_VISIBLE_DEVICES": value})] == ids


def test_without_a_list_every_card_is_visible():
    assert visible_cards(BOX16, {}) == BOX16


@pytest.mark.parametrize("value", ["0-3", "-1", "all", "0;1"])
def test_a_list_that_is_not_ids_is_named(value):
    with pytest.raises(HostError, match=f"ASCEND_RT_VISIBLE_DEVICES is '{value}'"):
        visible_cards(A2, {"ASCEND_RT_VISIBLE_DEVICES": value})
