"""The cards that this test process may use."""

import os
from pathlib import Path


class LeaseError(AssertionError):
    """A test asked for more cards than it holds."""


def leased_cards() -> tuple[int, ...]:
    """The logic ids of the job's lease; under plain pytest, those of the visible cards. torch counts them from 0."""
    listed = os.environ.get("CARDLANE_CARDS", os.environ.get("ASCEND_RT_VISIBLE_DEVICES"))
    if listed is None:
        return tuple(range(len(list(Path("/dev").glob("davinci[0-9]*")))))
    return tuple(int(item) for item in listed.split(",") if item.strip().isdecimal())


def require_cards(count: int, asker: str) -> None:
    __tracebackhide__ = True
    if count > len(held := leased_cards()):
        have = f"the lease holds {len(held)} (ids {','.join(map(str, held))})" if held else "this process has none"
        cure = f"Run it with `cardlane run`, in a lane with `cards = {count}`."
        raise LeaseError(f"{asker} needs {count} {'card' if count == 1 else 'cards'}, but {have}. {cure}")
