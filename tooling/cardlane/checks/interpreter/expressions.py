"""The values of expressions."""

import abc
import ast
from collections.abc import Iterable, Iterator
from typing import Any

from cardlane.checks.interpreter import operators
from cardlane.checks.interpreter.objects import Function, LimitError, Scope
from cardlane.checks.interpreter.operators import (
    as_text,
    bounded,
    either,
    entries_of,
    items_of,
    key_of,
    truth,
    unknown_from,
)
from cardlane.checks.values import HOLE, REST, UNKNOWN, is_complete, located, with_location_of

MOST_STEPS = 50_000
_READERS = {kind: f"read_{kind.__name__}" for kind in (*ast.expr.__subclasses__(), ast.Slice)}


class Expressions(abc.ABC):
    steps = 0

    @abc.abstractmethod
    def look_up(self, name: str, scope: Scope) -> Any: ...

    @abc.abstractmethod
    def attribute(self, owner: Any, node: ast.Attribute, scope: Scope) -> Any: ...

    @abc.abstractmethod
    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None: ...

    def step(self) -> None:
        self.steps += 1
        if self.steps > MOST_STEPS:
            raise LimitError

    def value(self, node: ast.expr, scope: Scope) -> Any:
        self.step()
        read = getattr(self, _READERS[type(node)], None)
        return read(node, scope) if read else UNKNOWN

    def values(self, nodes: Iterable[ast.expr], scope: Scope) -> list[Any]:
        found = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                found += items_of(self.value(node.value, scope))
                bounded(found)
            else:
                found.append(self.value(node, scope))
        return found

    def read_Constant(self, node: ast.Constant, scope: Scope) -> Any:
        if isinstance(node.value, int) and node.value > operators.LARGEST_NUMBER:
            return UNKNOWN
        return located(node.value, scope.module.location_of(node))

    def read_Name(self, node: ast.Name, scope: Scope) -> Any:
        return self.look_up(node.id, scope)

    def read_Attribute(self, node: ast.Attribute, scope: Scope) -> Any:
        return self.attribute(self.value(node.value, scope), node, scope)

    def read_List(self, node: ast.List | ast.Tuple | ast.Set, scope: Scope) -> Any:
        return self.values(node.elts, scope)

    read_Tuple = read_Set = read_List

    def read_Dict(self, node: ast.Dict, scope: Scope) -> Any:
        entries = {}
        for key, item in zip(node.keys, node.values, strict=True):
            value = self.value(item, scope)
            entries.update({key_of(self.value(key, scope)): value} if key else entries_of(value))
        return entries

    def read_JoinedStr(self, node: ast.JoinedStr, scope: Scope) -> Any:
        parts = self.values(node.values, scope)
        text = bounded("".join(map(as_text, parts)))
        return with_location_of(parts[0], text) if len(parts) == 1 else located(text, scope.module.location_of(node))

    def read_FormattedValue(self, node: ast.FormattedValue, scope: Scope) -> Any:
        return HOLE if node.format_spec else self.value(node.value, scope)

    def read_BinOp(self, node: ast.BinOp, scope: Scope) -> Any:
        left, right = self.value(node.left, scope), self.value(node.right, scope)
        return operators.combine(type(node.op), left, right, scope.module.location_of(node))

    def read_UnaryOp(self, node: ast.UnaryOp, scope: Scope) -> Any:
        operand = self.value(node.operand, scope)
        if isinstance(node.op, ast.Not) and (holds := truth(operand)) is not None:
            return not holds
        return -operand if isinstance(node.op, ast.USub) and isinstance(operand, int) else unknown_from(operand)

    def read_BoolOp(self, node: ast.BoolOp, scope: Scope) -> Any:
        undecided = []
        for operand in node.values:
            if (holds := truth(value := self.value(operand, scope))) is None:
                undecided.append(value)
            elif holds == isinstance(node.op, ast.Or):
                break
        return unknown_from(*undecided) if undecided else value

    def read_Compare(self, node: ast.Compare, scope: Scope) -> Any:
        operands = self.values([node.left, *node.comparators], scope)
        return operators.compare(type(node.ops[0]), *operands) if len(operands) == 2 else unknown_from(*operands)

    def read_IfExp(self, node: ast.IfExp, scope: Scope) -> Any:
        if (holds := truth(self.value(node.test, scope))) is None:
            return either(self.value(node.body, scope), self.value(node.orelse, scope))
        return self.value(node.body if holds else node.orelse, scope)

    def read_Subscript(self, node: ast.Subscript, scope: Scope) -> Any:
        return operators.item(self.value(node.value, scope), self.value(node.slice, scope))

    def read_Slice(self, node: ast.Slice, scope: Scope) -> Any:
        ends = [end and self.value(end, scope) for end in (node.lower, node.upper)]
        return slice(*ends) if not node.step and all(isinstance(end, int | None) for end in ends) else UNKNOWN

    def read_Await(self, node: ast.Await, scope: Scope) -> Any:
        return self.value(node.value, scope)

    def read_NamedExpr(self, node: ast.NamedExpr, scope: Scope) -> Any:
        self.assign(node.target, value := self.value(node.value, scope), scope)
        return value

    def read_Lambda(self, node: ast.Lambda, scope: Scope) -> Any:
        return Function(node, scope)

    def read_ListComp(self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp, scope: Scope) -> Any:
        inner = Scope(scope.module, scope)
        return [self.value(node.elt, inner) if is_sure else REST for is_sure in self._rounds(node.generators, inner)]

    read_GeneratorExp = read_SetComp = read_ListComp

    def read_DictComp(self, node: ast.DictComp, scope: Scope) -> Any:
        inner = Scope(scope.module, scope)
        return {
            key_of(self.value(node.key, inner)) if is_sure else REST: self.value(node.value, inner)
            for is_sure in self._rounds(node.generators, inner)
        }

    def _rounds(self, loops: list[ast.comprehension], scope: Scope) -> Iterator[bool]:
        """Binds each round's names, and says whether it is sure to happen."""
        if not loops:
            yield True
            return
        items = items_of(self.value(loops[0].iter, scope))
        for item in (item for item in items if item is not REST):
            self.assign(loops[0].target, item, scope)
            conditions = [truth(condition) for condition in self.values(loops[0].ifs, scope)]
            if False not in conditions:
                yield from [False] if None in conditions else self._rounds(loops[1:], scope)
        if not is_complete(items):
            self.assign(loops[0].target, UNKNOWN, scope)
            yield False
