"""What names and attributes stand for, across the project's modules."""

import abc
import ast
import dataclasses
from typing import Any, Protocol

from cardlane.checks.interpreter.library import path_attribute
from cardlane.checks.interpreter.objects import (
    FAKE_ROOT,
    CallResult,
    Class,
    FilePath,
    Function,
    Imported,
    Instance,
    Scope,
)
from cardlane.checks.interpreter.statements import Statements
from cardlane.checks.python.modules import FunctionNode, Module, last_name
from cardlane.checks.values import UNKNOWN, Location, Opaque, deep_copy, located


class Surroundings(Protocol):
    def follow(self, name: Imported) -> tuple[Scope, list[str]] | None:
        """The module's scope and the names left to look up there, or None for what lies outside the project."""

    def load(self, source: Any) -> Any:
        """The data in an open YAML or JSON file, or in the text read from one."""

    def is_worth_entering(self, module: Module, function: FunctionNode) -> bool: ...


class Names(Statements):
    surroundings: Surroundings
    own_scope: Scope | None = None
    # Modules are read once and shared, so a trace changes copies of their lists and dicts.
    copies: dict[int, Any]

    @abc.abstractmethod
    def enter(self, function: Function, args: list[Any], keywords: dict[str, Any], place: Location) -> Any: ...

    def look_up(self, name: str, scope: Scope) -> Any:
        while name not in scope.names and scope.parent:
            scope = scope.parent
        if name in scope.names:
            value = scope.names[name]
            if isinstance(value, Imported):
                return self._resolve(value)
            return value if scope.parent or scope is self.own_scope else deep_copy(value, self.copies)
        if name == "__file__":
            return located(f"{FAKE_ROOT}/{scope.module.path}", Location(scope.module.path, 1))
        if name == "__name__":
            return scope.module.path
        for star in (it for key, it in scope.names.items() if key.endswith("*")) if "*" in scope.module.imports else ():
            if (found := self.surroundings.follow(star)) and name in found[0].names:
                return self.look_up(name, found[0])
        return Opaque(name)

    def attribute(self, owner: Any, node: ast.Attribute, scope: Scope) -> Any:
        return self.member(owner, node.attr, scope.module.location_of(node))

    def member(self, owner: Any, name: str, place: Location) -> Any:
        if isinstance(owner, Opaque):
            if isinstance(owner, CallResult):
                self.recorder.touch(owner, name)
            if isinstance(owner, _Package):
                return self._resolve(Imported(f"{owner.name}.{name}", owner.importer))
            return Opaque(f"{owner.name}.{name}")
        if isinstance(owner, FilePath):
            return path_attribute(owner, name, place)
        if isinstance(owner, Instance):
            if name in owner.attributes:
                return owner.attributes[name]
            return self.inherited(owner, owner.owners, name, place)
        return self.inherited(owner, list(owner.lineage()), name, place) if isinstance(owner, Class) else UNKNOWN

    def inherited(self, holder: Instance | Class, owners: list[Class], name: str, place: Location) -> Any:
        owner = next((owner for owner in owners if name in owner.scope.names), None)
        if owner is None:
            return Opaque(f"self.{name}")
        if not isinstance(found := owner.scope.names[name], Function) or isinstance(found.node, ast.Lambda):
            return deep_copy(found, self.copies)
        kinds = {last_name(owner.scope.module.dotted_name(decorator)) for decorator in found.node.decorator_list}
        if "staticmethod" in kinds or (isinstance(holder, Class) and "classmethod" not in kinds):
            return found
        bound = dataclasses.replace(found, args=(holder,))
        return self.enter(bound, [], {}, place) if kinds & {"property", "cached_property"} else bound

    def _resolve(self, name: Imported) -> Any:
        self.step()
        if not (found := self.surroundings.follow(name)) or not found[1]:
            return _Package(name)
        scope, (first, *rest) = found
        if isinstance(inner := scope.names.get(first), Imported) and inner == name:
            return UNKNOWN
        value = self.look_up(first, scope)
        for part in rest:
            value = self.member(value, part, Location(scope.module.path, 1))
        return value


class _Package(Opaque):
    """A name from outside the project, or a package whose modules may lie inside it."""

    def __init__(self, name: Imported) -> None:
        super().__init__(name.dotted)
        self.importer = name.importer
