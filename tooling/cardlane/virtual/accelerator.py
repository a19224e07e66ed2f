"""What torch gets from a C++ backend and can't get from a Python one: `torch.accelerator`, and pinned memory."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from . import npu

_NPU_NAME_BY_ACCELERATOR_NAME = {
    "current_device_index": "current_device",
    "current_stream": "current_stream",
    "device_count": "device_count",
    "empty_cache": "empty_cache",
    "empty_host_cache": "empty_cache",
    "get_memory_info": "mem_get_info",
    "max_memory_allocated": "max_memory_allocated",
    "max_memory_reserved": "max_memory_reserved",
    "memory_allocated": "memory_allocated",
    "memory_reserved": "memory_reserved",
    "memory_stats": "memory_stats",
    "reset_peak_memory_stats": "reset_peak_memory_stats",
    "set_device_index": "set_device",
    "set_stream": "set_stream",
    "synchronize": "synchronize",
}

_aten = torch.library.Library("aten", "IMPL")


def install() -> None:
    for name, npu_name in _NPU_NAME_BY_ACCELERATOR_NAME.items():
        setattr(torch.accelerator, name, _forwarder(getattr(npu, npu_name)))
    torch.Stream, torch.Event = npu.Stream, npu.Event
    # All host memory is within the device's reach here, so all of it counts as pinned.
    for name in ("empty.memory_format", "empty_strided"):
        unpinned = functools.partial(_unpinned, torch.library.get_kernel(f"aten::{name}", "CPU"))
        _aten.impl(name, unpinned, "CPU", with_keyset=True, allow_override=True)
    torch.Tensor.pin_memory = lambda self, device=None: self
    torch.Tensor.is_pinned = lambda self, device=None: self.device.type == "cpu"


def _forwarder(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of its own for each name, because Dynamo refuses one object under two of torch's names."""
    return lambda *args, **kwargs: function(*args, **kwargs)


def _unpinned(kernel: Any, keys: Any, *args: Any, pin_memory: bool | None = None, **kwargs: Any) -> Any:
    return kernel.call_boxed(keys, *args, **kwargs)
