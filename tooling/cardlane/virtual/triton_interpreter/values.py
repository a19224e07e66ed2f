"""How a kernel's value is kept: a `tl.tensor` has a numpy array in its handle, and a `Form` that says what it is.

A scalar's array has one element. No array is changed after it is made, so values may share them.
"""

import math
import operator
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter

from .narrow_floats import NARROW_FLOATS, Array

Tensor = tl.tensor
Shape = tuple[int, ...]

_NUMPY_TYPES = {
    "int1": np.dtype(bool),
    "fp16": np.dtype(np.float16),
    "fp32": np.dtype(np.float32),
    "fp64": np.dtype(np.float64),
    **{name: np.dtype(name) for name in ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")},
    **dict.fromkeys(NARROW_FLOATS, np.dtype(np.float32)),
}
_ADDRESS = np.dtype(np.uint64)
_SMALLEST_FLOAT32 = float(np.finfo(np.float32).smallest_normal)
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)

_new_object = object.__new__


class Handle:
    """What Triton's interpreter calls a `TensorHandle`, without the checks that it makes for each one."""

    __slots__ = ("data", "dtype")

    def __init__(self, data: Array, dtype: Any) -> None:
        self.data = data
        self.dtype = dtype

    def __bool__(self) -> bool:
        return bool(self.data.all())

    def clone(self) -> "Handle":
        return Handle(self.data.copy(), self.dtype)

    def get_element_ty(self) -> Any:
        dtype = self.dtype
        while hasattr(dtype, "element_ty"):
            dtype = dtype.element_ty
        return dtype

    def set_attr(self, key: str, value: object) -> None:
        """Drop a hint that is meant for the compiler."""


class Form:
    """An element type with a shape. There is one object for each, so it is a cheap key for what is known about it."""

    def __init__(self, triton_type: Any) -> None:
        self.type = triton_type
        self.dtype = triton_type.scalar
        self.sizes: Shape = ()
        if triton_type.is_block():
            self.sizes = tuple(map(operator.index, triton_type.shape))
        self.shape = tl.tuple([tl.constexpr(size) for size in self.sizes])
        self.numel = tl.constexpr(math.prod(self.sizes))
        self.numpy_type = _find_numpy_type(self.dtype)
        self.narrow_float = NARROW_FLOATS.get(self.dtype.name)


_forms_by_name: dict[str, Form] = {}
_forms_by_parts: dict[tuple[str, Shape], Form] = {}


def get_form(dtype: Any, sizes: Shape = ()) -> Form:
    """Return the form of a block of these sizes, or of a scalar."""
    key = (dtype.name, sizes)
    form = _forms_by_parts.get(key)
    if form is None:
        if sizes:
            form = _get_form_of_type(tl.block_type(dtype, list(sizes)))
        else:
            form = _get_form_of_type(dtype)
        _forms_by_parts[key] = form
    return form


def get_numpy_type(triton_type: Any) -> Any:
    """Return the type of the array that keeps values of this type."""
    numpy_type = _find_numpy_type(triton_type.scalar)
    if numpy_type is None:
        raise NotImplementedError(f"Triton's type {triton_type.scalar} has no stand-in on the virtual device")
    return numpy_type


def wrap(data: Array, form: Form) -> Any:
    """Make a tensor of an array that has the form's type and sizes already."""
    tensor = _new_object(Tensor)
    tensor.handle = Handle(data, form.dtype)
    tensor.form = form
    return tensor


def convert(data: Array, form: Form) -> Array:
    """Return the array's values in the form's element type."""
    if form.narrow_float is not None:
        return form.narrow_float.round(data)
    return data.astype(form.numpy_type, copy=False)


def make_handle(data: Array, dtype: Any) -> Handle:
    """Make the handle of an operation's result, rounded to its type."""
    narrow_float = NARROW_FLOATS.get(dtype.scalar.name)
    if narrow_float is not None:
        data = narrow_float.round(data)
    return Handle(data, dtype)


def make_scalar(number: float, dtype: Any) -> Any:
    """Make a scalar tensor of the given type."""
    form = get_form(dtype)
    return wrap(np.array([number], form.numpy_type), form)


def choose_type(number: float) -> Any:
    """Return the type that Triton gives to a number in a kernel's source."""
    if isinstance(number, bool):
        return tl.int1
    if isinstance(number, float):
        size = abs(number)
        if 0 < size < _SMALLEST_FLOAT32 or _LARGEST_FLOAT32 < size < math.inf:
            return tl.float64
        return tl.float32
    if -(2**31) <= number < 2**31:
        return tl.int32
    if 0 <= number < 2**32:
        return tl.uint32
    if number < 2**63:
        return tl.int64
    return tl.uint64


def unwrap(value: Any) -> Any:
    """Return a `tl.constexpr`'s value, and anything else as it is."""
    if type(value) is tl.constexpr:
        return value.value
    return value


def to_tensor(value: Any) -> Any:
    """Turn a number into a scalar tensor. Anything else, such as a type or None, stays as it is."""
    if type(value) is Tensor:
        return value
    value = unwrap(value)
    if isinstance(value, int | float):
        return make_scalar(value, choose_type(value))
    return value


def install() -> None:
    """Make Triton's tensors and its interpreter use these values."""
    interpreter.TensorHandle = make_handle
    interpreter._get_np_dtype = get_numpy_type
    Tensor.__init__ = _initialise_tensor
    for name in ("type", "dtype", "shape", "numel"):
        setattr(Tensor, name, property(operator.attrgetter(f"form.{name}")))
    Tensor.__index__ = _read_index
    Tensor.__bool__ = _read_truth
    Tensor.__repr__ = _describe
    Tensor.__str__ = _describe
    Tensor.T = property(lambda tensor: tl.trans(tensor))
    _remember_block_types()


def _find_numpy_type(dtype: Any) -> Any:
    if dtype.is_ptr():
        return _ADDRESS
    return _NUMPY_TYPES.get(dtype.name)


def _get_form_of_type(triton_type: Any) -> Form:
    form = _forms_by_name.get(triton_type.name)
    if form is None:
        form = Form(triton_type)
        _forms_by_name[triton_type.name] = form
    return form


def _initialise_tensor(tensor: Any, handle: Any, type: Any) -> None:
    tensor.handle = handle
    tensor.form = _get_form_of_type(type)


def _read_index(tensor: Any) -> int:
    return int(tensor.handle.data.item())


def _read_truth(tensor: Any) -> bool:
    # Triton's own code asks `if mask` where it means `if mask is not None`.
    data = tensor.handle.data
    return data.size != 1 or bool(data.item())


def _describe(tensor: Any) -> str:
    return f"{tensor.type} {getattr(tensor.handle, 'data', '')}"


def _remember_block_types() -> None:
    """Build each block type once. Triton builds several for each operation, and each costs more than the operation."""
    initialise = tl.block_type.__init__
    known: dict[tuple[str, Shape], dict[str, Any]] = {}

    def initialise_from_memory(block: Any, element_ty: Any, shape: Any) -> None:
        sizes = tuple([unwrap(size) for size in shape])
        if not all(type(size) is int for size in sizes):
            # Triton says what is wrong with it.
            initialise(block, element_ty, shape)
            return
        key = (element_ty.name, sizes)
        if key not in known:
            initialise(block, element_ty, list(sizes))
            known[key] = dict(vars(block))
        vars(block).update(known[key])

    tl.block_type.__init__ = initialise_from_memory
