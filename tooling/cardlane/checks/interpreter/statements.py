"""Follow the flow through statements.

Where a condition is unknown, every branch is followed, and a name keeps only what the branches agree on.
"""

import ast
import contextlib
import functools
from typing import Any

from cardlane.checks.interpreter.assignments import AssignmentRunner
from cardlane.checks.interpreter.objects import Class, Function, HaltError, Imported, Scope
from cardlane.checks.interpreter.operators import depends_on_card_count, items_of, merge, truth_of
from cardlane.checks.python.modules import FunctionNode, imported_names
from cardlane.checks.values import REST, UNKNOWN

# The result of a block: the `return`, `break` or `continue` that left it early, or None.
Jump = ast.stmt | None

OUTPUT_NAMES = ("print", "logger", "logging")
_METHOD_NAMES = {kind: f"run_{kind.__name__}" for kind in ast.stmt.__subclasses__()}


class StatementRunner(AssignmentRunner):
    def run_block(self, body: list[ast.stmt], scope: Scope) -> Jump:
        for statement in body:
            self.count_step()
            method = getattr(self, _METHOD_NAMES[type(statement)], None)
            if method is None:
                continue
            jump: Jump = method(statement, scope)
            if jump:
                return jump
        return None

    def run_Expr(self, node: ast.Expr, scope: Scope) -> None:
        if not isinstance(node.value, ast.Constant) and not _only_prints(node.value):
            self.evaluate(node.value, scope)

    def run_Assert(self, node: ast.Assert, scope: Scope) -> None:
        source = scope.module.source(node.test)
        # Only a call in the assertion can matter.
        if "(" not in source:
            return
        # `missing-file` excuses a file whose existence a test asks about. It must not excuse one that a test asserts.
        if "exists" in source or "is_file" in source:
            return
        self.evaluate(node.test, scope)

    def run_Import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        for name, dotted_name in imported_names(node):
            imported = Imported(dotted_name, scope.module.path)
            if name == "*":
                # A module may have several of these, so each gets a key of its own, such as `helpers.*`.
                scope.names[dotted_name] = imported
            else:
                scope.names[name] = imported

    run_ImportFrom = run_Import

    def run_FunctionDef(self, node: FunctionNode, scope: Scope) -> None:
        scope.names[node.name] = Function(node, scope)

    run_AsyncFunctionDef = run_FunctionDef

    def run_ClassDef(self, node: ast.ClassDef, scope: Scope) -> None:
        class_scope = Scope(scope.module, scope)
        new_class = Class(node, class_scope, self.evaluate_all(node.bases, scope))
        scope.names[node.name] = new_class
        self.run_block(node.body, class_scope)
        for name, member in class_scope.names.items():
            if isinstance(member, Function):
                # The body of a method sees the names around its class, and not the names in its class.
                class_scope.names[name] = Function(member.node, scope, owner=new_class)

    def run_Return(self, node: ast.Return, scope: Scope) -> Jump:
        scope.results.append(self.evaluate_optional(node.value, scope))
        return node

    def run_Break(self, node: ast.Break | ast.Continue, scope: Scope) -> Jump:
        return node

    run_Continue = run_Break

    def run_Raise(self, node: ast.Raise, scope: Scope) -> None:
        raise HaltError

    def run_If(self, node: ast.If, scope: Scope) -> Jump:
        condition = self.evaluate(node.test, scope)
        truth = truth_of(condition)
        if truth is None:
            return self._run_undecided([node.body, node.orelse], scope, counts_cards=depends_on_card_count(condition))
        if truth:
            return self.run_block(node.body, scope)
        return self.run_block(node.orelse, scope)

    def run_Match(self, node: ast.Match, scope: Scope) -> Jump:
        bodies = [case.body for case in node.cases]
        # The empty branch stands for no match.
        return self._run_undecided([*bodies, []], scope)

    def run_While(self, node: ast.While, scope: Scope) -> None:
        self._run_once_or_never(node.body, scope)

    def run_For(self, node: ast.For | ast.AsyncFor, scope: Scope) -> Jump:
        items = items_of(self.evaluate(node.iter, scope))
        known_items = [item for item in items if item is not REST]
        if items and not known_items:
            self.assign(node.target, UNKNOWN, scope)
            self._run_once_or_never(node.body, scope)
        for item in known_items:
            self.assign(node.target, item, scope)
            jump = self.run_block(node.body, scope)
            if isinstance(jump, ast.Return):
                return jump
            if isinstance(jump, ast.Break):
                break
        return None

    run_AsyncFor = run_For

    def run_Try(self, node: ast.Try, scope: Scope) -> Jump:
        """Run all but the handlers, which run only if something fails."""
        try:
            return self.run_block([*node.body, *node.orelse], scope)
        except HaltError:
            if not node.handlers:
                raise
            return None
        finally:
            with self.nested_context(is_cleanup=True), contextlib.suppress(HaltError):
                self.run_block(node.finalbody, scope)

    def _run_once_or_never(self, body: list[ast.stmt], scope: Scope) -> None:
        """Run the body of a loop whose number of rounds is unknown."""
        self._run_undecided([body, []], scope)

    def _run_undecided(self, branches: list[list[ast.stmt]], scope: Scope, *, counts_cards: bool = False) -> Jump:
        """Run each of several branches from the same start, and merge the names that they leave."""
        if counts_cards:
            self.recorder.trace.counts_cards = True
        # A branch that ends in `raise` only guards against bad input. If one other branch remains, that one is certain.
        branches = [branch for branch in branches if not branch or not isinstance(branch[-1], ast.Raise)]
        if len(branches) == 1 and not counts_cards:
            return self.run_block(branches[0], scope)

        outer_names = scope.names
        outer_context = self.recorder.context
        is_optional = outer_context.is_optional or counts_cards
        names_by_branch = []
        jumps = []
        for branch in branches:
            scope.names = dict(outer_names)
            tokens = (*outer_context.branches, object())
            with self.nested_context(branches=tokens, is_optional=is_optional), contextlib.suppress(HaltError):
                jump = self.run_block(branch, scope)
                jumps.append(jump)
                if not isinstance(jump, ast.Return):
                    names_by_branch.append(scope.names)
        scope.names = outer_names
        scope.names.update(_merge_names(names_by_branch))

        if not jumps:
            # Every branch has raised or skipped.
            raise HaltError
        if all(jumps):
            return jumps[0]
        return None


def _merge_names(names_by_branch: list[dict[str, Any]]) -> dict[str, Any]:
    values_by_name: dict[str, list[Any]] = {}
    for names in names_by_branch:
        for name, value in names.items():
            values_by_name.setdefault(name, []).append(value)
    return {name: functools.reduce(merge, values) for name, values in values_by_name.items()}


def _only_prints(node: ast.expr) -> bool:
    """Tell whether this is a call of `print` or of a logger's method, and none of its arguments is a call."""
    if not isinstance(node, ast.Call):
        return False
    if any(isinstance(argument, ast.Call) for argument in node.args):
        return False
    callee = node.func
    if isinstance(callee, ast.Attribute):
        callee = callee.value
    return isinstance(callee, ast.Name) and callee.id in OUTPUT_NAMES
