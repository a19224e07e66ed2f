"""Find the keys of a dict that a function fills, and then gives to a call with `**`."""

import ast
import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cardlane.checks.python.modules import FunctionNode, statements_in_scope
from cardlane.upgrade.analysis.model.branches import Runs, split_into_branches
from cardlane.upgrade.analysis.model.scopes import Scope, path_of, text_of
from cardlane.upgrade.analysis.model.signatures import Arguments, read_arguments
from cardlane.upgrade.analysis.model.world import World


class _Keys(NamedTuple):
    """The keys that a dict may have."""

    names: tuple[str, ...] = ()
    # False if it may have others.
    is_complete: bool = False


def read_all_arguments(world: World, scope: Scope, call: ast.Call) -> Arguments:
    """Return the arguments of a call, with the keys of its dicts among the keywords."""
    arguments = read_arguments(call)
    if not arguments.has_more_keywords:
        return arguments
    dicts = [_read_dict(world, scope, keyword.value) for keyword in call.keywords if keyword.arg is None]
    names = [name for keys in dicts for name in keys.names if name not in arguments.keywords]
    is_complete = all(keys.is_complete for keys in dicts)
    if not names and not is_complete:
        return arguments
    keywords = (*arguments.keywords, *dict.fromkeys(names))
    return dataclasses.replace(arguments, keywords=keywords, has_more_keywords=not is_complete, is_certain=False)


def _read_dict(world: World, scope: Scope, node: ast.expr) -> _Keys:
    if not isinstance(node, ast.Name) or not isinstance(scope.node, FunctionNode):
        return _read_display(node) or _Keys()
    name = node.id
    text = scope.module.source(scope.node)
    if re.search(rf"\b{name}\.(pop|clear)|\bdel +{name}\b", text):
        return _Keys()

    parts = []
    is_made_here = False
    # How often the name stands where we know what it means. Any other use may add keys.
    known_uses = len(re.findall(rf"\*\*{name}\b", text))
    for statement, runs in _list_statements_above(world, scope, scope.node.body, node.lineno):
        target, added = _read_change(statement, name)
        if target is None:
            continue
        known_uses += 1
        if runs is Runs.NEVER:
            continue
        if isinstance(target, ast.Name):
            if added is None:
                return _Keys()
            is_made_here = True
        parts.append(added if added and runs is not Runs.UNDECIDED else _Keys())
    is_complete = is_made_here and known_uses == len(re.findall(rf"\b{name}\b", text))
    return _join([*parts, _Keys((), is_complete)])


def _list_statements_above(
    world: World, scope: Scope, block: Sequence[ast.stmt], line: int, runs: Runs = Runs.ALWAYS
) -> Iterator[tuple[ast.stmt, Runs]]:
    """Yield the statements that start above a line, each with what the guards around it say."""
    for statement in block:
        if statement.lineno >= line:
            return
        if runs in (Runs.NEVER, Runs.UNDECIDED):
            yield from ((inner, runs) for inner in statements_in_scope([statement]))
        elif isinstance(statement, ast.If | ast.Try):
            for branch in split_into_branches(world, scope, statement):
                yield from _list_statements_above(world, scope, branch.block, line, branch.runs)
        elif isinstance(statement, ast.With | ast.AsyncWith | ast.For | ast.AsyncFor | ast.While):
            yield from _list_statements_above(world, scope, statement.body, line)
        else:
            yield statement, runs


def _read_change(statement: ast.stmt, name: str) -> tuple[ast.expr | None, _Keys | None]:
    """Return the expression through which a statement changes a dict, and the keys that it adds if they are known."""
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
        if path_of(target) == name:
            return target, _read_display(statement.value)
        if isinstance(target, ast.Subscript) and path_of(target.value) == name:
            return target, _read_keys([target.slice])
    elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        call = statement.value
        if path_of(call.func) == f"{name}.update":
            return call, _read_dict_arguments(call)
        if path_of(call.func) == f"{name}.setdefault":
            return call, _read_keys(call.args[:1])
    return None, None


def _read_display(node: ast.expr) -> _Keys | None:
    """Read `{"a": 1}` or `dict(a=1)`."""
    if isinstance(node, ast.Dict):
        return _read_keys(node.keys)
    if isinstance(node, ast.Call) and path_of(node.func) == "dict":
        return _read_dict_arguments(node)
    return None


def _read_dict_arguments(call: ast.Call) -> _Keys:
    arguments = read_arguments(call)
    others = [_read_display(argument) or _Keys() for argument in call.args]
    return _join([*others, _Keys(arguments.keywords, not arguments.has_more_keywords)])


def _read_keys(nodes: Sequence[ast.expr | None]) -> _Keys:
    names = tuple(filter(None, map(text_of, nodes)))
    return _Keys(names, len(names) == len(nodes))


def _join(parts: Sequence[_Keys]) -> _Keys:
    return _Keys(tuple(name for part in parts for name in part.names), all(part.is_complete for part in parts))
