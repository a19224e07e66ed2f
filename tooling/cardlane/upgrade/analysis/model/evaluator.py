"""Infer the value of an expression."""

import ast
import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cardlane.upgrade.analysis.model import guards
from cardlane.upgrade.analysis.model.call_results import CallResults
from cardlane.upgrade.analysis.model.members import Member
from cardlane.upgrade.analysis.model.scopes import Scope, decorator_names, path_of
from cardlane.upgrade.analysis.model.values import (
    UNDECIDED,
    ClassValue,
    Container,
    Function,
    Guard,
    InstalledVersion,
    Instance,
    Literal,
    ModuleValue,
    Outside,
    Owner,
    Super,
    Tuple,
    Value,
    item_at,
    merge,
)

if TYPE_CHECKING:
    from cardlane.upgrade.analysis.model.world import World

PROPERTY_DECORATORS = {"property", "cached_property", "abstractproperty", "classproperty"}
# A longer display is data, and its items aren't followed.
LONGEST_TUPLE = 32
# Code looks into these to see what upstream has.
_LISTS_OF_NAMES = ("__dict__", "__code__", "__all__", "__annotations__", "__members__", "_fields")


class Evaluator:
    """Gives the value of an expression, or None where that isn't known."""

    def __init__(self, world: "World") -> None:
        self._world = world
        self.results = CallResults(world)
        self._evaluators: dict[type[ast.expr], Callable[[Any, Scope], Value]] = {
            ast.Name: self._evaluate_name,
            ast.Attribute: self._evaluate_attribute,
            ast.Call: self.results.evaluate,
            ast.Constant: self._evaluate_constant,
            ast.Subscript: self._evaluate_subscript,
            ast.Tuple: self._evaluate_display,
            ast.List: self._evaluate_display,
            ast.Set: self._evaluate_display,
            ast.Compare: self._evaluate_comparison,
            ast.BoolOp: self._evaluate_connective,
            ast.UnaryOp: self._evaluate_negation,
            ast.IfExp: self._evaluate_choice,
            ast.NamedExpr: self._evaluate_inner,
            ast.Await: self._evaluate_inner,
            ast.GeneratorExp: self._evaluate_comprehension,
            ast.ListComp: self._evaluate_comprehension,
        }

    def evaluate(self, node: ast.expr, scope: Scope) -> Value:
        known = scope.values_of_nodes
        if node in known:
            return known[node]
        evaluator = self._evaluators.get(type(node))
        if evaluator is None:
            return None
        value = evaluator(node, scope)
        known[node] = value
        return value

    def read_attribute(self, owner: Value, name: str) -> Value:
        """Return the value of an attribute. The project's patches don't count."""
        if owner is None:
            return None
        if isinstance(owner, Outside):
            return Outside(f"{owner.name}.{name}")
        if isinstance(owner, InstalledVersion) and name in ("version", "base_version", "public", "release"):
            return owner
        if isinstance(owner, InstalledVersion | Guard) or name == "__dataclass_fields__":
            return UNDECIDED
        if name in _LISTS_OF_NAMES and guards.is_code_of_upstream(owner):
            return UNDECIDED
        if not isinstance(owner, Owner):
            return None
        if isinstance(owner, ModuleValue) and owner.tree.is_upstream and name in guards.VERSION_ATTRIBUTES:
            return InstalledVersion(self._world.source.version)
        member = self._world.members.find(owner, name)
        if not isinstance(member, Member):
            return None
        if member.submodule:
            return member.submodule
        value = self._world.names.value_of_all(member.bindings)
        if isinstance(value, Function) and not isinstance(owner, ModuleValue):
            return self._bind_method(value, owner, member)
        return value

    def _bind_method(self, function: Function, owner: ClassValue | Instance | Super, member: Member) -> Value:
        if member.scope is None or function.receiver:
            # An instance has this function as an attribute. Other code may put another one there.
            return None
        if decorator_names(function.node) & PROPERTY_DECORATORS:
            if isinstance(owner, ClassValue):
                return None
            return self.results.result_of(function)
        return dataclasses.replace(function, receiver=owner)

    def _evaluate_name(self, node: ast.Name, scope: Scope) -> Value:
        if node.id in scope.current:
            return scope.current[node.id]
        return self._world.names.look_up(node.id, scope)

    def _evaluate_attribute(self, node: ast.Attribute, scope: Scope) -> Value:
        if scope.narrowed_attributes:
            path = path_of(node)
            if path in scope.current:
                return scope.current[path]
        return self.read_attribute(self.evaluate(node.value, scope), node.attr)

    def _evaluate_constant(self, node: ast.Constant, scope: Scope) -> Value:
        return Literal(node.value)

    def _evaluate_subscript(self, node: ast.Subscript, scope: Scope) -> Value:
        value = self.evaluate(node.value, scope)
        if value == Outside("sys.modules"):
            return self._world.imports.find_named_module(scope, node.slice)
        if isinstance(value, ClassValue | Outside):
            return value
        if isinstance(value, Function):
            return dataclasses.replace(value, is_launch=True)
        if isinstance(value, InstalledVersion | Guard):
            return UNDECIDED
        if isinstance(value, Container):
            if isinstance(node.slice, ast.Slice):
                return value
            return value.item
        if isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, int):
            return item_at(value, node.slice.value)
        return None

    def _evaluate_display(self, node: ast.Tuple | ast.List | ast.Set, scope: Scope) -> Value:
        if not 0 < len(node.elts) <= LONGEST_TUPLE or any(isinstance(item, ast.Starred) for item in node.elts):
            return None
        return Tuple(tuple(self.evaluate(item, scope) for item in node.elts))

    def _evaluate_comparison(self, node: ast.Compare, scope: Scope) -> Value:
        if scope.tree.is_upstream:
            return None
        operands = [self.evaluate(operand, scope) for operand in (node.left, *node.comparators)]
        return guards.combine(ast.And(), list(map(guards.compare, operands, node.ops, operands[1:])))

    def _evaluate_connective(self, node: ast.BoolOp, scope: Scope) -> Value:
        values = [self.evaluate(operand, scope) for operand in node.values]
        if guards.depends_on_version(values):
            return guards.combine(node.op, values)
        if isinstance(node.op, ast.Or):
            return merge(values)
        return guards.combine(node.op, [guards.as_condition(value) for value in values])

    def _evaluate_negation(self, node: ast.UnaryOp, scope: Scope) -> Value:
        if isinstance(node.op, ast.Not):
            return guards.negate(guards.as_condition(self.evaluate(node.operand, scope)))
        return None

    def _evaluate_choice(self, node: ast.IfExp, scope: Scope) -> Value:
        if not scope.tree.is_upstream:
            test = guards.as_condition(self.evaluate(node.test, scope))
            if test == Guard(True):
                return self.evaluate(node.body, scope)
            if test == Guard(False):
                return self.evaluate(node.orelse, scope)
        return merge([self.evaluate(node.body, scope), self.evaluate(node.orelse, scope)])

    def _evaluate_comprehension(self, node: ast.GeneratorExp | ast.ListComp, scope: Scope) -> Value:
        if not scope.tree.is_upstream and guards.depends_on_version([self.evaluate(node.generators[0].iter, scope)]):
            return UNDECIDED
        return None

    def _evaluate_inner(self, node: ast.NamedExpr | ast.Await, scope: Scope) -> Value:
        return self.evaluate(node.value, scope)
