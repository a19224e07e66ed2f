"""Quick versions of the functions of `triton.language` that kernels call most.

As in `operators`, Triton checks the first call with each set of forms, and later ones repeat only the numpy work.
"""

import functools
import operator
from typing import Any

import numpy as np
import triton.language as tl

from . import memory
from .operators import Function, plan_reading, remember_types
from .values import Form, Tensor, choose_type, convert, get_form, to_tensor, unwrap, wrap

_WHOLE_AXIS = slice(None)


def make_load(checked: Function) -> Function:
    """Return `tl.load`."""
    results: dict[object, Form] = {}

    # triton-ascend's `care_padding=False` allows any value where the mask is false, and zero is one.
    def load(
        pointer: Any, mask: Any = None, other: Any = None, *rest: Any, care_padding: bool = True, **named: Any
    ) -> Any:
        if rest or not _has_only_hints(named) or _is_block_pointer(pointer):
            return checked(pointer, mask, other, *rest, **named)
        mask = to_tensor(mask)
        other = to_tensor(other)
        key = (pointer.form, _get_kind(mask), _get_kind(other))
        form = results.get(key)
        if form is None:
            result = checked(pointer, mask, other)
            if result.form.sizes == pointer.form.sizes and _is_plain_mask(mask) and not result.dtype.is_bool():
                results[key] = result.form
            return result
        if mask is None:
            return wrap(memory.load(form, pointer.handle.data), form)
        if other is not None:
            other = convert(other.handle.data, form)
        return wrap(memory.load(form, pointer.handle.data, mask.handle.data, other), form)

    return load


def make_store(checked: Function) -> Function:
    """Return `tl.store`."""
    plans: dict[object, tuple[Form, Function]] = {}

    def store(pointer: Any, value: Any, mask: Any = None, *rest: Any, **named: Any) -> None:
        if rest or not _has_only_hints(named) or _is_block_pointer(pointer):
            checked(pointer, value, mask, *rest, **named)
            return
        value = to_tensor(value)
        mask = to_tensor(mask)
        key = (pointer.form, _get_kind(value), _get_kind(mask))
        if key not in plans:
            checked(pointer, value, mask)
            form = get_form(pointer.dtype.element_ty)
            if not form.dtype.is_bool():
                plans[key] = (form, plan_reading(value, form))
            return
        form, read_value = plans[key]
        if mask is not None:
            mask = mask.handle.data
        memory.store(form, pointer.handle.data, read_value(value), mask)

    return store


def make_where(checked: Function) -> Function:
    """Return `tl.where`."""
    plans: dict[object, tuple[Form, Function, Function]] = {}

    def where(condition: Any, x: Any, y: Any, _semantic: Any = None) -> Any:
        condition = to_tensor(condition)
        x = unwrap(x)
        y = unwrap(y)
        key = (_get_kind(condition), _get_kind(x), _get_kind(y))
        if key not in plans:
            result = checked(condition, x, y)
            plans[key] = (result.form, plan_reading(x, result.form), plan_reading(y, result.form))
            return result
        form, read_x, read_y = plans[key]
        return wrap(np.where(condition.handle.data, read_x(x), read_y(y)), form)

    return where


def make_cast(checked: Function) -> Function:
    """Return `tl.cast`, which is also a tensor's `to`."""
    plans: dict[object, tuple[Form, Function]] = {}

    def cast(input: Any, dtype: Any, *rest: Any, overflow_mode: Any = None, **named: Any) -> Any:
        dtype = unwrap(dtype)
        if unwrap(overflow_mode) not in (None, "trunc"):
            input = _saturate(to_tensor(input), dtype, unwrap(overflow_mode))
        if rest or named or type(input) is not Tensor:
            return checked(input, dtype, *rest, **named)
        if input.form.dtype is dtype:
            return input
        key = (input.form, dtype.name)
        if key not in plans:
            result = checked(input, dtype)
            if not dtype.is_ptr():
                plans[key] = (result.form, plan_reading(input, result.form))
            return result
        form, read = plans[key]
        return wrap(read(input), form)

    return cast


