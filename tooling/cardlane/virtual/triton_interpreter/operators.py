"""Quick versions of a tensor's operators.

Triton works out types and shapes anew for each operation, which costs far more than numpy's work on a small block.
So the first operation on each pair of forms goes through Triton, which checks it and gives the result's form. Later
ones repeat only the numpy call.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl

from . import memory
from .builder import semantic
from .narrow_floats import Array
from .values import Form, Tensor, choose_type, convert, get_form, to_tensor, unwrap, wrap

Function = Callable[..., Any]

_NUMBERS = (int, float, bool)


def _divide_toward_zero(left: Array, right: Array) -> Array:
    return (left - np.fmod(left, right)) // right


ARITHMETIC: dict[str, Function] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": _divide_toward_zero,
    "mod": np.fmod,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
COMPARISONS: dict[str, Function] = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}

# Triton's own operators by method name, for the first use and for tests.
checked_operators: dict[str, Function] = {}


def install() -> None:
    """Replace the operators of `tl.tensor`, which must be callable already."""
    for name, compute in ARITHMETIC.items():
        _replace(f"__{name}__", compute)
        _replace(f"__r{name}__", compute, is_reflected=True)
    for name, compute in COMPARISONS.items():
        _replace(f"__{name}__", compute)
    for name in (*ARITHMETIC, *COMPARISONS):
        _defer_to_tensors(f"__{name}__")


def _defer_to_tensors(name: str) -> None:
    """Make a `tl.constexpr` leave an operation with a tensor to that tensor. It would wrap the result as a constant."""
    of_constants = getattr(tl.constexpr, name)

    def operate(constant: Any, other: Any) -> Any:
        if type(other) is Tensor:
            return NotImplemented
        return of_constants(constant, other)

    setattr(tl.constexpr, name, operate)


def _replace(name: str, compute: Function, is_reflected: bool = False) -> None:
    checked = getattr(Tensor, name)
    checked_operators[name] = checked
    setattr(Tensor, name, remember_types(checked, compute, is_reflected))


def remember_types(checked: Function, compute: Function, is_reflected: bool = False) -> Function:
    """Return a function like `checked`, of a tensor and another operand, that calls it once for each pair of forms."""
    plans: dict[tuple[Form, object], Function] = {}

    def operate(tensor: Any, other: Any, _semantic: Any = None) -> Any:
        if type(other) is Tensor:
            key = (tensor.form, other.form)
        else:
            other = unwrap(other)
            if type(other) not in _NUMBERS:
                return checked(tensor, other)
            key = (tensor.form, choose_type(other).name)
        plan = plans.get(key)
        if plan is not None:
            return plan(tensor, other)
        result = checked(tensor, other)
        plans[key] = _make_plan(compute, tensor, other, result.form, is_reflected) or checked
        return result

    return operate


def _make_plan(compute: Function, tensor: Any, other: Any, result: Form, is_reflected: bool) -> Function | None:
    """Return a function that repeats an operation on operands of these forms. A rare one is left to Triton."""
    other_type = to_tensor(other).dtype
    if tensor.dtype.is_ptr() or other_type.is_ptr():
        if compute is not np.add:
            return None
        return _plan_pointer_addition(tensor, result)
    if result.dtype.is_bool() and compute in (np.fmod, _divide_toward_zero, np.left_shift, np.right_shift):
        return None
    if compute is np.right_shift and tensor.dtype.is_int_signed() != result.dtype.is_int_signed():
        return None
    # Here Triton checks a number against the tensor's range, which the float result doesn't show.
    if compute is np.divide and isinstance(other, int) and tensor.dtype.is_int():
        return None
    common = result
    if compute in COMPARISONS.values():
        common = get_form(semantic.computation_type_impl(tensor.dtype, False, other_type, False, False))
        # A compared number is first made a tensor of its own type, which can change its value in these two types.
        if type(other) is not Tensor and (common.dtype.is_int_unsigned() or common.dtype.is_fp64()):
            return None
    read_tensor = plan_reading(tensor, common)
    read_other = plan_reading(other, common)
    if is_reflected:
        compute = _swap_operands(compute)
    if result.narrow_float is not None:
        round_result = result.narrow_float.round
        return lambda tensor, other: wrap(round_result(compute(read_tensor(tensor), read_other(other))), result)
    return lambda tensor, other: wrap(compute(read_tensor(tensor), read_other(other)), result)


def plan_reading(example: Any, form: Form) -> Function:
    """Return a function that gives the array of an operand like `example`, in the form's element type."""
    if type(example) is not Tensor:
        if form.dtype.is_floating():
            return lambda number: convert(np.array([number], form.numpy_type), form)
        return lambda number: _make_integer(number, form.numpy_type)
    is_exact = example.dtype == form.dtype or (example.form.narrow_float is not None and form.dtype == tl.float32)
    if is_exact:
        return lambda tensor: tensor.handle.data
    return lambda tensor: convert(tensor.handle.data, form)


@functools.lru_cache(maxsize=4096)
def _make_integer(number: int, numpy_type: Any) -> Array:
    array = np.array([number]).astype(numpy_type)
    if array.item() != number:
        raise ValueError(f"Scalar {number} is out of range for type {numpy_type}")
    return array


def _swap_operands(compute: Function) -> Function:
    return lambda right, left: compute(left, right)


def _plan_pointer_addition(tensor: Any, result: Form) -> Function:
    size = memory.get_element_size(result.dtype.element_ty)

    def add_to_pointer(pointer: Any, offset: Any) -> Any:
        if type(offset) is Tensor:
            return wrap(memory.advance(pointer.handle.data, offset.handle.data, size), result)
        return wrap(pointer.handle.data + np.uint64(offset * size % 2**64), result)

    if tensor.dtype.is_ptr():
        return add_to_pointer
    return _swap_operands(add_to_pointer)
