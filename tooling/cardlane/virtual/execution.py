"""Run a CPU function on `npu` tensors' bytes, or record it for a graph's replays."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from . import capture, devices
from .storage import CPU, as_host, as_npu, is_npu, map_leaves, rebind, tensors_in

META = torch.device("meta")
MOST_SKETCHES = 4096

Function = Callable[..., Any]
# Each converted argument with the argument that it was made from, by the id of the converted one.
Originals = dict[int, tuple[torch.Tensor, torch.Tensor]]

# A sketch is a call's result on meta tensors. Each is kept with the meta tensors that were its arguments.
_sketches: dict[Hashable, tuple[Any, list[torch.Tensor]]] = {}


def require_one_device(name: object, arguments: Any) -> None:
    """Refuse a host tensor among the arguments, unless it is a scalar. A card does the same."""
    if any(tensor.dim() and not is_npu(tensor) for tensor in tensors_in(arguments)):
        raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got both npu and cpu")


def execute(function: Function, shapes: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Run `function` on the arguments' host views, or record it during a capture. Return its results on the device.

    `shapes` does on meta tensors what `function` does. A capture calls it to learn the results' sizes.
    """
    index = _find_device_index(args, kwargs)
    if capture.is_capturing():
        return _record(function, shapes, args, kwargs, index)
    result, originals = _call(function, args, kwargs, CPU, as_host)
    return map_leaves(lambda value: _move_result_to_npu(value, originals, index), result)


def _record(function: Function, shapes: Function, args: Sequence[Any], kwargs: dict[str, Any], index: int) -> Any:
    """Allocate the results of a call, and add a step to the graph that fills them at each replay."""
    sketch, originals = _sketch(shapes, args, kwargs)
    result = map_leaves(lambda value: _allocate_result(value, originals, index), sketch)

    # The function itself writes a result that is one of its arguments. The step copies the others.
    argument_ids = {id(original) for _, original in originals.values()}
    new_results = []
    for position, tensor in enumerate(tensors_in(result)):
        if id(tensor) not in argument_ids:
            new_results.append((position, as_host(tensor)))
    host_args, host_kwargs = map_leaves(lambda value: _convert_argument(value, CPU, as_host), (args, kwargs))

    def step() -> None:
        values = list(tensors_in(function(*host_args, **host_kwargs)))
        for position, buffer in new_results:
            buffer.copy_(values[position])

    capture.launch(step)
    return result


def allocate(host: torch.Tensor, index: int) -> torch.Tensor:
    """Turn a new host tensor into a tensor of the device with this index."""
    if capture.is_capturing():
        # Nothing writes it before the first replay, and vLLM runs attention eagerly on it between captured pieces.
        capture.retain(host.zero_())
    return as_npu(host, index)


def resize(tensor: torch.Tensor, size: Sequence[int], memory_format: Any = None) -> torch.Tensor:
    """Stand in for `Tensor.resize_`."""
    host = as_host(tensor)
    needed_bytes = (host.storage_offset() + torch.Size(size).numel()) * host.element_size()
    if host.untyped_storage().nbytes() < needed_bytes:
        # Growing in place would free the bytes under this tensor's views.
        copied_bytes = host.untyped_storage().clone()
        host = host.new_empty(0).set_(copied_bytes, host.storage_offset(), host.shape, host.stride())
    return rebind(tensor, host.resize_(size, memory_format=memory_format))


def resolve_index(device: torch.device | None) -> int:
    """Return the index of the device that torch has passed to a kernel.

    torch turns a bare "npu" into index 0 before Python sees it, so 0 has to mean the current device.
    """
    if device is None or not device.index:
        return devices.index_of(None)
    return devices.index_of(device.index)


def _find_device_index(args: Sequence[Any], kwargs: dict[str, Any]) -> int:
    for tensor in tensors_in((args, kwargs)):
        if is_npu(tensor):
            return int(tensor.device.index)
    return resolve_index(kwargs.get("device"))


def _call(
    function: Function, args: Sequence[Any], kwargs: dict[str, Any], device: torch.device, convert: Function
) -> tuple[Any, Originals]:
    """Call `function` with its tensors converted for `device`. Return the result, and the tensors' originals."""
    originals: Originals = {}

    def convert_and_remember(tensor: torch.Tensor) -> torch.Tensor:
        converted = convert(tensor)
        originals[id(converted)] = (converted, tensor)
        return converted

    args, kwargs = map_leaves(lambda value: _convert_argument(value, device, convert_and_remember), (args, kwargs))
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


def _convert_argument(value: Any, device: torch.device, convert: Function) -> Any:
    if isinstance(value, torch.Tensor):
        return convert(value)
    if isinstance(value, torch.device) and value.type == "npu":
        return device
    return value


def _as_meta(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=META)


def _move_result_to_npu(value: Any, originals: Originals, index: int) -> Any:
    """Return a result as an `npu` tensor. A result that is one of the arguments becomes that argument again."""
    if not isinstance(value, torch.Tensor):
        return value
    if id(value) not in originals:
        return as_npu(value, index)
    _, original = originals[id(value)]
    was_resized = original.shape != value.shape or original.data_ptr() != value.data_ptr()
    if was_resized:
        return rebind(original, value)
    return original


def _allocate_result(value: Any, originals: Originals, index: int) -> Any:
    """Return an `npu` tensor with the shape of a sketched result. An argument is reused, and resized if needed."""
    if not isinstance(value, torch.Tensor):
        return value
    if id(value) not in originals:
        return allocate(torch.empty_like(value, device=CPU), index)
    _, original = originals[id(value)]
    if original.shape != value.shape:
        resized = allocate(torch.empty_like(value, device=CPU), index)
        rebind(original, as_host(resized))
    return original
