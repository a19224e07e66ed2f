"""A class: its bases in the order of lookup, and the attributes that its methods set."""

import ast
import functools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cardlane.checks.python.modules import FunctionNode, last_name, statements_in_scope
from cardlane.upgrade.analysis.model.bindings import bindings_of, targets_of
from cardlane.upgrade.analysis.model.scopes import (
    Binding,
    Scope,
    decorator_names,
    last_word,
    path_of,
    positional_parameters,
    text_of,
)
from cardlane.upgrade.analysis.model.values import ClassValue, Outside, Value

if TYPE_CHECKING:
    from cardlane.upgrade.analysis.model.world import World

# These bases of the standard library give a class no public attribute and no `__init__`.
EMPTY_BASES = ("object", "ABC", "Generic", "Protocol")
# Each of these functions sets the attribute that its first text names.
_SETTERS = ("setattr", "__setattr__", "register_buffer", "register_parameter", "register_module", "add_module")
# An attribute before `=` or a type, in a tuple that is assigned to, or after `for` or `as`.
_MAY_BE_ASSIGNED = re.compile(r"\.(\w+)(?= *(?:[-+*/|&]?=[^=]|:|in |\)? *=[^=]|,[\w\s.,*]*\)? *(?:= |in )))")


class Class:
    """One `class` statement, of the project or of upstream."""

    def __init__(self, world: "World", scope: Scope, node: ast.ClassDef) -> None:
        self._world = world
        self.scope = scope
        self.node = node
        self._order: list[Class] | None = None
        self._assignments: dict[str, list[Binding]] = {}
        self._set_by_method: dict[FunctionNode, dict[str, list[Binding]]] = {}

    @property
    def is_upstream(self) -> bool:
        return self.scope.tree.is_upstream

    @property
    def bindings(self) -> dict[str, list[Binding]]:
        """The names that the body of the class binds."""
        return bindings_of(self._world, self.scope)

    @functools.cached_property
    def bases(self) -> list[Value]:
        assert self.scope.parent is not None
        return [self._world.evaluator.evaluate(base, self.scope.parent) for base in self.node.bases]

    @property
    def order(self) -> list["Class"]:
        """The class and its known ancestors, in the order in which Python looks for an attribute."""
        if self._order is None:
            # A class may seem to be its own base, after `from x import A` and `class A(A)`.
            self._order = [self]
            parents = [base.cls for base in self.bases if isinstance(base, ClassValue) and base.cls is not self]
            ancestors = _linearize([*(parent.order for parent in parents), parents])
            self._order = [self, *(ancestor for ancestor in ancestors if ancestor is not self)]
        return self._order

    @functools.cached_property
    def first_upstream(self) -> "Class | None":
        """The class itself or its nearest ancestor that is upstream's."""
        return next((cls for cls in self.order if cls.is_upstream), None)

    @functools.cached_property
    def outside_bases(self) -> set[str]:
        """The last names of the ancestors that third packages and the standard library define."""
        bases = [base for cls in self.order for base in cls.bases]
        return {last_name(base.name) for base in bases if isinstance(base, Outside)}

    @functools.cached_property
    def has_unknown_base(self) -> bool:
        for cls in self.order:
            for base in cls.bases:
                if not isinstance(base, ClassValue | Outside) or base == ClassValue(cls):
                    return True
        return False

    @functools.cached_property
    def metaclass_names(self) -> set[str]:
        keywords = [keyword for cls in self.order for keyword in cls.node.keywords]
        return {last_word(keyword.value) for keyword in keywords if keyword.arg == "metaclass"}

    def method(self, name: str) -> Scope | None:
        """Return a method that the class itself defines."""
        bindings = self.bindings.get(name)
        if not bindings or not isinstance(bindings[-1].node, FunctionNode):
            return None
        return self._world.scope_of(bindings[-1].node, self.scope)

    def methods(self) -> Iterator[tuple[str, Scope]]:
        """Yield the methods that the class itself defines."""
        for name in list(self.bindings):
            method = self.method(name)
            if method:
                yield name, method

    def find_definer(self, name: str, after: "Class | None" = None) -> "Class | None":
        """Return the first class in the order whose body gives the name a value."""
        order = self.order
        if after in order:
            order = order[order.index(after) + 1 :]
        for cls in order:
            if any(not binding.is_declaration for binding in cls.bindings.get(name, ())):
                return cls
        return None

    def assignments_to(self, name: str) -> list[Binding]:
        """Return where the class's own methods assign to an attribute of `self`. `*` asks for computed names."""
        if name not in self._assignments:
            self._assignments[name] = [
                binding
                for method in self._possible_setters.get(name, ())
                for binding in self._read_method(method).get(name, ())
            ]
        return self._assignments[name]

    def has_own(self, name: str) -> bool:
        """Tell whether the class's own body or methods define an attribute."""
        return name in self.bindings or bool(self.assignments_to(name))

    @functools.cached_property
    def _possible_setters(self) -> dict[str, list[FunctionNode]]:
        """The methods whose text looks as if it sets each attribute. The others' bodies needn't be parsed."""
        setters: dict[str, list[FunctionNode]] = {}
        for statement in statements_in_scope(self.node.body):
            if isinstance(statement, FunctionNode) and "staticmethod" not in decorator_names(statement):
                text = self.scope.module.source(statement)
                names = set(_MAY_BE_ASSIGNED.findall(text))
                if any(setter in text for setter in (*_SETTERS, "__dict__")):
                    names.update(re.findall(r"\w+", text), ["*"])
                for name in names:
                    setters.setdefault(name, []).append(statement)
        return setters

    def _read_method(self, node: FunctionNode) -> dict[str, list[Binding]]:
        if node not in self._set_by_method:
            attributes = self._set_by_method[node] = {}
            for name, binding in attributes_set_by(self._world, self._world.scope_of(node, self.scope)):
                attributes.setdefault(name, []).append(binding)
        return self._set_by_method[node]


