"""List the tests of an imported module as pytest would, also those that it inherits or imports."""

import ast
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cardlane.checks.interpreter.calls import Interpreter
from cardlane.checks.interpreter.objects import Class, Function, Imported, Scope
from cardlane.checks.python.collection import Collector, is_fixture, matches_name
from cardlane.checks.python.modules import FunctionNode
from cardlane.checks.values import name_of
from cardlane.node_id import SEPARATOR


@dataclass(frozen=True)
class FoundTest:
    # The node id without the path, such as `TestA::test_b`.
    name: str
    function: Function
    # Where its decorators are evaluated: in its module, or in the class that defines it.
    scope: Scope
    # The classes from which pytest collects it, from the innermost one.
    classes: tuple[Class, ...]


class TestFinder:
    """Finds tests among the values of a module, by the names that the collector takes."""

    def __init__(self, interpreter: Interpreter, collector: Collector) -> None:
        self._interpreter = interpreter
        self._collector = collector

    def find_in_module(self, scope: Scope) -> list[FoundTest]:
        names = list(scope.names)
        for name, value in scope.names.items():
            if name.endswith("*"):
                target = self._interpreter.loader.follow_import(value)
                if target:
                    names += target[0].names
        members = {name: scope for name in names if self._may_be_test(name, scope)}
        return list(self._find_among(members, (), ()))

    def _may_be_test(self, name: str, scope: Scope) -> bool:
        """Tell whether a name is worth looking up. That imports a module, if the name is an imported one."""
        return is_test_name(name, self._collector) or not isinstance(scope.names.get(name), Imported | None)

    def _find_among(
        self, members: dict[str, Scope], path: tuple[str, ...], classes: tuple[Class, ...]
    ) -> Iterator[FoundTest]:
        """Yield the tests among some names, each of which has the scope that defines it."""
        if "__test__" in members and members["__test__"].names.get("__test__") is False:
            return
        for name, scope in members.items():
            value = self._interpreter.look_up(name, scope)
            if isinstance(value, Class) and value not in classes and self._is_test_class(name, value):
                yield from self._find_among(_list_members(value), (*path, name), (value, *classes))
            elif self._is_function_name(name) and _is_test_function(value):
                function = dataclasses.replace(value, owner=next(iter(classes), None))
                yield FoundTest(SEPARATOR.join([*path, name]), function, (value.owner or value).scope, classes)

    def _is_function_name(self, name: str) -> bool:
        return matches_name(name, self._collector.function_patterns)

    def _is_class_name(self, name: str) -> bool:
        return matches_name(name, self._collector.class_patterns)

    def _is_test_class(self, name: str, found: Class) -> bool:
        # pytest collects a subclass of unittest's `TestCase` under any name.
        bases = [base for owner in found.lineage() for base in owner.bases]
        return self._is_class_name(name) or any("Test" in name_of(base) for base in bases)


def is_test_name(name: str, collector: Collector) -> bool:
    """Tell whether pytest would collect a function or a class of this name."""
    return matches_name(name, [*collector.function_patterns, *collector.class_patterns])


def _is_test_function(value: Any) -> bool:
    if not isinstance(value, Function) or not isinstance(value.node, FunctionNode):
        return False
    return not is_fixture(value.scope.module, value.node)


def _list_members(found: Class) -> dict[str, Scope]:
    members: dict[str, Scope] = {}
    for owner in found.lineage():
        for name in owner.scope.names:
            members.setdefault(name, owner.scope)
    return members


def list_names_passed_on(module: ast.Module) -> set[str]:
    """Return the names that a module gives to a call at its top level. Such a call may make new tests of a class."""
    names: set[str] = set()
    for statement in module.body:
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            names.update(argument.id for argument in statement.value.args if isinstance(argument, ast.Name))
    return names
