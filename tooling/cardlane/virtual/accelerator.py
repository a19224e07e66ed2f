"""What torch gets from a C++ backend and can't get from a Python one.

That is `torch.accelerator`, pinned memory, an allocator for storages, generators, and a name for the dispatch key.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

from . import devices, npu
from .storage import CPU, as_npu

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
        setattr(torch.accelerator, name, _make_forwarder(getattr(npu, npu_name)))
    torch.Stream = npu.Stream
    torch.Event = npu.Event
    # All host memory is within the device's reach here, so all of it counts as pinned.
    for name in ("empty.memory_format", "empty_strided"):
        unpinned = functools.partial(_call_without_pinning, torch.library.get_kernel(f"aten::{name}", "CPU"))
        _aten.impl(name, unpinned, "CPU", with_keyset=True, allow_override=True)
    torch.Tensor.pin_memory = lambda self, device=None: self
    torch.Tensor.is_pinned = lambda self, device=None: self.device.type == "cpu"
    # torch's own method accepts only a C++ stream. Work runs in launch order here, so there is nothing to record.
    torch.Tensor.record_stream = lambda self, stream: None
    _allocate_storages_through_tensors()
    _keep_generators_on_the_host()
    _name_the_dispatch_key()
    for key in ("PrivateUse1", "AutogradPrivateUse1"):
        _aten.impl("_has_compatible_shallow_copy_type", _can_take_the_place_of, key)


def _make_forwarder(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a new function that calls this one, because Dynamo refuses one object under two of torch's names."""
    return lambda *args, **kwargs: function(*args, **kwargs)


def _call_without_pinning(kernel: Any, keys: Any, *args: Any, pin_memory: bool | None = None, **kwargs: Any) -> Any:
    return kernel.call_boxed(keys, *args, **kwargs)


def _can_take_the_place_of(tensor: torch.Tensor, data: torch.Tensor) -> bool:
    """Allow `parameter.data = data` between the host and the device, which is how weights are offloaded."""
    if torch._C._dispatch_isTensorSubclassLike(tensor) != torch._C._dispatch_isTensorSubclassLike(data):
        return False
    return all(side.device.type in ("cpu", "npu") and side.layout == torch.strided for side in (tensor, data))


def _allocate_storages_through_tensors() -> None:
    """Replace the C++ allocator, which doesn't exist. Without this, `copy.deepcopy` and `torch.load` crash."""
    create = torch.UntypedStorage.__new__

    def create_on_any_device(kind: type, *args: Any, **kwargs: Any) -> Any:
        device = kwargs.get("device")
        if device is None or torch.device(device).type != "npu":
            return create(kind, *args, **kwargs)
        on_host = create(kind, *args)
        as_bytes = torch.empty(0, dtype=torch.uint8, device=CPU).set_(on_host)
        return as_npu(as_bytes, devices.index_of(device)).untyped_storage()

    torch.UntypedStorage.__new__ = staticmethod(create_on_any_device)


def _keep_generators_on_the_host() -> None:
    """Make `torch.Generator("npu")` a host generator, which is what the CPU kernels of random ops take."""
    real_class = torch.Generator

    class AnyGenerator(type(real_class)):  # type: ignore[misc]
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, real_class)

    class Generator(real_class, metaclass=AnyGenerator):  # type: ignore[misc,valid-type]
        def __new__(cls, device: Any = "cpu") -> Any:
            if torch.device(device).type == "npu":
                return real_class(CPU)
            return real_class(device)

    Generator.__module__ = "torch"
    Generator.__qualname__ = "Generator"
    torch.Generator = Generator


def _name_the_dispatch_key() -> None:
    """Accept "NPU" for "PrivateUse1" where a kernel is registered, as torch does with the real torch_npu."""
    register = torch.library.Library.impl

    @functools.wraps(register)
    def register_by_either_name(self: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
        if dispatch_key == "NPU":
            dispatch_key = "PrivateUse1"
        register(self, op_name, fn, dispatch_key, **options)

    torch.library.Library.impl = register_by_either_name
