"""The tests that pytest would collect from a module."""

import ast
import fnmatch
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cardlane.checks.python.modules import FunctionNode, Module, assignments_in, last_name, statements_in_scope


@dataclass(frozen=True)
class Test:
    function: FunctionNode
    classes: tuple[ast.ClassDef, ...]

    @property
    def name(self) -> str:
        return "::".join([*(owner.name for owner in self.classes), self.function.name])


@dataclass(frozen=True)
class Collector:
    function_patterns: Sequence[str]
    class_patterns: Sequence[str]

    def tests(self, module: Module) -> list[Test]:
        return list(self._within(module, module.syntax.body, ()))

    def is_test(self, module: Module, function: FunctionNode) -> bool:
        return _matches(function.name, self.function_patterns) and not is_fixture(module, function)

    def is_test_class(self, module: Module, node: ast.ClassDef) -> bool:
        return _matches(node.name, self.class_patterns) or any(
            "Test" in module.dotted_name(base) for base in node.bases
        )

    def _within(self, module: Module, body: list[ast.stmt], classes: tuple[ast.ClassDef, ...]) -> Iterator[Test]:
        if any(
            name == "__test__" and ast.unparse(value) == "False" for it in body for name, value in assignments_in(it)
        ):
            return
        for statement in statements_in_scope(body):
            if isinstance(statement, FunctionNode) and self.is_test(module, statement):
                yield Test(statement, classes)
            elif isinstance(statement, ast.ClassDef) and self.is_test_class(module, statement):
                yield from self._within(module, statement.body, (*classes, statement))


def is_fixture(module: Module, function: FunctionNode) -> bool:
    return any(last_name(module.dotted_name(decorator)) == "fixture" for decorator in function.decorator_list)


def lacks(module: Module, node_id: str) -> bool:
    """Whether the module is sure not to hold `Class::test[case]`. Imports and base classes may bring anything."""
    body, bases = module.syntax.body, False
    for name in node_id.partition("[")[0].split("::"):
        statements = list(statements_in_scope(body))
        found = [it for it in statements if isinstance(it, FunctionNode | ast.ClassDef) and it.name == name]
        if not found:
            bound = {*module.imports, *(target for it in statements for target, _ in assignments_in(it))}
            return not (bases or name in bound or "*" in bound or "globals()" in module.text)
        if not isinstance(owner := found[-1], ast.ClassDef):
            return False
        body, bases = owner.body, any(last_name(module.dotted_name(base)) != "TestCase" for base in owner.bases)
    return False


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name.startswith(pattern) or fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
