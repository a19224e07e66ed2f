"""torch's own ops on `npu` tensors. One fallback runs each op's CPU kernel, so no compiler is needed."""

from collections.abc import Sequence
from typing import Any

import torch

from . import capture
from .execution import allocate, execute, index_for, require_one_device, resize
from .storage import CPU, CPU_KEYS, as_host, is_npu, tensors_in

# Their second argument, the indices, may stay on the host.
INDEXING_OPS = {"index", "index_put", "index_put_", "_index_put_impl_"}

# A registration ends with its Library object.
_all_namespaces = torch.library.Library("_", "IMPL")
_aten = torch.library.Library("aten", "IMPL")


def install() -> None:
    _all_namespaces.fallback(_fallback, "PrivateUse1")
    _aten.impl("empty.memory_format", _empty, "PrivateUse1")
    _aten.impl("empty_strided", _empty_strided, "PrivateUse1")
    _aten.impl("_copy_from", _copy_from, "PrivateUse1")
    _aten.impl("resize_", resize, "PrivateUse1")
    _aten.impl("record_stream", lambda tensor, stream: None, "PrivateUse1")


def _fallback(op: Any, *args: Any, **kwargs: Any) -> Any:
    name = op._opname
    if op.is_view or name == "set_":
        # These only rewrite sizes and strides, which the CPU kernel does for a tensor of any device.
        return op.redispatch(CPU_KEYS, *args, **kwargs)
    require_one_device(op, (args[:1], args[2:], kwargs) if name in INDEXING_OPS else (args, kwargs))
    if capture.is_capturing() and _reads_values(op, args, kwargs):
        raise capture.refusal_to_wait(f"Reading a value ({op})")
    return execute(op, op, args, kwargs)


def _reads_values(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether the host has to see the data: for a Python result, or to size the output."""
    if op._opname == "index":
        return any(index.dtype in (torch.bool, torch.uint8) for index in tensors_in(args[1]))
    if kwargs.get("output_size") is not None:
        return False
    return torch.Tag.data_dependent_output in op.tags or torch.Tag.dynamic_output_shape in op.tags


def _empty(size: Sequence[int], *, dtype: Any = None, device: Any = None, memory_format: Any = None, **_: Any) -> Any:
    return allocate(torch.empty(size, dtype=dtype, device=CPU, memory_format=memory_format), index_for(device))


def _empty_strided(
    size: Sequence[int], stride: Sequence[int], *, dtype: Any = None, device: Any = None, **_: Any
) -> Any:
    return allocate(torch.empty_strided(size, stride, dtype=dtype, device=CPU), index_for(device))


def _copy_from(source: torch.Tensor, target: torch.Tensor, non_blocking: bool = False) -> torch.Tensor:
    if not is_npu(target) and not non_blocking:
        capture.wait_for_device("A copy to the host")
    host_source, host_target = as_host(source), as_host(target)
    capture.launch(lambda: host_target.copy_(host_source))
    return target
