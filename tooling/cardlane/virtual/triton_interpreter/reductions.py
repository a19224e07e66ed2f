"""Reductions and scans. One with a well-known combining function is a single numpy call."""

from typing import Any

import numpy as np
import triton.language as tl
from triton.language import standard
from triton.runtime import interpreter

from .narrow_floats import Array
from .values import Tensor, convert, get_form, unwrap, wrap

_UFUNCS = {
    standard._sum_combine: np.add,
    standard._prod_combine: np.multiply,
    standard._elementwise_max: np.fmax,
    standard._elementwise_min: np.fmin,
    standard._xor_combine: np.bitwise_xor,
    standard._or_combine: np.bitwise_or,
}
_INDEX_FINDERS: dict[Any, Any] = {
    standard._argmax_combine_tie_break_left: np.argmax,
    standard._argmax_combine_tie_break_fast: np.argmax,
    standard._argmin_combine_tie_break_left: np.argmin,
    standard._argmin_combine_tie_break_fast: np.argmin,
}


def reduce(input: Any, axis: Any, combine_fn: Any, keep_dims: Any = False, **internal: Any) -> Any:
    """Run `tl.reduce`."""
    axis = _check_axis(input, axis)
    keep_dims = bool(keep_dims)
    if type(input) is Tensor and combine_fn in _UFUNCS:
        data = _widen(input)
        return _make_result(_UFUNCS[combine_fn].reduce(data, axis, data.dtype, keepdims=keep_dims), input.dtype)
    return interpreter.ReduceOps(axis, combine_fn, keep_dims).apply(input)


def reduce_with_indices(input: Any, axis: Any, combine_fn: Any, keep_dims: Any = False, **internal: Any) -> Any:
    """Return the largest or smallest values along an axis, and where each first stands."""
    axis = _check_axis(input, axis)
    indices = _INDEX_FINDERS[combine_fn](input.handle.data, axis, keepdims=True)
    values = np.take_along_axis(input.handle.data, indices, axis)
    if not keep_dims:
        values = values.squeeze(axis)
        indices = indices.squeeze(axis)
    return _make_result(values, input.dtype), _make_result(indices, tl.int32)


def scan(input: Any, axis: Any, combine_fn: Any, reverse: Any = False, **internal: Any) -> Any:
    """Run `tl.associative_scan`."""
    axis = _check_axis(input, axis)
    if type(input) is not Tensor or combine_fn not in _UFUNCS:
        return interpreter.ScanOps(axis, combine_fn, bool(reverse)).apply(input)
    data = _widen(input)
    if reverse:
        data = np.flip(data, axis)
    data = _UFUNCS[combine_fn].accumulate(data, axis, data.dtype)
    if reverse:
        data = np.flip(data, axis)
    return _make_result(data, input.dtype)


def _check_axis(operands: Any, axis: Any) -> int | None:
    """Return the axis counted from the front, or None for all axes."""
    axis = unwrap(axis)
    if axis is None:
        return None
    if type(operands) is not Tensor:
        operands = operands[0]
    rank = len(operands.form.sizes)
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for a block of shape {operands.form.sizes}")
    return int(axis % rank)


def _widen(tensor: Any) -> Array:
    """Return float16 as float32, so that a sum rounds once, as torch's does."""
    data = tensor.handle.data
    if data.dtype == np.float16:
        return data.astype(np.float32)
    return data


def _make_result(data: Array, dtype: Any) -> Any:
    form = get_form(dtype, data.shape)
    if not data.shape:
        data = np.array([data])
    return wrap(convert(data, form), form)
