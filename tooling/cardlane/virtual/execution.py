"""Run a CPU function on `npu` tensors' bytes, or record it for a graph's replays."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from . import capture, devices
from .storage import CPU, as_host, as_npu, is_npu, map_leaves, rebind, tensors_in

META = torch.device("meta")
MOST_SKETCHES = 4096

Function = Callable[..., Any]

_sketches: dict[Hashable, tuple[Any, list[torch.Tensor]]] = {}


def require_one_device(name: object, arguments: Any) -> None:
    """As on a card, a host tensor may join in only as a scalar."""
    if any(tensor.dim() and not is_npu(tensor) for tensor in tensors_in(arguments)):
        raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got both npu and cpu")


def execute(function: Function, shapes: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """`shapes` does on meta tensors what `function` does. A capture calls it to learn the results' sizes."""
    index = _device_index(args, kwargs)
    if not capture.is_capturing():
        result, originals = _call(function, args, kwargs, CPU, as_host)
        return map_leaves(lambda value: _result_on_npu(value, originals, index), result)
    sketch, originals = _sketch(shapes, args, kwargs)
    result = map_leaves(lambda value: _room_on_npu(value, originals, index), sketch)
    given = {id(original) for _, original in originals.values()}
    fresh = [(at, as_host(tensor)) for at, tensor in enumerate(tensors_in(result)) if id(tensor) not in given]
    host_args, host_kwargs = map_leaves(lambda value: _lowered(value, CPU, as_host), (args, kwargs))

    def step() -> None:
        values = list(tensors_in(function(*host_args, **host_kwargs)))
        for at, room in fresh:
            room.copy_(values[at])

    capture.launch(step)
    return result


def allocate(host: torch.Tensor, index: int) -> torch.Tensor:
    if capture.is_capturing():
        # Nothing writes it before the first replay, and vLLM runs attention eagerly on it between captured pieces.
        capture.retain(host.zero_())
    return as_npu(host, index)


def resize(tensor: torch.Tensor, size: Sequence[int], memory_format: Any = None) -> torch.Tensor:
    host = as_host(tensor)
    if host.untyped_storage().nbytes() < (host.storage_offset() + torch.Size(size).numel()) * host.element_size():
        # Growing in place would free the bytes under this tensor's views.
        host = host.new_empty(0).set_(host.untyped_storage().clone(), host.storage_offset(), host.shape, host.stride())
    return rebind(tensor, host.resize_(size, memory_format=memory_format))


def index_for(device: torch.device | None) -> int:
    """torch turns a bare "npu" into index 0 before Python sees it, so 0 has to mean the current device."""
    return devices.index_of((device and device.index) or None)


Originals = dict[int, tuple[torch.Tensor, torch.Tensor]]


def _device_index(args: Sequence[Any], kwargs: dict[str, Any]) -> int:
    for tensor in tensors_in((args, kwargs)):
        if is_npu(tensor):
            return int(tensor.device.index)
    return index_for(kwargs.get("device"))


def _call(
    function: Function, args: Sequence[Any], kwargs: dict[str, Any], device: torch.device, convert: Function
) -> tuple[Any, Originals]:
    """The result, and each converted argument with its original, by the former's id."""
    originals: Originals = {}

    def noting(tensor: torch.Tensor) -> torch.Tensor:
        converted = convert(tensor)
        originals[id(converted)] = (converted, tensor)
        return converted

    args, kwargs = map_leaves(lambda value: _lowered(value, device, noting), (args, kwargs))
    return function(*args, **kwargs), originals


def _sketch(shapes: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, Originals]:
    """Call `shapes` on meta tensors, as `_call` does. That is slow, and a model's layers all ask the same."""
    key = (shapes, torch.get_default_dtype(), _describe((args, kwargs)))
    if key not in _sketches:
        if len(_sketches) >= MOST_SKETCHES:
            _sketches.clear()
        sketch, originals = _call(shapes, args, kwargs, META, _as_meta)
        _sketches[key] = (sketch, [meta for meta, _ in originals.values()])
    sketch, metas = _sketches[key]
    pairs = zip(metas, tensors_in((args, kwargs)), strict=True)
    return sketch, {id(meta): (meta, tensor) for meta, tensor in pairs}


def _describe(value: Any) -> Hashable:
    """Return all that the shapes of an op's results can depend on."""
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype
    if isinstance(value, dict):
        return tuple((name, _describe(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_describe, value))
    # With its type, because 1 and 1.0 are equal and give results of different dtypes.
    description: tuple[Any, Any] = (type(value), value)
    return description


def _lowered(value: Any, device: torch.device, convert: Function) -> Any:
    if isinstance(value, torch.Tensor):
        return convert(value)
    return device if isinstance(value, torch.device) and value.type == "npu" else value


def _as_meta(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=META)


def _result_on_npu(value: Any, originals: Originals, index: int) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    if id(value) not in originals:
        return as_npu(value, index)
    original = originals[id(value)][1]
    was_resized = original.shape != value.shape or original.data_ptr() != value.data_ptr()
    return rebind(original, value) if was_resized else original


def _room_on_npu(value: Any, originals: Originals, index: int) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    if id(value) not in originals:
        return allocate(torch.empty_like(value, device=CPU), index)
    original = originals[id(value)][1]
    if original.shape != value.shape:
        rebind(original, as_host(allocate(torch.empty_like(value, device=CPU), index)))
    return original
