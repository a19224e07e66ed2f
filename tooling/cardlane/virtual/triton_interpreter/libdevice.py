"""The math functions of triton-ascend: those of `tl.math`, which there take every float type, and its libdevice."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton.language as tl

from .builder import semantic
from .narrow_floats import Array
from .values import convert, get_form, to_tensor, wrap

Function = Callable[..., Any]


def _through_torch(function: Function) -> Function:
    return lambda data: function(torch.from_numpy(data.copy())).numpy()


def _round_half_away_from_zero(data: Array) -> Array:
    whole = np.trunc(data)
    return np.where(np.abs(data - whole) >= 0.5, whole + np.sign(data), whole)


_IN_TL_MATH: dict[str, Function] = {
    "ceil": np.ceil,
    "cos": np.cos,
    "erf": _through_torch(torch.erf),
    "exp": np.exp,
    "exp2": np.exp2,
    "floor": np.floor,
    "log": np.log,
    "log2": np.log2,
    "rsqrt": lambda data: 1 / np.sqrt(data),
    "sin": np.sin,
    "sqrt": np.sqrt,
    "sqrt_rn": np.sqrt,
    "tanh": np.tanh,
}
_IN_LIBDEVICE_ALONE: dict[str, Function] = {
    "acos": np.arccos,
    "acosh": np.arccosh,
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "atanh": np.arctanh,
    "copysign": np.copysign,
    "cosh": np.cosh,
    "erfinv": _through_torch(torch.erfinv),
    "expm1": np.expm1,
    "fast_dividef": np.divide,
    "fast_expf": np.exp,
    "finitef": np.isfinite,
    "fmod": np.fmod,
    "hypot": np.hypot,
    "isfinited": np.isfinite,
    "isinf": np.isinf,
    "isnan": np.isnan,
    "lgamma": _through_torch(torch.lgamma),
    "log10": np.log10,
    "log1p": np.log1p,
    "nearbyint": np.rint,
    "pow": np.power,
    "reciprocal": np.reciprocal,
    "relu": lambda data: np.maximum(data, 0),
    "round": _round_half_away_from_zero,
    "sinh": np.sinh,
    "tan": np.tan,
    "trunc": np.trunc,
}
_SHARED_WITH_TRITON = ("abs", "div_rn", "fdiv", "fma", "umulhi")


def make_math_functions() -> dict[str, Function]:
    """Return the functions that take the place of those in `tl.math`, by name."""
    return {name: _make_function(name, compute) for name, compute in _IN_TL_MATH.items()}


def make_libdevice_functions() -> dict[str, Function]:
    """Return the functions of `triton.language.extra.cann.libdevice`, by name."""
    functions = {name: _make_function(name, compute) for name, compute in _IN_LIBDEVICE_ALONE.items()}
    for name in (*_IN_TL_MATH, *_SHARED_WITH_TRITON):
        functions[name] = getattr(tl.math, name)
    return functions


def _make_function(name: str, compute: Function) -> Function:
    def apply(x: Any, y: Any = None, _semantic: Any = None) -> Any:
        if y is None:
            operands = [to_tensor(x)]
        else:
            operands = semantic.binary_op_type_checking_impl(to_tensor(x), to_tensor(y))
        form = operands[0].form
        if not form.dtype.is_floating():
            raise ValueError(f"{name} takes floats, but it got {form.dtype}")
        arrays = [operand.handle.data for operand in operands]
        if form.dtype.is_fp16():
            arrays = [array.astype(np.float32) for array in arrays]
        result = compute(*arrays)
        if result.dtype == bool:
            form = get_form(tl.int1, form.sizes)
        return wrap(convert(result, form), form)

    apply.__name__ = name
    return apply
