"""What keeps a card busy, for those who only look and take no lease."""

import sys
from collections.abc import Mapping

from cardlane.config import AscendSettings
from cardlane.devices.cards import Card, why_not_free


def why_busy(card: Card, settings: AscendSettings, env: Mapping[str, str]) -> str | None:
    if sys.platform == "linux":
        from cardlane.devices.locks import CardLocks

        if holder := CardLocks(env).holder(card):
            return f"leased by {holder}"
    return why_not_free(card, settings)
