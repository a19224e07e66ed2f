"""Launch a kernel: bind its arguments now, and run its grid as one step of the device's work."""

import functools
import inspect
import itertools
import operator
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton._utils import canonicalize_dtype, type_canonicalisation_dict
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import InterpreterError
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction, _normalize_ty

from .. import capture
from . import engine, syntax, tracing, twins
from .builder import program
from .values import make_scalar, to_tensor, unwrap
from .vendor import LAUNCH_OPTIONS

Grid = tuple[int, int, int]


def install() -> None:
    """Take over the launch and the call of every function under `triton.jit`."""
    # Triton's own helpers are of the second class if Triton was imported before TRITON_INTERPRET was set.
    for kernel_class in (InterpretedFunction, JITFunction):
        kernel_class.run = _launch
        kernel_class.__call__ = _call_helper
    Autotuner.run = _launch_tuned
    for name, member in list(vars(tl.tensor).items()):
        if isinstance(member, JITFunction):
            setattr(tl.tensor, name, functools.partialmethod(syntax.rewrite(member.fn)))


class _Parameters:
    """What a kernel's signature says about its arguments."""

    def __init__(self, function: Any) -> None:
        self.kernel_name = function.__name__
        parameters = inspect.signature(function).parameters
        self.names = tuple(parameters)
        self.defaults = {name: item.default for name, item in parameters.items() if item.default is not item.empty}
        annotations = {name: _normalize_ty(annotation) for name, annotation in function.__annotations__.items()}
        self.constants = {name for name, annotation in annotations.items() if "constexpr" in annotation}
        self.number_types = {
            name: tl.str_to_ty(annotation, None)
            for name, annotation in annotations.items()
            if annotation in type_canonicalisation_dict.values()
        }

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments by name, without the options for the compiler."""
        if len(args) > len(self.names):
            raise TypeError(f"{self.kernel_name} takes {len(self.names)} arguments, but it got {len(args)}")
        arguments = dict(zip(self.names, args, strict=False))
        for name, value in kwargs.items():
            if name in arguments:
                raise TypeError(f"{self.kernel_name} got two values for its argument {name}")
            if name in self.names:
                arguments[name] = value
            elif name not in LAUNCH_OPTIONS:
                raise KeyError(f"{name} is neither a parameter of {self.kernel_name} nor an option of triton-ascend")
        arguments = {**self.defaults, **arguments}
        if len(arguments) < len(self.names):
            missing = ", ".join(name for name in self.names if name not in arguments)
            raise TypeError(f"{self.kernel_name} got no value for {missing}")
        return arguments

    def convert(self, arguments: dict[str, Any]) -> list[Any]:
        """Return the values that the kernel sees, in the order of its parameters."""
        values = []
        for name in self.names:
            value = unwrap(arguments[name])
            if name in self.constants:
                values.append(value)
            elif name in self.number_types and isinstance(value, int | float):
                values.append(to_tensor(value).to(self.number_types[name]))
            else:
                values.append(_convert_argument(value))
        return values


_get_parameters = functools.cache(_Parameters)


def _launch(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
    if warmup:
        return
    if torch.compiler.is_dynamo_compiling():
        tracing.record_launch(kernel, grid, args, kwargs)
        return
    for hook in kernel.pre_run_hooks:
        hook(*args, **kwargs)
    _launch_function(kernel.fn, grid, args, kwargs)


def _launch_tuned(tuner: Any, *args: Any, **kwargs: Any) -> None:
    """Run `triton.autotune` with its first configuration. Timings on a CPU would say nothing about a card."""
    arguments = dict(zip(tuner.arg_names, args, strict=False))
    configs = tuner.configs
    if tuner.early_config_prune and len(configs) > 1:
        configs = tuner.early_config_prune(configs, arguments, **kwargs)
    config = configs[0]
    if not torch.compiler.is_dynamo_compiling():
        tuner.best_config = config
    if config.pre_hook is not None:
        config.pre_hook({**arguments, **kwargs, **config.all_kwargs()})
    tuner.fn.run(*args, **kwargs, **config.all_kwargs())


def _launch_function(function: Any, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    parameters = _get_parameters(function)
    arguments = parameters.bind(args, kwargs)
    sizes = _resolve_grid(grid, arguments)
    phase = engine.find_phase()
    if phase is engine.Phase.WARM_UP and not capture.is_capturing():
        return
    step = None
    if phase is engine.Phase.STEP:
        step = twins.prepare(function, sizes, arguments)
    if step is None:
        step = functools.partial(_run_grid, function, sizes, parameters.convert(arguments), arguments)
    capture.launch(step)


def _call_helper(helper: Any, *args: Any, **kwargs: Any) -> Any:
    return syntax.rewrite(helper.fn)(*args, **kwargs)


def _resolve_grid(grid: Any, arguments: dict[str, Any]) -> Grid:
    if callable(grid):
        grid = grid(arguments)
    if len(grid) > 3:
        raise ValueError(f"A grid has at most 3 axes, but this one is {grid}")
    x, y, z = [*map(operator.index, grid), 1, 1, 1][:3]
    return x, y, z


def _convert_argument(value: Any) -> Any:
    if hasattr(value, "data_ptr"):
        return make_scalar(value.data_ptr(), _get_pointer_type(value.dtype))
    if isinstance(value, float):
        return make_scalar(value, tl.float32)
    # Unlike a number in the source, an argument of 2**31 or more has 64 bits.
    if isinstance(value, int) and 2**31 <= value < 2**63:
        return make_scalar(value, tl.int64)
    if isinstance(value, tuple):
        items = [_convert_argument(item) for item in value]
        return getattr(value, "_make", tuple)(items)
    return to_tensor(value)


@functools.cache
def _get_pointer_type(dtype: Any) -> Any:
    return tl.str_to_ty(f"*{canonicalize_dtype(dtype)}", None)


def _run_grid(function: Any, grid: Grid, values: list[Any], kept_alive: object) -> None:
    """Run each program in turn. `values` has only the addresses of the tensors in `kept_alive`."""
    run_program = syntax.rewrite(function)
    program.grid = grid
    # A card reports no overflow or division by zero, and masked elements often cause them.
    with np.errstate(all="ignore"):
        try:
            for program.index in itertools.product(*map(range, grid)):
                run_program(*values)
        except Exception as error:
            raise InterpreterError(f"{function.__name__}, program {program.index}: {error!r}") from error
