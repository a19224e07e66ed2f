"""The part of the host that an inherited `ASCEND_RT_VISIBLE_DEVICES` leaves to us."""

import re
from collections.abc import Mapping, Sequence

from cardlane.devices.cards import Card
from cardlane.errors import HostError

VISIBLE_DEVICES = "ASCEND_RT_VISIBLE_DEVICES"


def visible_cards(cards: Sequence[Card], env: Mapping[str, str]) -> list[Card]:
    """Return the cards that the variable lists, or all cards if it isn't set.

    The variable doesn't compose: a child's value replaces ours, so jobs get the host's own logic ids.

    CANN sees no device where the ids are out of order, and cuts the list at a space. The meaning is plain in both
    cases, and jobs get a clean list, so both are accepted.
    """
    value = env.get(VISIBLE_DEVICES)
    if value is None:
        return list(cards)
    items = value.replace(",", " ").split()
    if not all(re.fullmatch(r"[0-9]{1,9}", item) for item in items):
        raise HostError(
            f"{VISIBLE_DEVICES} is {value!r}, which is not a list of logic ids.",
            "Write the ids as 0,1,2,3, with no ranges. To see the ids, unset the variable and run `cardlane devices`.",
        )
    wanted = set(map(int, items))
    return [card for card in cards if card.id in wanted]
