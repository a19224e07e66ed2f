"""Find the value of a name, from the statements that bind it."""

import ast
import builtins
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cardlane.checks.python.modules import FunctionNode, statements_in_scope
from cardlane.upgrade.analysis.model.annotations import read_annotation
from cardlane.upgrade.analysis.model.bindings import bindings_of
from cardlane.upgrade.analysis.model.classes import name_of_self
from cardlane.upgrade.analysis.model.scopes import Binding, Scope, decorator_names, path_of
from cardlane.upgrade.analysis.model.trees import stem_of
from cardlane.upgrade.analysis.model.values import (
    ClassValue,
    Function,
    Instance,
    ModuleValue,
    Outside,
    Value,
    as_guarded,
    item_at,
    item_of,
    merge,
)

if TYPE_CHECKING:
    from cardlane.upgrade.analysis.model.world import World

# Python gives these methods the class, without a decorator.
_CLASS_METHODS = ("__new__", "__init_subclass__", "__class_getitem__")


class Names:
    """Gives each name one value for its whole scope. Where its bindings disagree, the value is unknown."""

    def __init__(self, world: "World") -> None:
        self._world = world
        self._values: dict[Binding, Value] = {}

    def look_up(self, name: str, start: Scope) -> Value:
        """Return the value of a name, from the nearest scope that binds it."""
        scope = start
        while True:
            # A function doesn't see the names in the body of its class.
            if (scope is start or scope.cls is None) and name in bindings_of(self._world, scope):
                return self.value_in(scope, name)
            if scope.parent is None:
                break
            scope = scope.parent
        if hasattr(builtins, name):
            return Outside(name)
        if "*" in bindings_of(self._world, scope):
            return self._world.evaluator.read_attribute(ModuleValue(scope.tree, stem_of(scope.module.path)), name)
        return None

    def value_in(self, scope: Scope, name: str) -> Value:
        if name not in scope.values_of_names:
            scope.values_of_names[name] = self.value_of_all(bindings_of(self._world, scope)[name])
        return scope.values_of_names[name]

    def value_of_all(self, bindings: Sequence[Binding]) -> Value:
        """Return the value of a name that has these bindings. An annotation wins over what is assigned."""
        for binding in bindings:
            if binding.annotation and not binding.is_guarded:
                declared = self.value_of(binding)
                if declared is not None:
                    return declared
        if not bindings:
            return None
        return merge(self.value_of(binding) for binding in bindings)

    def value_of(self, binding: Binding) -> Value:
        if binding not in self._values:
            # A binding may depend on itself, as in `x = x.next`.
            self._values[binding] = None
            self._values[binding] = self.evaluate_binding(binding)
        return self._values[binding]

    def evaluate_binding(self, binding: Binding) -> Value:
        """Work out the value of a binding anew, with what the walker knows now."""
        node = binding.node
        scope = binding.scope
        if isinstance(node, FunctionNode):
            return Function(node, scope)
        if isinstance(node, ast.ClassDef):
            return ClassValue(self._world.class_of(node, scope))
        if isinstance(node, ast.arg):
            return self._evaluate_parameter(binding, node)
        if isinstance(binding.source, ast.alias):
            assert isinstance(node, ast.Import | ast.ImportFrom)
            return self._world.imports.value_of(scope, node, binding.source)
        if binding.annotation:
            declared = read_annotation(self._world, binding.annotation, scope)
            if declared is not None:
                return declared
        if binding.source is None:
            return None

        value = self._world.evaluator.evaluate(binding.source, scope)
        if isinstance(node, ast.For | ast.AsyncFor):
            value = item_of(value)
        for position in binding.positions:
            value = item_at(value, position)
        if binding.is_guarded:
            return as_guarded(value)
        return value

    def _evaluate_parameter(self, binding: Binding, parameter: ast.arg) -> Value:
        function = binding.scope
        assert isinstance(function.node, FunctionNode)
        assert function.parent is not None
        decorators = decorator_names(function.node)
        is_first = parameter.arg == name_of_self(function)
        cls = function.parent.cls
        if is_first and cls and "staticmethod" not in decorators:
            if "classmethod" in decorators or function.node.name in _CLASS_METHODS:
                return ClassValue(cls, is_exact=False)
            return Instance(cls)
        if binding.annotation:
            return read_annotation(self._world, binding.annotation, function.parent)
        if is_first and not function.tree.is_upstream:
            return self._find_patched_instance(function.node, function.parent)
        return None

    def _find_patched_instance(self, function: FunctionNode, parent: Scope) -> Value:
        """Return the `self` of a plain function that becomes a method through `Class.name = function`."""
        if function.decorator_list and "wraps" not in decorator_names(function):
            return None
        if f"= {function.name}" not in parent.module.text:
            return None
        instances: list[Value] = []
        for statement in statements_in_scope(parent.node.body):
            if isinstance(statement, ast.Assign) and path_of(statement.value) == function.name:
                target = statement.targets[0]
                if isinstance(target, ast.Attribute):
                    owner = self._world.evaluator.evaluate(target.value, parent)
                    if isinstance(owner, ClassValue):
                        instances.append(Instance(owner.cls))
        return merge(instances)
