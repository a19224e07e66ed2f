"""Tell what keeps a card busy, for the commands that only look and take no lease."""

import sys
from collections.abc import Mapping

from cardlane.config import AscendSettings
from cardlane.devices.cards import Card, why_not_free


def why_busy(card: Card, settings: AscendSettings, env: Mapping[str, str]) -> str | None:
    """Say who has leased the card or why else it isn't free, or return None for a free card."""
    if sys.platform == "linux":
        # Late, because the locks need Linux.
        from cardlane.devices.locks import CardLocks

        holder = CardLocks(env).holder(card)
        if holder:
            return f"leased by {holder}"
    return why_not_free(card, settings)
