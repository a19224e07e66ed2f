"""The visible devices, and which one is current."""

import os
import re
from typing import Any

import torch

HOST_CARDS = 16

_current = 0


def device_count() -> int:
    """As CANN counts: the list is cut at the first bad id, and holds no device unless it ascends."""
    if (listed := os.environ.get("ASCEND_RT_VISIBLE_DEVICES")) is None:
        return HOST_CARDS
    ids = []
    for item in listed.split(","):
        if not re.fullmatch(r"[0-9]+", item) or int(item) >= HOST_CARDS:
            break
        ids.append(int(item))
    return len(ids) if ids == sorted(set(ids)) else 0


def current_device() -> int:
    return _current


def set_device(device: Any) -> None:
    global _current
    _current = index_of(device)


def index_of(device: Any) -> int:
    """For a number, a name or a `torch.device`; the current device for None or a bare "npu"."""
    if device is not None and not isinstance(device, int):
        if (device := torch.device(device)).type != "npu":
            raise ValueError(f"Expected an npu device, but got {device}")
        device = device.index
    index = _current if device is None else int(device)
    if not 0 <= index < device_count():
        visible = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
        raise RuntimeError(
            f"Invalid device id {index}, error code is 107001: torch sees {device_count()} devices, counted from 0 "
            f"(ASCEND_RT_VISIBLE_DEVICES={visible})"
        )
    return index
