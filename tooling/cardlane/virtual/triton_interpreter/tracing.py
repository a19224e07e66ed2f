"""A launch inside `torch.compile` becomes one op of the graph, as it does with a real Triton.

Dynamo traces `record_launch`, so that function may use only what Dynamo can follow.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch

from .writes import find_written_names

Function = TypeVar("Function", bound=Callable[..., Any])


class _Site(NamedTuple):
    """The part of a launch that is the same each time that the graph runs."""

    kernel: Any
    tensor_names: Sequence[str]
    integer_names: Sequence[str]
    constants: dict[str, Any]


_sites: list[_Site] = []


def _run_once_while_tracing(function: Function) -> Function:
    """Do what `torch.compiler.assume_constant_result` does, without importing the compiler, which takes seconds."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


@_run_once_while_tracing
def _list_parameters(function: Any) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


@_run_once_while_tracing
def _list_written(function: Any) -> tuple[str, ...]:
    return tuple(sorted(find_written_names(function)))


@_run_once_while_tracing
def _add_site(kernel: Any, tensor_names: Sequence[str], integer_names: Sequence[str], constants: dict[str, Any]) -> int:
    _sites.append(_Site(kernel, tensor_names, integer_names, constants))
    return len(_sites) - 1


def record_launch(kernel: Any, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Put a launch into the graph that is being traced. Its tensors and integers may change from run to run."""
    arguments = {**dict(zip(_list_parameters(kernel.fn), args, strict=False)), **kwargs}
    if callable(grid):
        grid = grid(arguments)
    written_names = _list_written(kernel.fn)
    read = {}
    written = {}
    integers = {}
    constants = {}
    for name, value in arguments.items():
        if isinstance(value, torch.Tensor) and name in written_names:
            written[name] = value
        elif isinstance(value, torch.Tensor):
            read[name] = value
        elif isinstance(value, (int, torch.SymInt)) and not isinstance(value, bool):
            integers[name] = value
        else:
            constants[name] = value
    site = _add_site(kernel, (*read, *written), tuple(integers), constants)
    torch.ops.virtual_device.launch_kernel(
        site, list(grid), list(read.values()), list(written.values()), list(integers.values())
    )


def _launch_site(
    site: int,
    grid: Sequence[int],
    read: Sequence[torch.Tensor],
    written: Sequence[torch.Tensor],
    integers: Sequence[int],
) -> None:
    kernel, tensor_names, integer_names, constants = _sites[site]
    changing = dict(zip((*tensor_names, *integer_names), (*read, *written, *integers), strict=True))
    kernel[tuple(grid)](**changing, **constants)


_library = torch.library.Library("virtual_device", "FRAGMENT")
# The compiler copies each tensor that an op may write, so those that are only read are kept apart.
_library.define("launch_kernel(int site, SymInt[] grid, Tensor[] read, Tensor(a!)[] written, SymInt[] integers) -> ()")
_library.impl("launch_kernel", _launch_site, "PrivateUse1")
_library.impl("launch_kernel", lambda *arguments: None, "Meta")
