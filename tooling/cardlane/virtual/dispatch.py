"""torch's own ops on `npu` tensors. One fallback runs each op's CPU kernel, so no compiler is needed."""

import functools
import math
import mmap
from collections.abc import Sequence
from typing import Any

import torch

from . import capture
from .execution import allocate, execute, require_one_device, resize, resolve_index
from .storage import CPU, CPU_KEYS, as_host, is_npu, resize_storage, tensors_in

# Their second argument, the indices, may stay on the host.
INDEXING_OPS = {"index", "index_put", "index_put_", "_index_put_impl_"}
MATRIX_PRODUCTS = {"mm", "addmm", "bmm"}
# By itself torch runs each of these in two steps, an allocation and the op's `out` form, and each step costs a call of
# Python. These are the ones that an engine's step uses most.
ONE_STEP_OPS = (
    *("add.Tensor", "sub.Tensor", "mul.Tensor", "div.Tensor", "div.Tensor_mode", "neg", "clamp", "sigmoid", "silu"),
    *("eq.Scalar", "ne.Scalar", "lt.Scalar", "le.Scalar", "gt.Scalar", "ge.Scalar", "eq.Tensor", "lt.Tensor"),
    *("mm", "addmm", "bmm", "cat", "index.Tensor", "gather", "argmax", "cumsum", "sum.dim_IntList", "topk"),
    *("_softmax", "_log_softmax", "clone"),
)
# From this many values on, zeros come from fresh pages.
MANY_ZEROS = 2**20

# A registration ends with its Library object.
_all_namespaces = torch.library.Library("_", "IMPL")
_aten = torch.library.Library("aten", "IMPL")


def install() -> None:
    _all_namespaces.fallback(_fallback, "PrivateUse1")
    _aten.impl("empty.memory_format", _empty, "PrivateUse1")
    _aten.impl("empty_strided", _empty_strided, "PrivateUse1")
    _aten.impl("zeros", _zeros, "PrivateUse1")
    _aten.impl("_copy_from", _copy_from, "PrivateUse1")
    _aten.impl("resize_", resize, "PrivateUse1")
    _aten.impl("histc", _histc, "PrivateUse1")
    torch.UntypedStorage.resize_ = resize_storage
    # torch sends a new device's convolutions to this op, which has the arguments of the usual one but no CPU kernel.
    convolve = functools.partial(_fallback, torch.ops.aten.convolution.default)
    _aten.impl("convolution_overrideable", convolve, "PrivateUse1")
    for name in ONE_STEP_OPS:
        packet, _, overload = name.partition(".")
        op = getattr(getattr(torch.ops.aten, packet), overload or "default")
        _aten.impl(name, functools.partial(_fallback, op), "PrivateUse1")


def _fallback(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Run any op of torch on `npu` tensors, with its CPU kernel."""
    name = op._opname
    if op.is_view or name == "set_":
        # These only rewrite sizes and strides, which the CPU kernel does for a tensor of any device.
        return op.redispatch(CPU_KEYS, *args, **kwargs)
    args = _wrap_numbers(op, args)
    if name in INDEXING_OPS:
        require_one_device(op, (args[:1], args[2:], kwargs))
    else:
        require_one_device(op, (args, kwargs))
    if capture.is_capturing() and _reads_values(op, args, kwargs):
        raise capture.make_wait_error(f"Reading a value ({op})")
    if name in MATRIX_PRODUCTS and args[0].dtype in (torch.bfloat16, torch.float16):
        return execute(functools.partial(_multiply_in_float32, op), op, args, kwargs)
    return execute(op, op, args, kwargs)


def _multiply_in_float32(op: Any, *args: torch.Tensor, out: torch.Tensor | None = None, **kwargs: Any) -> torch.Tensor:
    """Sum in float32, as a card does. On a CPU without 16-bit instructions this is also much faster."""
    dtype = args[0].dtype
    if any(tensor.dtype != dtype for tensor in args):
        raise RuntimeError(f"{op} expects tensors of one dtype, but got {[tensor.dtype for tensor in args]}")
    product = op.overloadpacket(*(tensor.float() for tensor in args), **kwargs)
    if out is None:
        return product.to(dtype)
    return out.resize_(product.shape).copy_(product)


def _histc(values: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """Count integers too, as a card does and the CPU's kernel doesn't."""
    return _fallback(torch.ops.aten.histc.default, values.double(), *args, **kwargs).to(values.dtype)


@functools.cache
def _find_tensor_only_positions(op: Any) -> list[int]:
    """Return the positions of the arguments at which Python can't pass a number for a tensor."""
    if torch._C._should_allow_numbers_as_tensors(op._opname):
        return []
    arguments = op._schema.arguments
    return [position for position, argument in enumerate(arguments) if str(argument.type) == "Tensor"]


def _wrap_numbers(op: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Wrap numbers again. In `tensor % 32` torch wraps the number in a tensor, and unwraps it for Python."""
    for position in _find_tensor_only_positions(op):
        if position < len(args) and isinstance(args[position], int | float):
            dtype = torch.result_type(next(tensors_in(args)), args[position])
            wrapped = torch.tensor(args[position], dtype=dtype, device=CPU)
            args = (*args[:position], wrapped, *args[position + 1 :])
    return args


def _reads_values(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Say whether the host has to see the data: for a Python result, or to size the output."""
    if op._opname == "index":
        return any(index.dtype in (torch.bool, torch.uint8) for index in tensors_in(args[1]))
    if kwargs.get("output_size") is not None:
        return False
    return torch.Tag.data_dependent_output in op.tags or torch.Tag.dynamic_output_shape in op.tags


def _empty(size: Sequence[int], *, dtype: Any = None, device: Any = None, memory_format: Any = None, **_: Any) -> Any:
    return allocate(torch.empty(size, dtype=dtype, device=CPU, memory_format=memory_format), resolve_index(device))


def _zeros(size: Sequence[int], *, dtype: Any = None, device: Any = None, **_: Any) -> Any:
    """Take many zeros from pages that cost no memory or time until they are written, as most of a KV cache never is."""
    dtype = dtype or torch.get_default_dtype()
    count = math.prod(size)
    if count < MANY_ZEROS or capture.is_capturing():
        return _empty(size, dtype=dtype, device=device).zero_()
    pages = mmap.mmap(-1, count * dtype.itemsize, flags=mmap.MAP_PRIVATE)
    return allocate(torch.frombuffer(pages, dtype=dtype).view(size), resolve_index(device))


def _empty_strided(
    size: Sequence[int], stride: Sequence[int], *, dtype: Any = None, device: Any = None, **_: Any
) -> Any:
    return allocate(torch.empty_strided(size, stride, dtype=dtype, device=CPU), resolve_index(device))


def _copy_from(source: torch.Tensor, target: torch.Tensor, non_blocking: bool = False) -> torch.Tensor:
    if not is_npu(target) and not non_blocking:
        capture.wait_for_device("A copy to the host")
    host_source = as_host(source)
    host_target = as_host(target)
    capture.launch(lambda: host_target.copy_(host_source))
    return target
