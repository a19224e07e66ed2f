"""Run the statements that store a value or delete one."""

import ast
from typing import Any

from cardlane.checks.interpreter import operators
from cardlane.checks.interpreter.expressions import ExpressionEvaluator
from cardlane.checks.interpreter.objects import FilePath, Instance, Scope
from cardlane.checks.interpreter.operators import check_size, entries_of, items_of, key_of
from cardlane.checks.interpreter.recorder import OS_ENVIRON
from cardlane.checks.values import REST, UNKNOWN, Located, is_complete, name_of, with_location_of


class AssignmentRunner(ExpressionEvaluator):
    def run_Assign(self, node: ast.Assign, scope: Scope) -> None:
        value = self.evaluate(node.value, scope)
        for target in node.targets:
            self.assign(target, value, scope)

    def run_AnnAssign(self, node: ast.AnnAssign, scope: Scope) -> None:
        if node.value:
            self.assign(node.target, self.evaluate(node.value, scope), scope)

    def run_AugAssign(self, node: ast.AugAssign, scope: Scope) -> None:
        left = self.evaluate(node.target, scope)
        right = self.evaluate(node.value, scope)
        location = scope.module.location_of(node)
        if isinstance(left, list) and isinstance(node.op, ast.Add):
            left.extend(self.tag_with_branch(items_of(right)))
            check_size(left)
        elif name_of(left) == OS_ENVIRON:
            for name, value in entries_of(right).items():
                self.recorder.record_write(name, value, location)
        else:
            self.assign(node.target, operators.apply_binary(type(node.op), left, right, location), scope)

    def run_Delete(self, node: ast.Delete, scope: Scope) -> None:
        for target in node.targets:
            if not isinstance(target, ast.Subscript):
                continue
            container = self.evaluate(target.value, scope)
            key = self.evaluate(target.slice, scope)
            if isinstance(container, dict):
                container.pop(key_of(key), None)
            elif isinstance(container, list):
                container[:] = [REST]
            elif name_of(container) == OS_ENVIRON:
                self.recorder.record_write(key, None, scope.module.location_of(target))

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            scope.names[target.id] = value
        elif isinstance(target, ast.Starred):
            self.assign(target.value, UNKNOWN, scope)
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target.elts, value, scope)
        elif isinstance(target, ast.Attribute):
            owner = self.evaluate(target.value, scope)
            if isinstance(owner, Instance):
                owner.attributes[target.attr] = self.tag_with_branch(value)
        elif isinstance(target, ast.Subscript):
            self._set_item(target, value, scope)

    def tag_with_branch(self, value: Any) -> Any:
        """Prepare a value for a list, a dict or an object, by noting on it the undecided branch that stores it.

        Names are merged when a branch ends. But all branches share a container, so it keeps what any of them stored.
        """
        branches = self.recorder.context.branches
        if not branches:
            return value
        branch = branches[-1]
        if isinstance(value, dict):
            return {key: _tag(item, branch) for key, item in value.items()}
        if isinstance(value, list):
            return [_tag(item, branch) for item in value]
        return _tag(value, branch)

    def _unpack(self, targets: list[ast.expr], value: Any, scope: Scope) -> None:
        if is_complete(value) and len(value) == len(targets):
            items = items_of(value)
        else:
            items = [UNKNOWN] * len(targets)
        for target, item in zip(targets, items, strict=True):
            self.assign(target, item, scope)

    def _set_item(self, target: ast.Subscript, value: Any, scope: Scope) -> None:
        container = self.evaluate(target.value, scope)
        key = self.evaluate(target.slice, scope)
        if isinstance(container, dict):
            container[key_of(key)] = self.tag_with_branch(value)
        elif isinstance(container, list):
            if is_complete(container) and isinstance(key, int) and -len(container) <= key < len(container):
                container[key] = self.tag_with_branch(value)
            else:
                # Any item may have changed.
                container[:] = [REST]
        elif name_of(container) == OS_ENVIRON:
            self.recorder.record_assignment(key, value, scope.module.location_of(target))


def _tag(value: Any, branch: object) -> Any:
    # The copy of a path would be a plain text.
    if not isinstance(value, Located) or isinstance(value, FilePath):
        return value
    copy = with_location_of(value, value)
    copy.branch = branch
    return copy
