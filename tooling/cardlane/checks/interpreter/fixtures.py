"""Find the fixtures that a test can use, and those that it needs."""

import ast
from dataclasses import dataclass
from typing import Any

from cardlane.checks.interpreter.module_cache import ModuleCache
from cardlane.checks.interpreter.objects import Function, Scope
from cardlane.checks.interpreter.operators import as_text
from cardlane.checks.interpreter.trace import CallResult
from cardlane.checks.python.collection import is_fixture
from cardlane.checks.python.modules import FunctionNode, Module


@dataclass(frozen=True)
class Fixture:
    function: Function
    # The keywords of its decorator, such as `scope`, `autouse` and `params`.
    options: dict[str, Any]

    @property
    def requested_names(self) -> list[str]:
        return requested_names(self.function.node)


class FixtureFinder:
    """Finds the fixtures of modules and classes, and remembers them."""

    def __init__(self, module_cache: ModuleCache) -> None:
        self._module_cache = module_cache
        self._fixtures: dict[Scope, dict[str, Fixture]] = {}
        self._names: dict[Module, set[str]] = {}

    def function_names_in(self, module: Module) -> set[str]:
        """Return the names of the fixture functions of a module and its classes. This doesn't import the module."""
        if module not in self._names:
            statements = []
            for statement in module.syntax.body:
                if isinstance(statement, ast.ClassDef):
                    statements += statement.body
                else:
                    statements.append(statement)
            functions = [statement for statement in statements if isinstance(statement, FunctionNode)]
            self._names[module] = {function.name for function in functions if is_fixture(module, function)}
        return self._names[module]

    def visible_from(self, scopes: list[Scope]) -> dict[str, Fixture]:
        """Return the fixtures of some scopes by name. The scopes start with the nearest one, whose fixtures win."""
        fixtures: dict[str, Fixture] = {}
        for scope in scopes:
            if scope not in self._fixtures:
                self._fixtures[scope] = self._find_in(scope)
            # The fixtures of the outer scope come first, because pytest sets them up first.
            fixtures = self._fixtures[scope] | fixtures
        return fixtures

    def _find_in(self, scope: Scope) -> dict[str, Fixture]:
        fixtures = {}
        for name, value in scope.names.items():
            if not isinstance(value, Function) or isinstance(value.node, ast.Lambda):
                continue
            if is_fixture(value.scope.module, value.node):
                options = self._read_options(value.node, value.scope, scope.module)
                fixtures[as_text(options.get("name", name))] = Fixture(value, options)
        return fixtures

    def _read_options(self, node: FunctionNode, scope: Scope, module: Module) -> dict[str, Any]:
        options: dict[str, Any] = {}
        with self._module_cache.new_interpreter(module.location_of(node)) as interpreter:
            for decorator in interpreter.evaluate_all(node.decorator_list, scope):
                if isinstance(decorator, CallResult):
                    options.update(decorator.call.keywords)
        return options


def requested_names(node: FunctionNode | ast.Lambda) -> list[str]:
    """Return the parameters that pytest fills, which are those without a default."""
    count = len(node.args.args) - len(node.args.defaults)
    return [parameter.arg for parameter in node.args.args[:count]]


def fixture_closure(names: list[str], fixtures: dict[str, Fixture]) -> list[str]:
    """Return the fixtures among these names, and all fixtures that they request in turn."""
    closure = [name for name in dict.fromkeys(names) if name in fixtures]
    # The list grows while the loop goes through it.
    for name in closure:
        for requested in fixtures[name].requested_names:
            if requested in fixtures and requested not in closure:
                closure.append(requested)
    return closure
