"""Loads and stores through `tl.make_block_ptr`. The part of a block that is in bounds is a box, so it needs no mask."""

import functools
from typing import Any

import numpy as np

from . import memory
from .narrow_floats import Array
from .values import Handle, Shape, get_form


def load(pointer: Any, checked_axes: Any, padding: float) -> Handle:
    """Read a block. Elements outside the bounds of the checked axes are `padding`."""
    form = get_form(pointer.base.get_element_ty())
    addresses, box = _locate(pointer, checked_axes)
    result = np.full(addresses.shape, padding, form.numpy_type)
    result[box] = memory.load(form, addresses[box])
    return Handle(result, form.dtype)


def store(pointer: Any, value: Handle, checked_axes: Any) -> None:
    """Write the part of a block that is inside the bounds of the checked axes."""
    addresses, box = _locate(pointer, checked_axes)
    memory.store(get_form(pointer.base.get_element_ty()), addresses[box], value.data[box])


def _locate(pointer: Any, checked_axes: Any) -> tuple[Array, tuple[slice, ...]]:
    """Return the address of each element of the block, and the box of those in bounds."""
    element_size = memory.get_element_size(pointer.base.get_element_ty())
    sizes = tuple(map(int, pointer.block_shape))
    strides = tuple([stride.data.item() * element_size for stride in pointer.strides])
    start = pointer.base.data.item()
    box = []
    for axis, stride in enumerate(strides):
        offset = pointer.offsets[axis].data.item()
        start += offset * stride
        if axis in checked_axes:
            box.append(slice(max(0, -offset), max(0, pointer.shape[axis].data.item() - offset)))
        else:
            box.append(slice(None))
    return (_compute_distances(sizes, strides) + start).view(np.uint64), tuple(box)


@functools.lru_cache(maxsize=64)
def _compute_distances(sizes: Shape, strides: Shape) -> Array:
    """Return the bytes from a block's first element to each of its elements."""
    return np.tensordot(strides, np.indices(sizes, dtype=np.int64), axes=1)
