"""How a plain torch function becomes an op of the device."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from ..execution import Function, execute, require_one_device

Implementation = TypeVar("Implementation", bound=Function)

OPS: list["FusedOp"] = []


@functools.cache
def _library(namespace: str) -> torch.library.Library:
    return torch.library.Library(namespace, "FRAGMENT")


@dataclass(frozen=True)
class FusedOp:
    schema: str
    function: Function
    shapes: Function | None
    only: Mapping[str, Collection[object]]
    without_effect: Collection[str]
    like: Function | None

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
        signatures = [inspect.signature(function) for function in (self.function, self.like) if function]
        parameters = [parameter for signature in signatures for parameter in signature.parameters.values()]
        return [parameter.name for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD]

    def register(self) -> None:
        library = _library(self.namespace)
        library.define(self.schema.partition("::")[2])
        name = f"{self.name}.{self.parsed.overload_name}".removesuffix(".")
        library.impl(name, self._on_device, "PrivateUse1")
        library.impl(name, lambda *args, **kwargs: self._sketch(**self._accepted(args, kwargs)), "Meta")

    def _on_device(self, *args: Any, **kwargs: Any) -> Any:
        require_one_device(self.parsed.name, (args, kwargs))
        return execute(self.function, self._sketch, (), self._accepted(args, kwargs))

    def _sketch(self, **arguments: Any) -> Any:
        return (self.shapes or self.function)(**arguments)

    def _accepted(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The function's arguments, once it is certain that it does all that the call asks for."""
        values = {**self.defaults, **dict(zip(self.defaults, args, strict=False)), **kwargs}
        for name, value in values.items():
            if name not in self.only and (name in self.implemented or name in self.without_effect):
                continue
            if isinstance(value, torch.Tensor) or value not in self.only.get(name, [self.defaults[name]]):
                shown = "<a tensor>" if isinstance(value, torch.Tensor) else f"{value!r:.80}"
                raise NotImplementedError(f"{self.name} with {name}={shown} has no stand-in on the virtual device")
        return {name: values[name] for name in self.implemented}


def fused(
    schema: str,
    *,
    shapes: Function | None = None,
    only: Mapping[str, Collection[object]] | None = None,
    without_effect: Collection[str] = (),
    like: Function | None = None,
) -> Callable[[Implementation], Implementation]:
    """Register a function under the vendor's schema. It takes, by name, those arguments that it implements.

    Any other argument must keep its default, unless it is `without_effect` on the result. `only` lists the values
    that an argument may have. `shapes` stands in for the function on meta tensors, where that reads tensors' values.
    A function that is `like` another gets that one's arguments too, through its `**` parameter.
    """

    def note(function: Implementation) -> Implementation:
        OPS.append(FusedOp(schema, function, shapes, only or {}, without_effect, like))
        return function

    return note


def no_results(**arguments: Any) -> None:
    """The `shapes` of an op that works in place."""


def refuse(op: str, what: str) -> NotImplementedError:
    """For a case that only the tensors' shapes or values reveal."""
    return NotImplementedError(f"{op} with {what} has no stand-in on the virtual device")