def name_of_self(method: Scope) -> str | None:
    """Return the name of a function's first parameter."""
    assert isinstance(method.node, FunctionNode)
    parameters = positional_parameters(method.node)
    if not parameters:
        return None
    return parameters[0].arg


def attributes_set_by(world: "World", method: Scope) -> Iterator[tuple[str, Binding]]:
    """Yield what a method, and the functions inside it, assign to its first parameter."""
    self_name = name_of_self(method)
    pending = [method]
    while pending and self_name:
        scope = pending.pop()
        for statement in statements_in_scope(scope.node.body):
            if isinstance(statement, FunctionNode):
                pending.append(world.scope_of(statement, scope))
            elif isinstance(statement, ast.Expr):
                name = _attribute_set_by_call(statement.value, self_name)
                if name:
                    yield name, Binding(scope, statement)
            elif not isinstance(statement, ast.If):
                for target, binding in targets_of(scope, statement):
                    if isinstance(target, ast.Attribute) and path_of(target.value) == self_name:
                        yield target.attr, binding


def _attribute_set_by_call(call: ast.expr, self_name: str) -> str | None:
    if not isinstance(call, ast.Call) or not call.args:
        return None
    if path_of(call.func) == f"{self_name}.__dict__.update":
        return "*"
    setter = last_word(call.func)
    if setter not in _SETTERS:
        return None
    if path_of(call.func) == f"{self_name}.{setter}":
        return text_of(call.args[0]) or "*"
    if path_of(call.args[0]) == self_name and len(call.args) > 1:
        return text_of(call.args[1]) or "*"
    return None


def _linearize(orders: list[list[Class]]) -> list[Class]:
    """Merge the orders of the bases as Python does. Where they conflict, the first base wins."""
    merged = []
    remaining = [order for order in orders if order]
    while remaining:
        free = (order[0] for order in remaining if not any(order[0] in other[1:] for other in remaining))
        chosen = next(free, remaining[0][0])
        merged.append(chosen)
        remaining = [[cls for cls in order if cls is not chosen] for order in remaining]
        remaining = [order for order in remaining if order]
    return merged
