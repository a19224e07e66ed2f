"""Turn a type annotation into the value that it describes."""

import ast
from typing import TYPE_CHECKING

from cardlane.python_source import parse_python
from cardlane.upgrade.analysis.model.bindings import bindings_of
from cardlane.upgrade.analysis.model.scopes import Scope, last_word
from cardlane.upgrade.analysis.model.values import NONE, ClassValue, Container, Instance, Tuple, Value, merge

if TYPE_CHECKING:
    from cardlane.upgrade.analysis.model.world import World

_SEQUENCES = {"list", "set", "frozenset", "deque", "sequence", "iterable", "iterator", "collection", "mutablesequence"}
_MAPPINGS = {"dict", "defaultdict", "ordereddict", "mapping", "mutablemapping"}
# These say something about the type that is their first argument.
_WRAPPERS = {"optional", "final", "classvar", "annotated", "skipvalidation", "initvar"}


def read_annotation(world: "World", node: ast.expr, scope: Scope) -> Value:
    """Return the value that an annotation describes. A union of several types is unknown."""
    if isinstance(node, ast.Constant):
        return _read_constant(world, node, scope)
    if isinstance(node, ast.BinOp):
        return merge(read_annotation(world, side, scope) for side in (node.left, node.right))
    if isinstance(node, ast.Subscript):
        return _read_generic(world, node, scope)
    if last_word(node) == "Self" and scope.enclosing_class:
        return Instance(scope.enclosing_class)
    value = world.evaluator.evaluate(node, scope)
    if isinstance(value, ClassValue) and "TypedDict" not in value.cls.outside_bases:
        return Instance(value.cls)
    if value is None and isinstance(node, ast.Name):
        return _read_type_variable(world, node.id, scope)
    return None


def _read_constant(world: "World", node: ast.Constant, scope: Scope) -> Value:
    if node.value is None:
        return NONE
    if not isinstance(node.value, str):
        return None
    try:
        statements = parse_python(node.value.strip().encode(errors="replace")).body
    except SyntaxError:
        return None
    if statements and isinstance(statements[0], ast.Expr):
        return read_annotation(world, statements[0].value, scope)
    return None


def _read_generic(world: "World", node: ast.Subscript, scope: Scope) -> Value:
    arguments = [node.slice]
    if isinstance(node.slice, ast.Tuple):
        arguments = node.slice.elts
    if not arguments:
        return None
    kind = last_word(node.value).lower()
    if kind in _WRAPPERS:
        return read_annotation(world, arguments[0], scope)
    if kind == "union":
        return merge(read_annotation(world, argument, scope) for argument in arguments)
    if kind == "type":
        instance = read_annotation(world, arguments[0], scope)
        if isinstance(instance, Instance):
            return ClassValue(instance.cls, is_exact=False)
        return None
    is_open_tuple = isinstance(arguments[-1], ast.Constant) and arguments[-1].value is Ellipsis
    if kind in _SEQUENCES or (kind == "tuple" and is_open_tuple):
        return Container(read_annotation(world, arguments[0], scope))
    if kind in _MAPPINGS:
        return Container(read_annotation(world, arguments[-1], scope), is_mapping=True)
    if kind == "tuple":
        return Tuple(tuple(read_annotation(world, argument, scope) for argument in arguments))
    return read_annotation(world, node.value, scope)


def _read_type_variable(world: "World", name: str, scope: Scope) -> Value:
    """Return the bound of a `TypeVar` of the same module."""
    while scope.parent:
        scope = scope.parent
    for binding in bindings_of(world, scope).get(name, []):
        if isinstance(binding.source, ast.Call) and last_word(binding.source) == "TypeVar":
            for keyword in binding.source.keywords:
                if keyword.arg == "bound" and name not in ast.unparse(keyword.value).strip("'\"").split():
                    return read_annotation(world, keyword.value, scope)
    return None