def _saturate(tensor: Any, dtype: Any, overflow_mode: str) -> Any:
    """Limit values to the range of an integer type, as triton-ascend's `overflow_mode="saturate"` does."""
    if overflow_mode != "saturate" or not dtype.is_int() or dtype.int_bitwidth not in (8, 16, 32):
        raise NotImplementedError(f"overflow_mode={overflow_mode!r} for {dtype} has no stand-in on the virtual device")
    # float64 has every value of these integer types.
    data = np.clip(tensor.handle.data.astype(np.float64), dtype.get_int_min_value(), dtype.get_int_max_value())
    return wrap(data, get_form(tl.float64, tensor.form.sizes))


def make_extremum(checked: Function, compute: Function) -> Function:
    """Return `tl.minimum` or `tl.maximum`."""
    quick = remember_types(checked, compute)

    def extremum(x: Any, y: Any, *rest: Any, **named: Any) -> Any:
        if rest or named:
            return checked(x, y, *rest, **named)
        return quick(to_tensor(x), to_tensor(y))

    return extremum


def make_indexing(checked: Function) -> Function:
    """Return a tensor's `__getitem__`, which adds axes."""

    def add_axes(tensor: Any, slices: Any, _semantic: Any = None) -> Any:
        if type(slices) is not tuple:
            return checked(tensor, slices)
        axis_count = slices.count(_WHOLE_AXIS)
        if not 0 < axis_count == len(tensor.form.sizes) or axis_count + slices.count(None) != len(slices):
            return checked(tensor, slices)
        data = tensor.handle.data[slices]
        return wrap(data, get_form(tensor.form.dtype, data.shape))

    return add_axes


def arange(start: Any, end: Any, _semantic: Any = None) -> Any:
    """Count from `start` up to `end`. Unlike Triton, triton-ascend allows a length that is no power of two."""
    start = unwrap(start)
    end = unwrap(end)
    if not isinstance(start, int) or not isinstance(end, int):
        raise ValueError("arange's arguments must be of type tl.constexpr")
    return _make_range(start, end)


@functools.lru_cache(maxsize=256)
def _make_range(start: int, end: int) -> Any:
    if end <= start:
        raise ValueError("arange's end argument must be greater than the start argument")
    return wrap(np.arange(start, end, dtype=np.int32), get_form(tl.int32, (end - start,)))


def count_in_tensors(arg1: Any, arg2: Any = None, step: Any = None, *hints: Any, **named_hints: Any) -> Any:
    """Run a kernel's `range` or `tl.range`. As in a compiled kernel, the loop's variable is a tensor."""
    form = get_form(tl.int32)
    for bound in (arg1, arg2, step):
        bound = to_tensor(bound)
        if bound is not None and bound.form.numpy_type.itemsize == 8:
            form = get_form(tl.int64)
    for number in count_in_constants(arg1, arg2, step):
        yield wrap(np.array([number], form.numpy_type), form)


def count_in_constants(arg1: Any, arg2: Any = None, step: Any = None) -> range:
    """Run `tl.static_range`."""
    if arg2 is None:
        bounds = [0, arg1]
    else:
        bounds = [arg1, arg2]
    if step is not None:
        bounds.append(step)
    return range(*map(operator.index, bounds))


def _get_kind(operand: Any) -> object:
    """Return all that Triton's checks can depend on, but for a number's range."""
    if type(operand) is Tensor:
        return operand.form
    if isinstance(operand, int | float):
        return choose_type(operand).name
    return type(operand)


def _has_only_hints(named: dict[str, Any]) -> bool:
    return not named or named.keys() <= {"cache_modifier", "eviction_policy", "volatile"}


def _is_block_pointer(pointer: Any) -> bool:
    if type(pointer) is not Tensor or not pointer.form.dtype.is_ptr():
        raise ValueError(f"A load or a store needs a pointer, but it got {pointer!r}")
    return bool(pointer.form.dtype.element_ty.is_block())


def _is_plain_mask(mask: Any) -> bool:
    return mask is None or bool(mask.dtype.is_bool())
