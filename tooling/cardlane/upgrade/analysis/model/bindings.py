"""Find the names that a module, a class or a function binds."""

import ast
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from cardlane.checks.python.modules import FunctionNode, FunctionOrClassNode, statements_in_scope
from cardlane.upgrade.analysis.model.branches import CERTAIN, Runs, split_into_branches
from cardlane.upgrade.analysis.model.scopes import Binding, ImportNode, Scope

if TYPE_CHECKING:
    from cardlane.upgrade.analysis.model.world import World

_COMPOUND_STATEMENTS = (ast.If, ast.Try)
_BINDS_NOTHING = {ast.Expr, ast.If, ast.Return, ast.Assert, ast.Raise}


def bindings_of(world: "World", scope: Scope) -> dict[str, list[Binding]]:
    """Return the bindings that each name of a scope may have when the scope has run."""
    if scope.bindings is not None:
        return scope.bindings
    # A guard in a module may use the names above it, so the table is in place before it is full.
    scope.bindings = {}
    if isinstance(scope.node, FunctionNode):
        _bind_function(scope, scope.node, scope.bindings)
    else:
        _bind_block(world, scope, scope.node.body, frozenset())
    scope.is_complete = True
    return scope.bindings


def _bind_function(scope: Scope, node: FunctionNode, table: dict[str, list[Binding]]) -> None:
    """Collect all bindings, with no regard to their order. The walker knows which one holds at a statement."""
    for parameter in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
        table[parameter.arg] = [Binding(scope, parameter, annotation=parameter.annotation)]
    for collector in filter(None, (node.args.vararg, node.args.kwarg)):
        table[collector.arg] = [Binding(scope, collector)]
    for statement in statements_in_scope(node.body):
        for name, binding in names_bound_by(scope, statement):
            table.setdefault(name, []).append(binding)


def _bind_block(world: "World", scope: Scope, block: Sequence[ast.stmt], conditions: frozenset[Runs]) -> None:
    for statement in block:
        if isinstance(statement, _COMPOUND_STATEMENTS):
            for branch in split_into_branches(world, scope, statement):
                if branch.runs is Runs.NEVER:
                    _mark_as_guarded(scope, branch.block)
                else:
                    _bind_block(world, scope, branch.block, conditions | {branch.runs})
            continue
        for inner in statements_in_scope([statement]):
            is_certain = inner is statement and conditions <= CERTAIN
            for name, binding in names_bound_by(scope, inner):
                binding.is_for_types = Runs.FOR_TYPES in conditions
                binding.is_guarded = Runs.BY_VERSION in conditions or Runs.UNDECIDED in conditions
                _add(scope, name, binding, replaces=is_certain)


def _mark_as_guarded(scope: Scope, skipped: Sequence[ast.stmt]) -> None:
    """Mark the names that keep their value only because this version skips a block."""
    assert scope.bindings is not None
    for name in names_bound_in(scope, skipped):
        for binding in scope.bindings.get(name, []):
            binding.is_guarded = True


def _add(scope: Scope, name: str, binding: Binding, *, replaces: bool) -> None:
    assert scope.bindings is not None
    earlier = scope.bindings.setdefault(name, [])
    if not _extends_property(binding):
        if replaces and name != "*" and not binding.is_declaration:
            earlier[:] = [other for other in earlier if other.is_declaration]
        earlier.append(binding)
    scope.values_of_names.pop(name, None)


def _extends_property(binding: Binding) -> bool:
    """Tell whether this is the setter or the deleter of a property above it."""
    if not isinstance(binding.node, FunctionNode):
        return False
    own_decorators = (f"{binding.node.name}.setter", f"{binding.node.name}.deleter")
    attributes = [decorator for decorator in binding.node.decorator_list if isinstance(decorator, ast.Attribute)]
    return any(ast.unparse(decorator) in own_decorators for decorator in attributes)


def names_bound_in(scope: Scope, block: Sequence[ast.stmt]) -> set[str]:
    return {name for statement in statements_in_scope(block) for name, _ in names_bound_by(scope, statement)}


def names_bound_by(scope: Scope, statement: ast.stmt) -> Iterator[tuple[str, Binding]]:
    """Yield the plain names that a statement itself binds. The blocks inside it don't count."""
    if type(statement) in _BINDS_NOTHING:
        return
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1 and isinstance(statement.targets[0], ast.Name):
        # The most common statement, without the detour of the general case below.
        yield statement.targets[0].id, Binding(scope, statement, statement.value)
    elif isinstance(statement, FunctionOrClassNode):
        yield statement.name, Binding(scope, statement)
    elif isinstance(statement, ImportNode):
        for alias in statement.names:
            yield alias.asname or alias.name.partition(".")[0], Binding(scope, statement, alias)
    else:
        for target, binding in targets_of(scope, statement):
            if isinstance(target, ast.Name):
                yield target.id, binding


def targets_of(scope: Scope, statement: ast.stmt) -> Iterator[tuple[ast.expr, Binding]]:
    """Yield each name, attribute or item that a statement assigns to."""
    if isinstance(statement, ast.Assign):
        for target in statement.targets:
            yield from _unpack(scope, statement, target, statement.value, ())
    elif isinstance(statement, ast.AnnAssign):
        yield statement.target, Binding(scope, statement, statement.value, statement.annotation)
    elif isinstance(statement, ast.AugAssign):
        yield statement.target, Binding(scope, statement)
    elif isinstance(statement, ast.For | ast.AsyncFor):
        yield from _unpack(scope, statement, statement.target, statement.iter, ())
    elif isinstance(statement, ast.With | ast.AsyncWith):
        for item in statement.items:
            if item.optional_vars:
                yield from _unpack(scope, statement, item.optional_vars, None, ())
    elif type(statement).__name__ == "TypeAlias":
        # Python has this node from 3.12 on.
        yield vars(statement)["name"], Binding(scope, statement)


def _unpack(
    scope: Scope, statement: ast.stmt, target: ast.expr, source: ast.expr | None, positions: tuple[int, ...]
) -> Iterator[tuple[ast.expr, Binding]]:
    if not isinstance(target, ast.Tuple | ast.List):
        yield target, Binding(scope, statement, source, positions=positions)
        return
    for position, part in enumerate(target.elts):
        if isinstance(part, ast.Starred):
            # From here on, the positions aren't known.
            source = None
            part = part.value
        yield from _unpack(scope, statement, part, source, (*positions, position))
