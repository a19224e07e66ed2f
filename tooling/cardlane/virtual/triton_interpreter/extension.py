"""The operations that triton-ascend adds in `triton.language.extra.cann.extension`."""

import contextlib
import operator
from typing import Any

import numpy as np

from .shortcuts import count_in_tensors
from .values import Shape, get_form, wrap


def get_element(src: Any, indice: Any) -> Any:
    """Return one element of a block, as a scalar."""
    position = _read_numbers(indice)
    window = _make_window(src, position, [1] * len(position), [1] * len(position))
    return wrap(src.handle.data[window].reshape(1), get_form(src.dtype))


def extract_slice(ful: Any, offsets: Any, sizes: Any, strides: Any) -> Any:
    """Return a part of a block. What lies past the block's end is zero here, and undefined on a card."""
    data = ful.handle.data[_make_window(ful, offsets, sizes, strides, may_pass_the_end=True)]
    # vllm-ascend's kernels take slices of a fixed size, and mask the rest when they store.
    if data.shape != _read_numbers(sizes):
        data = np.pad(data, [(0, size - found) for size, found in zip(_read_numbers(sizes), data.shape, strict=True)])
    return wrap(data, get_form(ful.dtype, data.shape))


def insert_slice(ful: Any, sub: Any, offsets: Any, sizes: Any, strides: Any) -> Any:
    """Return a block with one part replaced."""
    if sub.form.sizes != _read_numbers(sizes):
        raise ValueError(f"insert_slice got a block of shape {sub.form.sizes} for the sizes {_read_numbers(sizes)}")
    data = ful.handle.data.copy()
    data[_make_window(ful, offsets, sizes, strides)] = sub.to(ful.dtype).handle.data
    return wrap(data, ful.form)


def sort(ptr: Any, dim: Any = -1, descending: Any = False) -> Any:
    """Sort a block along its last axis."""
    if operator.index(dim) not in (-1, len(ptr.form.sizes) - 1):
        raise NotImplementedError(f"sort with dim={dim}, not the last axis, has no stand-in on the virtual device")
    data = np.sort(ptr.handle.data)
    if descending:
        data = data[..., ::-1]
    return wrap(data, ptr.form)


def scope(core_mode: str) -> Any:
    """Choose the kind of core for a `with` block, which changes no result."""
    return contextlib.nullcontext()


def _drop_hint(*args: Any, **kwargs: Any) -> None:
    """Do nothing, because a hint to the compiler changes no result."""


TENSOR_METHODS = {"get_element": get_element, "extract_slice": extract_slice, "insert_slice": insert_slice}
FUNCTIONS = {
    **TENSOR_METHODS,
    "sort": sort,
    "scope": scope,
    "parallel": count_in_tensors,
    "compile_hint": _drop_hint,
    "multibuffer": _drop_hint,
}


def _read_numbers(values: Any) -> Shape:
    return tuple(map(operator.index, values))


def _make_window(
    block: Any, offsets: Any, sizes: Any, strides: Any, may_pass_the_end: bool = False
) -> tuple[slice, ...]:
    lengths = block.form.sizes
    if not len(lengths) == len(offsets) == len(sizes) == len(strides):
        raise ValueError(f"A block of shape {lengths} needs {len(lengths)} offsets, sizes and strides")
    window = []
    parts = zip(lengths, _read_numbers(offsets), _read_numbers(sizes), _read_numbers(strides), strict=True)
    for length, offset, size, stride in parts:
        last = offset + (size - 1) * stride
        # numpy would cut the slice short, or count from the end.
        if not 0 <= offset < length or (last >= length and not may_pass_the_end):
            raise IndexError(f"Elements {offset} to {last} are not all in an axis of length {length}")
        window.append(slice(offset, last + 1, stride))
    return tuple(window)
