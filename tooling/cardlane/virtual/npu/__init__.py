"""The module `torch.npu`, with the names and signatures of the real one.

It is built on `devices`, `capture` and `usage`, one level up. `accelerator` offers the same functions as
`torch.accelerator`.
"""

import types
from typing import Any

from ..devices import current_device, device_count, set_device
from . import memory
from .graphs import (
    ExternalEvent,
    NPUGraph,
    graph,
    graph_pool_handle,
    graph_task_group_begin,
    graph_task_group_end,
    graph_task_update_begin,
    graph_task_update_end,
    is_current_stream_capturing,
)
from .properties import (
    device,
    get_amp_supported_dtype,
    get_device_name,
    get_device_properties,
    get_rng_state,
    get_soc_version,
    is_available,
    is_bf16_supported,
    is_initialized,
    manual_seed,
    manual_seed_all,
    max_memory_allocated,
    max_memory_reserved,
    mem_get_info,
    memory_allocated,
    memory_reserved,
    memory_stats,
    reset_peak_memory_stats,
    set_rng_state,
)
from .streams import Event, Stream, current_stream, default_stream, set_stream, stream, synchronize

__all__ = [
    "Event",
    "ExternalEvent",
    "NPUGraph",
    "Stream",
    "current_device",
    "current_stream",
    "default_stream",
    "device",
    "device_count",
    "get_amp_supported_dtype",
    "get_device_name",
    "get_device_properties",
    "get_rng_state",
    "get_soc_version",
    "graph",
    "graph_pool_handle",
    "graph_task_group_begin",
    "graph_task_group_end",
    "graph_task_update_begin",
    "graph_task_update_end",
    "is_available",
    "is_bf16_supported",
    "is_current_stream_capturing",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "reset_peak_memory_stats",
    "set_device",
    "set_rng_state",
    "set_stream",
    "stream",
    "synchronize",
]

# Switches for kernels and allocators, of which there are none here.
config = types.SimpleNamespace()
matmul = types.SimpleNamespace()


def _no_effect(*args: Any, **kwargs: Any) -> None:
    """Do nothing, in place of a call that tunes or tidies a real device."""


init = _no_effect
_lazy_init = _no_effect
empty_cache = _no_effect
set_compile_mode = _no_effect
set_op_timeout_ms = _no_effect


def _is_in_bad_fork() -> bool:
    return False


def __getattr__(name: str) -> Any:
    raise AttributeError(f"torch.npu.{name} has no stand-in on the virtual device")
