"""A card, its chip family, and whether it is free."""

import re
from dataclasses import dataclass

from cardlane.config import AscendSettings

# A little above the most memory that an idle chip of each family has been seen to use.
IDLE_CEILING_MB = {
    "310": 3072,
    "310b": 8000,
    "310p": 2048,
    "910a": 100,
    "a2": 6000,
    "a3": 4096,
    "950": 6000,
    "unknown": 6000,
}

# The first match wins. Plain "910B" is first generation; A2's names have a digit after the B.
_FAMILY_BY_NAME = (
    (r"^ascend910(_93\d+)?(vir.*)?$", "a3"),
    (r"910b\d|a2g3", "a2"),
    (r"910(a|b|pro[ab]|premiuma)?(vir.*)?$", "910a"),
    (r"310p", "310p"),
    (r"310b", "310b"),
    (r"310$|minid", "310"),
    (r"950", "950"),
)


@dataclass(frozen=True)
class Card:
    """One chip as torch counts it. `id` is the logic id, which `ASCEND_RT_VISIBLE_DEVICES` takes."""

    id: int
    npu_id: int
    chip_id: int
    name: str
    family: str
    health: str
    memory_used_mb: int | None
    memory_total_mb: int
    pids: tuple[int, ...] = ()
    bus_id: str | None = None
    phy_id: int | None = None


def family_of(name: str) -> str | None:
    """Return the family of a chip by its name in npu-smi, or None for a name that we don't know."""
    normalised = name.lower().replace(" ", "")
    for pattern, family in _FAMILY_BY_NAME:
        if re.search(pattern, normalised):
            return family
    return None


def is_healthy(card: Card, settings: AscendSettings) -> bool:
    return card.health.lower() in settings.health


def why_not_free(card: Card, settings: AscendSettings) -> str | None:
    """Say why npu-smi's figures keep a job off the card, or return None. Leases aren't looked at."""
    if not is_healthy(card, settings):
        return f"health is {card.health}"
    if card.pids:
        return "in use by pid " + ", ".join(map(str, card.pids))
    # A container doesn't see its neighbours' processes, so the memory in use has to be low as well.
    if card.memory_used_mb is None:
        return "npu-smi doesn't say how much memory is in use"
    ceiling = settings.idle_memory_mb.get(card.family, IDLE_CEILING_MB[card.family])
    if card.memory_used_mb >= ceiling:
        return f"{card.memory_used_mb} MB in use, and an idle card uses less than {ceiling} MB"
    return None
