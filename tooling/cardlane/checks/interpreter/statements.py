"""The flow through statements. Where a condition is unknown both ways are read, and only what they share is kept."""

import ast
import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from cardlane.checks.interpreter import operators
from cardlane.checks.interpreter.expressions import Expressions
from cardlane.checks.interpreter.objects import (
    Class,
    ExecutionContext,
    FilePath,
    Function,
    HaltError,
    Imported,
    Instance,
    Scope,
)
from cardlane.checks.interpreter.operators import either, items_of, key_of, truth
from cardlane.checks.interpreter.recorder import ENVIRONMENT, Recorder
from cardlane.checks.python.modules import FunctionNode, imported_names
from cardlane.checks.values import REST, UNKNOWN, Located, is_complete, with_location_of

# A block's result is the statement that left it early, if any.
Exit = ast.stmt | None


class Statements(Expressions):
    recorder: Recorder

    def run(self, body: list[ast.stmt], scope: Scope) -> Exit:
        for statement in body:
            self.step()
            run = getattr(self, f"run_{type(statement).__name__}", None)
            if run and (left := run(statement, scope)):
                return left  # type: ignore[no-any-return]
        return None

    @contextlib.contextmanager
    def context(self, **changes: Any) -> Iterator[ExecutionContext]:
        before = self.recorder.context
        self.recorder.context = before._replace(**changes)
        try:
            yield before
        finally:
            self.recorder.context = before

    def stored(self, value: Any) -> Any:
        """As it goes into a list, dict or object, which outlives an undecided branch."""
        if not (branches := self.recorder.context.branches):
            return value

        def marked(item: Any) -> Any:
            if isinstance(item, Located) and not isinstance(item, FilePath):
                item = with_location_of(item, item)
                item.branch = branches[-1]
            return item

        if isinstance(value, dict):
            return {key: marked(item) for key, item in value.items()}
        return [marked(item) for item in value] if isinstance(value, list) else marked(value)

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            scope.names[target.id] = value
        elif isinstance(target, ast.Starred):
            self.assign(target.value, UNKNOWN, scope)
        elif isinstance(target, ast.Tuple | ast.List):
            fits = is_complete(value) and len(value) == len(target.elts)
            for part, item in zip(target.elts, value if fits else [UNKNOWN] * len(target.elts), strict=True):
                self.assign(part, item, scope)
        elif isinstance(target, ast.Attribute):
            if isinstance(owner := self.value(target.value, scope), Instance):
                owner.attributes[target.attr] = self.stored(value)
        elif isinstance(target, ast.Subscript):
            owner, key = self.value(target.value, scope), self.value(target.slice, scope)
            if isinstance(owner, dict):
                owner[key_of(key)] = self.stored(value)
            elif is_complete(owner) and isinstance(key, int) and -len(owner) <= key < len(owner):
                owner[key] = self.stored(value)
            elif isinstance(owner, list):
                owner[:] = [REST]
            elif getattr(owner, "name", "") == ENVIRONMENT:
                self.recorder.write(key, UNKNOWN if value is None else value, scope.module.location_of(target))

    def run_Expr(self, node: ast.Expr, scope: Scope) -> None:
        if not isinstance(node.value, ast.Constant) and not _only_talks(node.value):
            self.value(node.value, scope)

    def run_Assert(self, node: ast.Assert, scope: Scope) -> None:
        # Only a call in it can matter, and an assertion that a file exists excuses nothing.
        if "(" in (source := scope.module.source(node.test)) and "exists" not in source and "is_file" not in source:
            self.value(node.test, scope)

    def run_Assign(self, node: ast.Assign | ast.AnnAssign, scope: Scope) -> None:
        if node.value:
            value = self.value(node.value, scope)
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                self.assign(target, value, scope)

    run_AnnAssign = run_Assign

    def run_AugAssign(self, node: ast.AugAssign, scope: Scope) -> None:
        left, right = self.value(node.target, scope), self.value(node.value, scope)
        if isinstance(left, list) and isinstance(node.op, ast.Add):
            left += self.stored(items_of(right))
            operators.bounded(left)
        elif getattr(left, "name", "") == ENVIRONMENT:
            for name, value in operators.entries_of(right).items():
                self.recorder.write(name, value, scope.module.location_of(node))
        else:
            self.assign(
                node.target, operators.combine(type(node.op), left, right, scope.module.location_of(node)), scope
            )

    def run_Delete(self, node: ast.Delete, scope: Scope) -> None:
        for target in (target for target in node.targets if isinstance(target, ast.Subscript)):
            owner, key = self.value(target.value, scope), self.value(target.slice, scope)
            if isinstance(owner, dict):
                owner.pop(key_of(key), None)
            elif isinstance(owner, list):
                owner[:] = [REST]
            elif getattr(owner, "name", "") == ENVIRONMENT:
                self.recorder.write(key, None, scope.module.location_of(target))

    def run_Import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        for name, dotted in imported_names(node):
            scope.names[dotted if name == "*" else name] = Imported(dotted, scope.module.path)

    run_ImportFrom = run_Import

    def run_FunctionDef(self, node: FunctionNode, scope: Scope) -> None:
        scope.names[node.name] = Function(node, scope)

    run_AsyncFunctionDef = run_FunctionDef

    def run_ClassDef(self, node: ast.ClassDef, scope: Scope) -> None:
        made = scope.names[node.name] = Class(node, Scope(scope.module, scope), self.values(node.bases, scope))
        self.run(node.body, made.scope)
        for name, member in made.scope.names.items():
            if isinstance(member, Function):
                made.scope.names[name] = Function(member.node, scope, owner=made)

    def run_Return(self, node: ast.Return, scope: Scope) -> Exit:
        scope.results.append(node.value and self.value(node.value, scope))
        return node

    def run_Break(self, node: ast.stmt, scope: Scope) -> Exit:
        return node

    run_Continue = run_Break

    def run_Raise(self, node: ast.Raise, scope: Scope) -> None:
        raise HaltError

    def run_If(self, node: ast.If, scope: Scope) -> Exit:
        if (holds := truth(condition := self.value(node.test, scope))) is not None:
            return self.run(node.body if holds else node.orelse, scope)
        return self._run_one_of([node.body, node.orelse], scope, operators.counts_cards(condition))

    def run_Match(self, node: ast.Match, scope: Scope) -> Exit:
        return self._run_one_of([*(case.body for case in node.cases), []], scope)

    def run_While(self, node: ast.While, scope: Scope) -> None:
        self._run_one_of([node.body, []], scope)

    def run_For(self, node: ast.For | ast.AsyncFor, scope: Scope) -> Exit:
        items = items_of(self.value(node.iter, scope))
        for item in (item for item in items if item is not REST):
            self.assign(node.target, item, scope)
            if (left := self.run(node.body, scope)) and not isinstance(left, ast.Continue):
                return left if isinstance(left, ast.Return) else None
        if items and all(item is REST for item in items):
            self.assign(node.target, UNKNOWN, scope)
            self._run_one_of([node.body, []], scope)
        return None

    run_AsyncFor = run_For

    def run_Try(self, node: ast.Try, scope: Scope) -> Exit:
        """Handlers are the way of failure, and aren't read."""
        try:
            return self.run([*node.body, *node.orelse], scope)
        except HaltError:
            if not node.handlers:
                raise
            return None
        finally:
            with self.context(is_cleanup=True), contextlib.suppress(HaltError):
                self.run(node.finalbody, scope)

    def _run_one_of(self, ways: list[list[ast.stmt]], scope: Scope, counts_cards: bool = False) -> Exit:
        before, outer = scope.names, self.recorder.context
        outcomes, exits = [], []
        self.recorder.trace.counts_cards |= counts_cards
        ways = [way for way in ways if not way or not isinstance(way[-1], ast.Raise)]
        if len(ways) == 1 and not counts_cards:
            return self.run(ways[0], scope)
        for way in ways:
            scope.names = dict(before)
            changes = {"branches": (*outer.branches, object()), "is_optional": outer.is_optional or counts_cards}
            with self.context(**changes), contextlib.suppress(HaltError):
                exits.append(left := self.run(way, scope))
                if not isinstance(left, ast.Return):
                    outcomes.append(scope.names)
        scope.names = before
        for name in {name for names in outcomes for name in names}:
            before[name] = functools.reduce(either, [names[name] for names in outcomes if name in names])
        if not exits:
            raise HaltError
        return exits[0] if all(exits) else None


def _only_talks(node: ast.expr) -> bool:
    """`print` or a logger's method, with no call for an argument."""
    if not isinstance(node, ast.Call) or any(isinstance(argument, ast.Call) for argument in node.args):
        return False
    return getattr(getattr(node.func, "value", node.func), "id", "") in ("print", "logger", "logging")
