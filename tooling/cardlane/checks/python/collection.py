"""Find the tests that pytest would collect from a module."""

import ast
import fnmatch
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cardlane.checks.python.modules import (
    FunctionNode,
    FunctionOrClassNode,
    Module,
    assigned_values,
    assignments_in,
    last_name,
    statements_in_scope,
)
from cardlane.node_id import SEPARATOR, NodeId


@dataclass(frozen=True)
class Test:
    function: FunctionNode
    # The classes around the function, outermost first.
    classes: tuple[ast.ClassDef, ...]

    @property
    def name(self) -> str:
        """The test's node id without the path, such as `TestA::test_b`."""
        class_names = [node.name for node in self.classes]
        return SEPARATOR.join([*class_names, self.function.name])


@dataclass(frozen=True)
class Collector:
    """Finds tests by pytest's settings `python_functions` and `python_classes`."""

    function_patterns: Sequence[str]
    class_patterns: Sequence[str]

    def collect(self, module: Module) -> list[Test]:
        return list(self._collect_from(module, module.syntax.body, ()))

    def is_test(self, module: Module, function: FunctionNode) -> bool:
        return matches_name(function.name, self.function_patterns) and not is_fixture(module, function)

    def is_test_class(self, module: Module, node: ast.ClassDef) -> bool:
        if matches_name(node.name, self.class_patterns):
            return True
        # pytest collects a subclass of unittest's `TestCase` under any name.
        return any("Test" in module.dotted_name(base) for base in node.bases)

    def _collect_from(self, module: Module, body: list[ast.stmt], classes: tuple[ast.ClassDef, ...]) -> Iterator[Test]:
        if _turns_off_collection(body):
            return
        for statement in statements_in_scope(body):
            if isinstance(statement, FunctionNode) and self.is_test(module, statement):
                yield Test(statement, classes)
            elif isinstance(statement, ast.ClassDef) and self.is_test_class(module, statement):
                yield from self._collect_from(module, statement.body, (*classes, statement))


def is_fixture(module: Module, function: FunctionNode) -> bool:
    return any(last_name(module.dotted_name(decorator)) == "fixture" for decorator in function.decorator_list)


def lacks_test(module: Module, test_name: str) -> bool:
    """Tell whether it is certain that the module has no test with a name such as `Class::test[case]`."""
    body = module.syntax.body
    may_inherit = False
    for name in NodeId(module.path, test_name).parts:
        statements = list(statements_in_scope(body))
        definitions = [node for node in statements if isinstance(node, FunctionOrClassNode) and node.name == name]
        if not definitions:
            return not may_inherit and not _may_bind(module, statements, name)
        definition = definitions[-1]
        if not isinstance(definition, ast.ClassDef):
            return False
        body = definition.body
        may_inherit = any(last_name(module.dotted_name(base)) != "TestCase" for base in definition.bases)
    return False


def _may_bind(module: Module, statements: list[ast.stmt], name: str) -> bool:
    """Tell whether a name may get a value in another way than by `def` or `class`."""
    if name in module.imports or name in assigned_values(statements):
        return True
    return "*" in module.imports or "globals()" in module.text


def _turns_off_collection(body: list[ast.stmt]) -> bool:
    for statement in body:
        for name, value in assignments_in(statement):
            if name == "__test__" and ast.unparse(value) == "False":
                return True
    return False


def matches_name(name: str, patterns: Sequence[str]) -> bool:
    """Match a name as pytest does: each pattern is a prefix or a glob."""
    return any(name.startswith(pattern) or fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
