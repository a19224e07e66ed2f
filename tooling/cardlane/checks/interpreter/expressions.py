"""Compute the values of expressions. Calls are in calls.py."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any

from cardlane.checks.interpreter import operators
from cardlane.checks.interpreter.base import InterpreterBase
from cardlane.checks.interpreter.objects import Function, Scope
from cardlane.checks.interpreter.operators import (
    as_text,
    check_size,
    entries_of,
    items_of,
    key_of,
    merge,
    truth_of,
    unknown_from,
)
from cardlane.checks.values import HOLE, REST, UNKNOWN, is_complete, located, with_location_of

_METHOD_NAMES = {kind: f"evaluate_{kind.__name__}" for kind in (*ast.expr.__subclasses__(), ast.Slice)}


class ExpressionEvaluator(InterpreterBase):
    def evaluate(self, node: ast.expr, scope: Scope) -> Any:
        self.count_step()
        method = getattr(self, _METHOD_NAMES[type(node)], None)
        if method is None:
            return UNKNOWN
        return method(node, scope)

    def evaluate_optional(self, node: ast.expr | None, scope: Scope) -> Any:
        """Evaluate an expression that may be left out, as after `return`. A missing expression is None."""
        if node is None:
            return None
        return self.evaluate(node, scope)

    def evaluate_all(self, nodes: Iterable[ast.expr], scope: Scope) -> list[Any]:
        """Evaluate the items of a list or the arguments of a call, and unpack those with a `*`."""
        values = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += items_of(self.evaluate(node.value, scope))
                check_size(values)
            else:
                values.append(self.evaluate(node, scope))
        return values

    def evaluate_Constant(self, node: ast.Constant, scope: Scope) -> Any:
        if isinstance(node.value, int) and node.value > operators.LARGEST_NUMBER:
            return UNKNOWN
        return located(node.value, scope.module.location_of(node))

    def evaluate_Name(self, node: ast.Name, scope: Scope) -> Any:
        return self.look_up(node.id, scope)

    def evaluate_Attribute(self, node: ast.Attribute, scope: Scope) -> Any:
        owner = self.evaluate(node.value, scope)
        return self.get_attribute(owner, node.attr, scope.module.location_of(node))

    def evaluate_List(self, node: ast.List | ast.Tuple | ast.Set, scope: Scope) -> Any:
        return self.evaluate_all(node.elts, scope)

    evaluate_Tuple = evaluate_List
    evaluate_Set = evaluate_List

    def evaluate_Dict(self, node: ast.Dict, scope: Scope) -> Any:
        entries = {}
        for key_node, value_node in zip(node.keys, node.values, strict=True):
            value = self.evaluate(value_node, scope)
            if key_node is None:
                # `**value`
                entries.update(entries_of(value))
            else:
                key = self.evaluate(key_node, scope)
                entries[key_of(key)] = value
        return entries

    def evaluate_JoinedStr(self, node: ast.JoinedStr, scope: Scope) -> Any:
        parts = self.evaluate_all(node.values, scope)
        text = check_size("".join(map(as_text, parts)))
        if len(parts) == 1:
            # A finding about f"{PORT}" should point to where PORT is written.
            return with_location_of(parts[0], text)
        return located(text, scope.module.location_of(node))

    def evaluate_FormattedValue(self, node: ast.FormattedValue, scope: Scope) -> Any:
        if node.format_spec:
            return HOLE
        return self.evaluate(node.value, scope)

    def evaluate_BinOp(self, node: ast.BinOp, scope: Scope) -> Any:
        left = self.evaluate(node.left, scope)
        right = self.evaluate(node.right, scope)
        return operators.apply_binary(type(node.op), left, right, scope.module.location_of(node))

    def evaluate_UnaryOp(self, node: ast.UnaryOp, scope: Scope) -> Any:
        operand = self.evaluate(node.operand, scope)
        if isinstance(node.op, ast.Not):
            truth = truth_of(operand)
            if truth is not None:
                return not truth
        elif isinstance(node.op, ast.USub) and isinstance(operand, int):
            return -operand
        return unknown_from(operand)

    def evaluate_BoolOp(self, node: ast.BoolOp, scope: Scope) -> Any:
        # `or` stops at the first true operand, and `and` at the first false one.
        stops_at = isinstance(node.op, ast.Or)
        undecided = []
        for operand in node.values:
            value = self.evaluate(operand, scope)
            truth = truth_of(value)
            if truth is None:
                undecided.append(value)
            elif truth == stops_at:
                break
        if undecided:
            return unknown_from(*undecided)
        return value

    def evaluate_Compare(self, node: ast.Compare, scope: Scope) -> Any:
        operands = self.evaluate_all([node.left, *node.comparators], scope)
        if len(node.ops) > 1:
            return unknown_from(*operands)
        left, right = operands
        return operators.compare(type(node.ops[0]), left, right)

    def evaluate_IfExp(self, node: ast.IfExp, scope: Scope) -> Any:
        truth = truth_of(self.evaluate(node.test, scope))
        if truth is None:
            return merge(self.evaluate(node.body, scope), self.evaluate(node.orelse, scope))
        if truth:
            return self.evaluate(node.body, scope)
        return self.evaluate(node.orelse, scope)

    def evaluate_Subscript(self, node: ast.Subscript, scope: Scope) -> Any:
        container = self.evaluate(node.value, scope)
        key = self.evaluate(node.slice, scope)
        return operators.get_item(container, key)

    def evaluate_Slice(self, node: ast.Slice, scope: Scope) -> Any:
        lower = self.evaluate_optional(node.lower, scope)
        upper = self.evaluate_optional(node.upper, scope)
        if node.step is None and isinstance(lower, int | None) and isinstance(upper, int | None):
            return slice(lower, upper)
        return UNKNOWN

    def evaluate_Await(self, node: ast.Await, scope: Scope) -> Any:
        return self.evaluate(node.value, scope)

    def evaluate_NamedExpr(self, node: ast.NamedExpr, scope: Scope) -> Any:
        value = self.evaluate(node.value, scope)
        self.assign(node.target, value, scope)
        return value

    def evaluate_Lambda(self, node: ast.Lambda, scope: Scope) -> Any:
        return Function(node, scope)

    def evaluate_ListComp(self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp, scope: Scope) -> Any:
        inner_scope = Scope(scope.module, scope)
        items = []
        for is_certain in self._iterate(node.generators, inner_scope):
            if is_certain:
                items.append(self.evaluate(node.elt, inner_scope))
            else:
                items.append(REST)
        return items

    evaluate_GeneratorExp = evaluate_ListComp
    evaluate_SetComp = evaluate_ListComp

    def evaluate_DictComp(self, node: ast.DictComp, scope: Scope) -> Any:
        inner_scope = Scope(scope.module, scope)
        entries = {}
        for is_certain in self._iterate(node.generators, inner_scope):
            key = REST
            if is_certain:
                key = key_of(self.evaluate(node.key, inner_scope))
            entries[key] = self.evaluate(node.value, inner_scope)
        return entries

    def _iterate(self, loops: list[ast.comprehension], scope: Scope) -> Iterator[bool]:
        """Bind the names for each round of a comprehension, and yield whether that round is certain to happen."""
        if not loops:
            yield True
            return
        loop, *inner_loops = loops
        items = items_of(self.evaluate(loop.iter, scope))
        for item in items:
            if item is REST:
                continue
            self.assign(loop.target, item, scope)
            truths = [truth_of(condition) for condition in self.evaluate_all(loop.ifs, scope)]
            if False in truths:
                continue
            if None in truths:
                yield False
            else:
                yield from self._iterate(inner_loops, scope)
        if not is_complete(items):
            self.assign(loop.target, UNKNOWN, scope)
            yield False
