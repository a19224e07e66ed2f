"""The cards that this test process may use."""

import os
from pathlib import Path


class LeaseError(AssertionError):
    """A test asked for more cards than its lease has."""


def leased_cards() -> tuple[int, ...]:
    """Return the logic ids of the job's lease, or of the visible cards under plain pytest.

    torch counts these cards from 0, whatever their logic ids are.
    """
    id_list = os.environ.get("CARDLANE_CARDS")
    if id_list is None:
        id_list = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    if id_list is None:
        device_files = list(Path("/dev").glob("davinci[0-9]*"))
        return tuple(range(len(device_files)))
    return tuple(int(item) for item in id_list.split(",") if item.strip().isdecimal())


def require_cards(count: int, subject: str) -> None:
    """Raise `LeaseError` if the lease has fewer than `count` cards. `subject` says what needs the cards."""
    __tracebackhide__ = True
    cards = leased_cards()
    if count <= len(cards):
        return
    if count == 1:
        needed = "1 card"
    else:
        needed = f"{count} cards"
    if cards:
        ids = ",".join(str(card) for card in cards)
        available = f"the lease has {len(cards)} (ids {ids})"
    else:
        available = "this process has none"
    raise LeaseError(
        f"{subject} needs {needed}, but {available}. Run the test with `cardlane run`, "
        f"in a lane with `cards = {count}`."
    )
