"""An `npu` tensor and a host tensor over the same bytes."""

import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .usage import usage

CPU = torch.device("cpu")
CPU_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)

_CONTAINERS = (tuple, list, dict)
_SET_STORAGE = torch.ops.aten.set_.source_Storage_storage_offset
_ALIAS = torch.ops.aten.alias.default

# In a DLTensor the data pointer comes first, then the device as two 32-bit numbers: its type and its index.
_DLPACK_DEVICE_OFFSET = ctypes.sizeof(ctypes.c_void_p)
_DLPACK_EXTENSION_DEVICE = 12
_CAPSULE_GETTER_TYPE = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
_get_capsule_pointer = _CAPSULE_GETTER_TYPE(("PyCapsule_GetPointer", ctypes.pythonapi))


def as_npu(host: torch.Tensor, index: int) -> torch.Tensor:
    """Return a tensor of the device with this index, over a host tensor's bytes."""
    return rebind(_ALIAS.redispatch(CPU_KEYS, _make_template(host.dtype, index)), host)


def as_host(tensor: torch.Tensor) -> torch.Tensor:
    """Return a host tensor over an `npu` tensor's bytes. Any other tensor is returned as it is."""
    if not is_npu(tensor):
        return tensor
    # The quickest way to a new tensor: `torch.empty` goes through Python here, to accept `pin_memory`.
    host = torch.cat(_empty_tensor_in_list(tensor.dtype))
    return host.set_(_host_bytes_of(tensor.untyped_storage()), tensor.storage_offset(), tensor.shape, tensor.stride())


def _host_bytes_of(storage: Any) -> Any:
    try:
        return storage.host_bytes
    except AttributeError:
        # torch made this storage over an address, as it does to pickle a tensor. Its maker keeps the bytes alive.
        return torch._C._construct_storage_from_data_pointer(storage.data_ptr(), CPU, storage.nbytes())


def is_npu(tensor: torch.Tensor) -> bool:
    # Quicker than a look at `tensor.device`, and there are no other devices here.
    return not (tensor.is_cpu or tensor.is_meta)


def rebind(tensor: torch.Tensor, host: torch.Tensor) -> torch.Tensor:
    """Point an `npu` tensor at a host tensor's bytes, with that one's shape."""
    host_bytes = host.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(host_bytes.data_ptr(), tensor.device, host_bytes.nbytes())
    # The new storage owns nothing; this keeps the bytes alive for as long as it lives.
    storage.host_bytes = host_bytes
    usage.track(host_bytes)
    _SET_STORAGE.redispatch(CPU_KEYS, tensor, storage, host.storage_offset(), host.shape, host.stride())
    return tensor


def resize_storage(storage: Any, size: int) -> Any:
    """Stand in for `UntypedStorage.resize_`, with which callers free a tensor's bytes while it still has users."""
    if storage.device.type != "npu":
        return torch._C.StorageBase.resize_(storage, size)
    if size:
        raise NotImplementedError(f"Resizing a storage to {size} bytes has no stand-in on the virtual device")
    storage._swap_data_ptr_(torch._C._construct_storage_from_data_pointer(0, storage.device, 0))
    # This one can't grow, so a later use of the tensor is an error.
    storage.host_bytes = torch._C._construct_storage_from_data_pointer(0, CPU, 0)
    return storage


def map_leaves(convert: Callable[[Any], Any], value: Any) -> Any:
    """Convert each value in an op's arguments or results. torch's pytree would cost more than most of the ops do."""
    kind = type(value)
    if kind is tuple or kind is list:
        return kind([map_leaves(convert, item) for item in value])
    if kind is dict:
        return {key: map_leaves(convert, item) for key, item in value.items()}
    return convert(value)


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    """Yield each tensor in an op's arguments or results."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, _CONTAINERS):
        if isinstance(value, dict):
            value = value.values()
        for item in value:
            yield from tensors_in(item)


@functools.cache
def _empty_tensor_in_list(dtype: torch.dtype) -> list[torch.Tensor]:
    return [torch.empty(0, dtype=dtype, device=CPU)]


@functools.cache
def _make_template(dtype: torch.dtype, index: int) -> torch.Tensor:
    """Make a tensor of this device to derive others from. DLPack is the only way from Python to choose the index."""
    with torch.inference_mode(False):
        capsule = torch._C._to_dlpack(torch.empty(1, dtype=dtype, device=CPU))
        device_address = _get_capsule_pointer(capsule, b"dltensor") + _DLPACK_DEVICE_OFFSET
        device = (ctypes.c_int32 * 2).from_address(device_address)
        device[0] = _DLPACK_EXTENSION_DEVICE
        device[1] = index
        return torch._C._from_dlpack(capsule)
