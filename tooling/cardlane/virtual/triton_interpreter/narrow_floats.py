"""The float types that numpy lacks. A kernel's values of these types are float32 arrays, rounded after each operation.

Triton's interpreter keeps their bits as integers, and so adds and compares bit patterns. Here the bits exist only in
memory and in a bitcast.
"""

from typing import Any, Protocol

import numpy as np
import torch

Array = Any


class NarrowFloat(Protocol):
    bits_type: Any

    def round(self, values: Array) -> Array:
        """Return the nearest values of this type, as float32. A tie goes to the even one."""

    def encode(self, values: Array) -> Array:
        """Return the bits of values that are rounded already."""

    def decode(self, bits: Array) -> Array:
        """Return the float32 values that these bits stand for."""


class BFloat16:
    """The upper half of a float32."""

    bits_type = np.dtype(np.uint16)

    _ONE = np.uint32(1)
    _HALF_WIDTH = np.uint32(16)
    _JUST_UNDER_A_TIE = np.uint32(0x7FFF)
    _UPPER_HALF = np.uint32(0xFFFF0000)

    def round(self, values: Array) -> Array:
        values = values.astype(np.float32, copy=False)
        bits = values.view(np.uint32)
        rounded = bits >> self._HALF_WIDTH
        rounded &= self._ONE
        rounded += self._JUST_UNDER_A_TIE
        rounded += bits
        rounded &= self._UPPER_HALF
        result = rounded.view(np.float32)
        # The carry can turn a NaN into an infinity or a zero.
        is_nan = np.isnan(values)
        if np.count_nonzero(is_nan):
            result[is_nan] = np.nan
        return result

    def round_toward_zero(self, values: Array) -> Array:
        return (values.astype(np.float32).view(np.uint32) & self._UPPER_HALF).view(np.float32)

    def encode(self, values: Array) -> Array:
        return (values.view(np.uint32) >> self._HALF_WIDTH).astype(np.uint16)

    def decode(self, bits: Array) -> Array:
        wide = bits.astype(np.uint32)
        wide <<= self._HALF_WIDTH
        return wide.view(np.float32)


class Float8:
    """A type of one byte, which torch converts."""

    bits_type = np.dtype(np.uint8)

    def __init__(self, dtype: torch.dtype, limit: float) -> None:
        self._dtype = dtype
        self._limit = limit

    def round(self, values: Array) -> Array:
        return self.decode(self.encode(np.clip(values.astype(np.float32), -self._limit, self._limit)))

    def encode(self, values: Array) -> Array:
        return torch.from_numpy(values.copy()).to(self._dtype).view(torch.uint8).numpy()

    def decode(self, bits: Array) -> Array:
        return torch.from_numpy(bits.copy()).view(self._dtype).float().numpy()


BFLOAT16 = BFloat16()

# By Triton's name of the type. e4m3 has no infinity, so a larger value becomes its largest.
NARROW_FLOATS: dict[str, NarrowFloat] = {
    "bf16": BFLOAT16,
    "fp8e4nv": Float8(torch.float8_e4m3fn, limit=448.0),
    "fp8e5": Float8(torch.float8_e5m2, limit=float("inf")),
}
