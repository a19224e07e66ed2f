"""Make `triton.language` callable from plain Python, once and for good.

Triton's interpreter does this at each launch and at each call of a helper, and undoes it afterwards. That is slow, and
it misses a name such as `exp = tl.exp` that a module took earlier.
"""

import functools
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter

from . import libdevice, operators, reductions, shortcuts, values
from .builder import semantic
from .operators import Function
from .values import Tensor

_MODULES = (tl, tl.core, tl.math)


def install() -> None:
    """Bind every function of the language to the interpreter, then put the quick versions in place."""
    values.install()
    for owner in (*_MODULES, Tensor, tl.core.tensor_descriptor_base):
        for name, member in list(vars(owner).items()):
            if tl.core.is_builtin(member):
                setattr(owner, name, _bind(member))
    for module in (tl, tl.core):
        interpreter._patch_lang_core(module, interpreter._LangPatchScope())
    operators.install()
    Tensor.__getitem__ = shortcuts.make_indexing(Tensor.__getitem__)

    math_functions = libdevice.make_math_functions()
    vars(tl.math).update(math_functions)
    for name, function in {**math_functions, **_make_quick_functions()}.items():
        for owner in (*_MODULES, Tensor):
            if hasattr(owner, name):
                setattr(owner, name, function)
    Tensor.to = tl.cast


def _bind(builtin: Function) -> Function:
    @functools.wraps(builtin, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        kwargs["_semantic"] = semantic
        return builtin(*args, **kwargs)

    return call


def _make_quick_functions() -> dict[str, Function]:
    return {
        "arange": shortcuts.arange,
        "range": shortcuts.count_in_tensors,
        "static_range": shortcuts.count_in_constants,
        "load": shortcuts.make_load(tl.load),
        "store": shortcuts.make_store(tl.store),
        "where": shortcuts.make_where(tl.where),
        "cast": shortcuts.make_cast(tl.cast),
        "minimum": shortcuts.make_extremum(tl.minimum, np.minimum),
        "maximum": shortcuts.make_extremum(tl.maximum, np.maximum),
        "reduce": reductions.reduce,
        "_reduce_with_indices": reductions.reduce_with_indices,
        "associative_scan": reductions.scan,
    }
