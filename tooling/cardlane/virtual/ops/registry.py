"""How a plain torch function becomes an op of the device."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from .. import capture
from ..execution import execute, require_one_device
from ..storage import is_npu

Function = Callable[..., Any]
Implementation = TypeVar("Implementation", bound=Function)

# The namespace of the ops in vllm-ascend's compiled extension.
EXTENSION = "_C_ascend"

OPS: list["FusedOp"] = []


@dataclass(frozen=True)
class FusedOp:
    """A function, the schema for which it was written, and the options that `fused` describes."""

    schema: str
    function: Function
    shapes: Function | None
    only: Mapping[str, Collection[object]]
    without_effect: Collection[str]
    like: Function | None
    on_host: Collection[str] = ()
    empty_if_unused: Collection[str] = ()

    @property
    def namespace(self) -> str:
        return self.schema.partition("::")[0]

    @property
    def name(self) -> str:
        return str(self.parsed.name.partition("::")[2])

    @functools.cached_property
    def parsed(self) -> Any:
        return torch._C.parse_schema(self.schema)

    @functools.cached_property
    def defaults(self) -> dict[str, Any]:
        return {argument.name: argument.default_value for argument in self.parsed.arguments}

    @functools.cached_property
    def implemented(self) -> list[str]:
        """Return the names of the arguments that the function takes, with those of the function that it is like."""
        parameters = list(inspect.signature(self.function).parameters.values())
        if self.like:
            parameters.extend(inspect.signature(self.like).parameters.values())
        return [parameter.name for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD]


class Kernel:
    """An op under the schema with which it is declared. In another release, that may differ from the op's own."""

    def __init__(self, op: FusedOp, declared: Any) -> None:
        self.op = op
        self.names = [argument.name for argument in declared.arguments]
        declared_defaults = {argument.name: argument.default_value for argument in declared.arguments}
        self.defaults = {**op.defaults, **declared_defaults}
        # The function does what its own schema's default asks for, whatever default a release declares.
        neutral = {**declared_defaults, **op.defaults}
        self.allowed: dict[str, Collection[object]] = {}
        for name in self.names:
            if name in op.only:
                self.allowed[name] = op.only[name]
            elif name not in op.implemented and name not in op.without_effect:
                self.allowed[name] = [neutral[name]]
        self.result_positions = _match_results(op.parsed, declared)
        self.mismatch = self._find_mismatch(declared)

    def _find_mismatch(self, declared: Any) -> str | None:
        """Say why the function can't serve the declared schema at all, if that is so."""
        for argument in self.op.parsed.arguments:
            is_needed = argument.name in self.op.implemented and not argument.has_default_value()
            if is_needed and argument.name not in self.names and not isinstance(argument.type, torch.OptionalType):
                return f"a schema that lacks the argument {argument.name}"
        if self.result_positions is None:
            return f"the results of the schema {declared}"
        return None

    def run(self, *args: Any, **kwargs: Any) -> Any:
        arguments = self._accept(args, kwargs)
        device_arguments = dict(arguments)
        for name in self.op.on_host:
            if is_npu(arguments[name]):
                capture.wait_for_device(f"Reading {name} for {self.op.name}")
            # The host reads these values at the launch, so a replay doesn't see later changes.
            arguments[name] = device_arguments.pop(name).to("cpu", copy=True)
        for name in self.op.empty_if_unused:
            device_arguments[name] = [tensor for tensor in arguments[name] if tensor.numel()]
        require_one_device(self.op.parsed.name, device_arguments)
        return self._fit(execute(self.op.function, self.op.shapes or self.op.function, (), arguments))

    def sketch(self, *args: Any, **kwargs: Any) -> Any:
        return self._fit((self.op.shapes or self.op.function)(**self._accept(args, kwargs)))

    def _accept(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return the function's arguments, once it is certain that it does all that the call asks for."""
        if self.mismatch:
            raise refuse(self.op.name, self.mismatch)
        values = {**self.defaults, **dict(zip(self.names, args, strict=False)), **kwargs}
        for name, allowed in self.allowed.items():
            value = values[name]
            if isinstance(value, torch.Tensor):
                raise refuse(self.op.name, f"{name}=<a tensor>")
            if value not in allowed:
                raise refuse(self.op.name, f"{name}={value!r:.80}")
        return {name: values[name] for name in self.op.implemented}

    def _fit(self, results: Any) -> Any:
        """Return those of the function's results that the declared schema has."""
        if not self.result_positions:
            return None
        if len(self.op.parsed.returns) == 1:
            return results
        if len(self.result_positions) == 1:
            return results[self.result_positions[0]]
        return tuple(results[position] for position in self.result_positions)


def _match_results(own: Any, declared: Any) -> list[int] | None:
    """Find each declared result among the function's: by its name where it can, and otherwise by its position."""
    own_names = [result.name for result in own.returns]
    declared_names = [result.name for result in declared.returns]
    if all(name and name in own_names for name in declared_names):
        return [own_names.index(name) for name in declared_names]
    if [result.type for result in own.returns] == [result.type for result in declared.returns]:
        return list(range(len(own_names)))
    return None


@functools.cache
def _open_library(namespace: str) -> torch.library.Library:
    """Return the one library of a namespace. Its registrations end when it is freed, so it is kept."""
    return torch.library.Library(namespace, "FRAGMENT")


def register(schema: str, op: FusedOp | None) -> None:
    """Declare an op to torch under this schema. Without a function, a call is an error that names the op."""
    namespace, _, signature = schema.partition("::")
    name = signature.partition("(")[0].strip()
    library = _open_library(namespace)
    library.define(signature)
    if op is None:
        library.impl(name, make_refusal(f"torch.ops.{namespace}.{name}"), "CompositeExplicitAutograd")
        return
    declared = torch._C.parse_schema(schema)
    kernel = Kernel(op, declared)
    library.impl(name, kernel.sketch, "Meta")
    if any("Tensor" in str(argument.type) and argument.name not in op.on_host for argument in declared.arguments):
        library.impl(name, kernel.run, "PrivateUse1")
    else:
        # No argument is on the device, so torch would never choose the device's kernel.
        library.impl(name, kernel.run, "CompositeExplicitAutograd")


def fused(
    schema: str,
    *,
    shapes: Function | None = None,
    only: Mapping[str, Collection[object]] | None = None,
    without_effect: Collection[str] = (),
    like: Function | None = None,
    on_host: Collection[str] = (),
    empty_if_unused: Collection[str] = (),
) -> Callable[[Implementation], Implementation]:
    """Register a function under the vendor's schema. It takes, by name, those arguments that it implements.

    Any other argument must keep its default, unless it is `without_effect` on the result. `only` lists the values
    that an argument may have. `shapes` stands in for the function on meta tensors, where that reads tensors' values.
    A function that is `like` another gets that one's arguments too, through its `**` parameter. `on_host` names the
    tensors that the host reads when the op is launched. `empty_if_unused` names the lists in which an empty
    tensor, on any device, stands for none.
    """

    def note(function: Implementation) -> Implementation:
        OPS.append(FusedOp(schema, function, shapes, only or {}, without_effect, like, on_host, empty_if_unused))
        return function

    return note


def no_results(**arguments: Any) -> None:
    """Stand in as the `shapes` of an op that works in place."""


def refuse(op: str, what: str) -> NotImplementedError:
    """Make the error for a call that a card would run, and that the stand-in can't."""
    return NotImplementedError(f"{op} with {what} has no stand-in on the virtual device")


def reject(op: str, why: str) -> RuntimeError:
    """Make the error for a call that fails on a card too."""
    return RuntimeError(f"{op} got invalid arguments, which CANN rejects too: {why}")


def make_refusal(name: str) -> Function:
    """Make a function that stands where a missing op would be."""

    def raise_error(*args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(f"{name} has no stand-in on the virtual device")

    return raise_error
