"""Read and write this process's memory by address, as a kernel's loads and stores do."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from .narrow_floats import Array
from .values import Form

_ADDRESS_COUNT = 2**48
_INDEX = np.dtype(np.int64)
# numpy takes no array that starts at address 0.
_FIRST_ADDRESS = np.array(1, _INDEX)


class _AddressSpace:
    """For each element type, an array whose element number N is the one at address N + 1.

    Most of such an array is not mapped, so printing it would crash. It must never be a function's argument or local
    variable, because pytest prints those.
    """

    def __init__(self) -> None:
        self._arrays: dict[Any, Array] = {}

    def read(self, dtype: Any, addresses: Array) -> Array:
        if dtype not in self._arrays:
            self._add(dtype)
        return self._arrays[dtype][addresses.view(_INDEX) - _FIRST_ADDRESS]

    def write(self, addresses: Array, values: Array) -> None:
        if values.dtype not in self._arrays:
            self._add(values.dtype)
        self._arrays[values.dtype][addresses.view(_INDEX) - _FIRST_ADDRESS] = values

    def _add(self, dtype: Any) -> None:
        interface = {
            "version": 3,
            "data": (int(_FIRST_ADDRESS), False),
            "shape": (_ADDRESS_COUNT,),
            "strides": (1,),
            "typestr": dtype.str,
        }
        self._arrays[dtype] = np.asarray(SimpleNamespace(__array_interface__=interface))


_memory = _AddressSpace()


def get_element_size(dtype: Any) -> int:
    """Return the bytes that one element takes in memory. A boolean takes a whole byte."""
    return max(1, int(dtype.primitive_bitwidth) // 8)


def advance(addresses: Array, offsets: Array, element_size: int) -> Array:
    """Return the addresses that lie these numbers of elements further on."""
    distances = offsets.astype(_INDEX)
    distances *= element_size
    return addresses + distances.view(np.uint64)


def load(form: Form, addresses: Array, mask: Array | None = None, other: Array | None = None) -> Array:
    """Read elements of the form's type. Where the mask is false nothing is read, and the result is `other` or zero."""
    if mask is None:
        return _read(form, addresses)
    count = np.count_nonzero(mask)
    if count == mask.size:
        return _read(form, addresses)
    result = np.zeros(addresses.shape, form.numpy_type)
    if other is not None:
        result[...] = other
    if count:
        mask = _broadcast(mask, addresses)
        result[mask] = _read(form, addresses[mask])
    return result


def store(form: Form, addresses: Array, values: Array, mask: Array | None = None) -> None:
    """Write values of the form's type, where the mask is true."""
    if mask is not None and np.count_nonzero(mask) != mask.size:
        mask = _broadcast(mask, addresses)
        if values.size == 1:
            values = values.reshape(1)
        else:
            values = _broadcast(values, addresses)[mask]
        addresses = addresses[mask]
    if form.narrow_float is not None:
        values = form.narrow_float.encode(values)
    _memory.write(addresses, values)


def _read(form: Form, addresses: Array) -> Array:
    if form.narrow_float is not None:
        return form.narrow_float.decode(_memory.read(form.narrow_float.bits_type, addresses))
    return _memory.read(form.numpy_type, addresses)


def _broadcast(data: Array, addresses: Array) -> Array:
    if data.shape == addresses.shape:
        return data
    result = np.empty(addresses.shape, data.dtype)
    result[...] = data
    return result
