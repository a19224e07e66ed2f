"""The visible devices, and which one is current."""

import os
import re
from typing import Any

import torch

HOST_CARDS = 16

_current = 0


def device_count() -> int:
    """Count the visible devices as CANN does. The list ends at the first bad id, and is empty unless it ascends."""
    id_list = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    if id_list is None:
        return HOST_CARDS
    ids = []
    for item in id_list.split(","):
        if not re.fullmatch(r"[0-9]+", item) or int(item) >= HOST_CARDS:
            break
        ids.append(int(item))
    if ids != sorted(set(ids)):
        return 0
    return len(ids)


def current_device() -> int:
    return _current


def set_device(device: Any) -> None:
    global _current
    _current = index_of(device)


def index_of(device: Any) -> int:
    """Return the index for a number, a name or a `torch.device`. None and a bare "npu" mean the current device."""
    if device is not None and not isinstance(device, int):
        device = torch.device(device)
        if device.type != "npu":
            raise ValueError(f"Expected an npu device, but got {device}")
        device = device.index
    if device is None:
        index = _current
    else:
        index = int(device)
    if not 0 <= index < device_count():
        visible = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
        raise RuntimeError(
            f"Invalid device id {index}, error code is 107001: torch sees {device_count()} devices, counted from 0 "
            f"(ASCEND_RT_VISIBLE_DEVICES={visible})"
        )
    return index
