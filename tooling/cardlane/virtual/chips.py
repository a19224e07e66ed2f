"""The chips that the device can pose as."""

import os
from dataclasses import dataclass

CHIP_VARIABLE = "CARDLANE_VIRTUAL_CHIP"


@dataclass(frozen=True)
class Chip:
    # What a build of vllm-ascend records.
    device_type: str
    name: str
    soc_version: int


CHIPS = {
    "a2": Chip(device_type="A2", name="Ascend910B4", soc_version=224),
    "a3": Chip(device_type="A3", name="Ascend910_9382", soc_version=253),
}


def current_chip() -> Chip:
    """Return the lane's chip. It is read at each call, because one warm process serves lanes of both chips."""
    wanted = os.environ.get(CHIP_VARIABLE, "a2")
    if wanted not in CHIPS:
        raise ValueError(f"{CHIP_VARIABLE} must be one of {', '.join(CHIPS)}, not {wanted!r}")
    return CHIPS[wanted]
