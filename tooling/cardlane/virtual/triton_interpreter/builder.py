"""The numpy code behind each operation: Triton's own, with its faults mended."""

import threading
from typing import Any

import numpy as np
import triton.language as tl
from triton._C.libtriton import ir
from triton.language.semantic import TritonSemantic
from triton.runtime import interpreter

from . import block_pointers, memory
from .narrow_floats import BFLOAT16, Array
from .values import Handle, convert, get_form, get_numpy_type, make_handle


class Program(threading.local):
    """The program of a grid that this thread runs now."""

    index: tuple[int, ...] = (0, 0, 0)
    grid: tuple[int, ...] = (1, 1, 1)


program = Program()


class Builder(interpreter.InterpreterBuilder):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        # The check for overflow only prepares an assertion for debug builds, and triples the cost of integer work.
        self.options = interpreter.InterpreterOptions(
            sanitize_overflow=False,
            allowed_dot_input_precisions=("tf32", "tf32x3", "ieee", "hf32"),
        )

    @property
    def grid_idx(self) -> tuple[int, ...]:
        return program.index

    @property
    def grid_dim(self) -> tuple[int, ...]:
        return program.grid

    def get_bf16(self, value: float) -> Handle:
        return make_handle(np.array([value]), tl.bfloat16)

    def get_fp8e4nv(self, value: float) -> Handle:
        return make_handle(np.array([value]), tl.float8e4nv)

    def get_fp8e5(self, value: float) -> Handle:
        return make_handle(np.array([value]), tl.float8e5)

    def binary_op(self, lhs: Handle, rhs: Handle, op: Any) -> Handle:
        result = op(lhs.data, rhs.data)
        if result.dtype == bool:
            return Handle(result, tl.int1)
        return _convert_to(result, lhs.dtype)

    def ternary_op(self, lhs: Handle, rhs: Handle, other: Handle, op: Any) -> Handle:
        return _convert_to(op(lhs.data, rhs.data, other.data), other.dtype)

    def cast_impl(self, src: Handle, dst_type: Any) -> Handle:
        return _convert_to(src.data, dst_type)

    def create_fp_to_fp(self, src: Handle, dst_type: Any, rounding_mode: Any) -> Handle:
        nearest = _convert_to(src.data, dst_type)
        if rounding_mode != ir.ROUNDING_MODE.RTZ:
            return nearest
        if nearest.dtype.is_bf16():
            return Handle(BFLOAT16.round_toward_zero(src.data), nearest.dtype)
        if nearest.dtype.is_fp8():
            raise NotImplementedError('fp_downcast_rounding="rtz" to float8 has no stand-in on the virtual device')
        smaller = np.nextafter(nearest.data, np.zeros_like(nearest.data))
        return Handle(np.where(np.abs(nearest.data) > np.abs(src.data), smaller, nearest.data), nearest.dtype)

    def create_bitcast(self, src: Handle, dst_type: Any) -> Handle:
        return _from_bits(_to_bits(src).data, dst_type.scalar)

    def create_fabs(self, arg: Handle) -> Handle:
        return Handle(np.abs(arg.data), arg.dtype)

    def create_fma(self, x: Handle, y: Handle, z: Handle) -> Handle:
        # A fused operation rounds once.
        return _convert_to(x.data.astype(np.float64) * y.data + z.data, z.dtype)

    def create_dot(self, a: Handle, b: Handle, d: Handle, input_precision: Any, max_num_imprecise_acc: Any) -> Handle:
        # In float64 the order of a sum doesn't show. numpy chooses it by the shapes, which would undo batch invariance.
        product = np.matmul(a.data.astype(np.float64), b.data.astype(np.float64))
        return _convert_to(product + d.data, d.dtype)

    def create_reshape(self, arg: Handle, shape: Any, allow_reorder: bool) -> Handle:
        return Handle(arg.data.reshape(shape), arg.dtype)

    def create_trans(self, arg: Handle, perm: Any) -> Handle:
        return Handle(arg.data.transpose(perm), arg.dtype)

    def create_addptr(self, ptr: Handle, offset: Handle) -> Handle:
        element_size = memory.get_element_size(ptr.get_element_ty())
        return Handle(memory.advance(ptr.data, offset.data, element_size), ptr.dtype)

    def create_masked_load(self, ptrs: Handle, mask: Any, other: Handle | None, *hints: Any, **named: Any) -> Handle:
        form = get_form(ptrs.get_element_ty())
        filling = None
        if other is not None:
            filling = other.data
        return Handle(memory.load(form, ptrs.data, _get_mask_data(mask), filling), form.dtype)

    def create_masked_store(self, ptrs: Handle, value: Handle, mask: Any, *hints: Any) -> None:
        memory.store(get_form(ptrs.get_element_ty()), ptrs.data, value.data, _get_mask_data(mask))

    def create_tensor_pointer_load(self, ptr: Any, boundary_check: Any, padding_option: Any, *hints: Any) -> Handle:
        if padding_option == ir.PADDING_OPTION.PAD_NAN:
            return block_pointers.load(ptr, boundary_check, np.nan)
        return block_pointers.load(ptr, boundary_check, 0)

    def create_tensor_pointer_store(self, ptr: Any, value: Handle, boundary_check: Any, *hints: Any) -> None:
        block_pointers.store(ptr, value, boundary_check)

    def create_atomic_cas(self, ptr: Handle, cmp: Handle, val: Handle, sem: Any, scope: Any) -> Handle:
        old = super().create_atomic_cas(ptr, _to_bits(cmp), _to_bits(val), sem, scope)
        return _from_bits(old.data, val.dtype)

    def create_atomic_rmw(self, op: Any, ptr: Handle, val: Handle, mask: Handle, sem: Any, scope: Any) -> Any:
        form = get_form(val.dtype)
        if form.narrow_float is None:
            return super().create_atomic_rmw(op, ptr, val, mask, sem, scope)
        # Triton allows only addition for these types. Additions to one address take turns, and each one rounds.
        addresses = ptr.data.ravel()
        addends = val.data.ravel()
        old = np.zeros_like(addends)
        waiting = np.flatnonzero(mask.data)
        while waiting.size:
            firsts = np.unique(addresses[waiting], return_index=True)[1]
            turn = waiting[firsts]
            old[turn] = memory.load(form, addresses[turn])
            memory.store(form, addresses[turn], convert(old[turn] + addends[turn], form))
            waiting = np.delete(waiting, firsts)
        return Handle(old.reshape(ptr.data.shape), val.dtype)

    def create_extern_elementwise(self, library: str, path: str, symbol: str, *rest: Any) -> None:
        raise NotImplementedError(f"The external function {symbol} has no stand-in on the virtual device")

    def create_inline_asm(self, *args: Any) -> None:
        raise NotImplementedError("tl.inline_asm_elementwise has no stand-in on the virtual device")


def _convert_to(data: Array, triton_type: Any) -> Handle:
    form = get_form(triton_type.scalar)
    if form.numpy_type is None:
        raise NotImplementedError(f"A cast to {form.dtype} has no stand-in on the virtual device")
    return Handle(convert(data, form), form.dtype)


def _to_bits(value: Handle) -> Handle:
    narrow_float = get_form(value.dtype.scalar).narrow_float
    if narrow_float is None:
        return value
    return Handle(narrow_float.encode(value.data), tl.dtype(narrow_float.bits_type.name))


def _from_bits(bits: Array, dtype: Any) -> Handle:
    narrow_float = get_form(dtype).narrow_float
    if narrow_float is None:
        return Handle(bits.view(get_numpy_type(dtype)), dtype)
    return Handle(narrow_float.decode(bits.view(narrow_float.bits_type)), dtype)


def _get_mask_data(mask: Any) -> Array:
    # The mask of a tensor descriptor comes as a bare array.
    if isinstance(mask, Handle):
        mask = mask.data
    return mask.astype(bool, copy=False)


# Triton's rules of types and shapes, over this builder.
semantic = TritonSemantic(Builder())
