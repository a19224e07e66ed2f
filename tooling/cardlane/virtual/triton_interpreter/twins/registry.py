"""Find the twin of a kernel, by a digest of the kernel's source. An edited kernel has no twin, so it is interpreted."""

import ast
import functools
import hashlib
from collections.abc import Callable, Iterator
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
import triton.language as tl
from triton.runtime.jit import KernelInterface

from ... import substitutions
from ...capture import Step
from ...storage import as_host
from .. import syntax

Grid = tuple[int, int, int]
# It gets the grid and the kernel's arguments as attributes, with host tensors. It returns the work to do, or None
# for a launch that it doesn't cover. It reads no tensor's values until then, because a graph may replay the work.
Twin = Callable[[Grid, Any], Step | None]

twins_by_source: dict[tuple[str, str], Twin] = {}


class OutsideStorageError(Exception):
    """A launch reaches past the end of a tensor's storage, so only the kernel can tell what happens."""


def twin(kernel_name: str, *digests: str) -> Callable[[Twin], Twin]:
    """Register a twin for the versions of a kernel that it was found equal to."""

    def register(function: Twin) -> Twin:
        for digest in digests:
            twins_by_source[kernel_name, digest] = function
        return function

    return register


def prepare(function: Any, grid: Grid, arguments: dict[str, Any]) -> Step | None:
    """Return the twin's work for this launch, or None if the kernel has to be interpreted."""
    found = _find_twin(function)
    if found is None:
        return None
    on_host = SimpleNamespace()
    for name, value in arguments.items():
        if isinstance(value, torch.Tensor):
            value = as_host(value)
        setattr(on_host, name, value)
    try:
        step = found(grid, on_host)
    except OutsideStorageError:
        return None
    if step is not None:
        substitutions.note("twin", function.__name__)
    return step


def view(pointer: torch.Tensor, sizes: tuple[int, ...], strides: tuple[int, ...]) -> torch.Tensor:
    """Return the elements that a kernel reaches from a tensor's address. Like the kernel, ignore the tensor's shape."""
    try:
        return pointer.as_strided(sizes, strides)
    except RuntimeError as error:
        raise OutsideStorageError from error


def compute_digest(function: Any) -> str:
    """Return a digest of a kernel's syntax tree, with the helpers and constants that it names.

    Comments, docstrings, layout and the version of Python don't change it.
    """
    text = "\n".join(_describe_function(function, seen=set()))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@functools.cache
def _find_twin(function: Any) -> Twin | None:
    if all(name != function.__name__ for name, _ in twins_by_source):
        return None
    return twins_by_source.get((function.__name__, compute_digest(function)))


def _describe_function(function: Any, seen: set[object]) -> Iterator[str]:
    if function in seen:
        return
    seen.add(function)
    definition = syntax.parse(function)
    if ast.get_docstring(definition) is not None:
        del definition.body[0]
    yield _describe_tree(definition)
    for node in ast.walk(definition):
        value = _look_up(node, function)
        if isinstance(value, KernelInterface) and not value.fn.__module__.startswith("triton."):
            yield from _describe_function(value.fn, seen)
        elif isinstance(value, tl.constexpr | int | float | str):
            yield repr(value)
        elif callable(value) and isinstance(node, ast.Name):
            # A name such as `exp` may be bound to another function than before.
            yield str(getattr(value, "__name__", ""))


def _look_up(node: ast.AST, function: Any) -> Any:
    """Return what a name, or a module's attribute, stands for in the function's module."""
    if isinstance(node, ast.Name) and node.id not in function.__code__.co_varnames:
        return function.__globals__.get(node.id)
    if isinstance(node, ast.Attribute):
        owner = _look_up(node.value, function)
        if isinstance(owner, ModuleType):
            return vars(owner).get(node.attr)
    return None


def _describe_tree(node: Any) -> str:
    if isinstance(node, list):
        return f"[{', '.join(map(_describe_tree, node))}]"
    if not isinstance(node, ast.AST):
        return repr(node)
    # A newer Python adds fields, which are empty in code that an older one can read.
    fields = [f"{name}={_describe_tree(value)}" for name, value in ast.iter_fields(node) if value not in (None, [])]
    return f"{type(node).__name__}({', '.join(fields)})"
