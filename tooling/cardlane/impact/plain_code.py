"""Recognize code that only binds a name when its module is imported. Any other code may do anything."""

import ast
import builtins
from collections.abc import Iterator

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef

# These wrap a function, and register it nowhere. Each is the last part of a dotted name.
PLAIN_DECORATORS = frozenset(
    [
        *("staticmethod", "classmethod", "property", "setter", "getter", "deleter", "abstractmethod"),
        *("cache", "lru_cache", "cached_property", "contextmanager", "asynccontextmanager"),
        *("overload", "override", "final", "no_grad", "inference_mode"),
    ]
)
CONTAINER_TYPES = frozenset(["dict", "frozenset", "list", "set", "tuple"])


def dotted_name(node: ast.AST) -> str | None:
    """Return `a.b.c` for such an expression, and None for any other."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    if not isinstance(node, ast.Name):
        return None
    return ".".join([node.id, *reversed(parts)])


def name_decorator(decorator: ast.expr) -> str:
    """Return a decorator's dotted name, without its arguments. It is empty if the decorator has no such name."""
    while isinstance(decorator, ast.Call):
        decorator = decorator.func
    return dotted_name(decorator) or ""


def is_definition(statement: ast.stmt) -> bool:
    """Tell whether a statement binds its names whenever it runs."""
    if isinstance(statement, ast.AnnAssign):
        return statement.value is not None
    return isinstance(statement, FunctionNode | ast.ClassDef | ast.Assign)


def is_plain_value(node: ast.expr) -> bool:
    """Tell whether an expression only puts literals and names together."""
    match node:
        case ast.Constant() | ast.Name():
            return True
        case ast.Attribute():
            return dotted_name(node) is not None
        case ast.Tuple() | ast.List():
            return all(map(is_plain_value, node.elts))
        case ast.Set():
            return all(map(_is_plain_key, node.elts))
        case ast.Dict():
            return all(map(_is_plain_key, node.keys)) and all(map(is_plain_value, node.values))
        case ast.Lambda():
            return all(map(is_plain_value, _list_defaults(node.args)))
        case ast.Call(func=ast.Name(id=name), args=[], keywords=[]):
            return name in CONTAINER_TYPES
        case ast.Call(func=ast.Name(id="frozenset"), args=[ast.Set() | ast.Tuple() | ast.List() as items], keywords=[]):
            return all(map(_is_plain_key, items.elts))
    return _is_number(node)


def _is_plain_key(node: ast.expr | None) -> bool:
    if isinstance(node, ast.Tuple):
        return all(map(_is_plain_key, node.elts))
    return isinstance(node, ast.Constant | ast.Attribute) and is_plain_value(node)


def _is_number(node: ast.expr) -> bool:
    """Tell whether an expression is arithmetic on literals that can't fail, such as `4 * 1024`."""
    match node:
        case ast.Constant(value=int() | float()):
            return True
        case ast.UnaryOp(op=ast.USub()):
            return _is_number(node.operand)
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult()):
            return _is_number(node.left) and _is_number(node.right)
        case ast.BinOp(left=ast.Constant(value=int()), op=ast.Pow() | ast.LShift(), right=ast.Constant(value=int())):
            return True
    return False


def is_plain_annotation(node: ast.expr) -> bool:
    """Tell whether an annotation only puts types together."""
    match node:
        case ast.Subscript():
            return is_plain_annotation(node.value) and is_plain_annotation(node.slice)
        case ast.Tuple() | ast.List():
            return all(map(is_plain_annotation, node.elts))
        case ast.BinOp(op=ast.BitOr()):
            # `"Later" | None` raises TypeError.
            sides = (node.left, node.right)
            has_text = any(isinstance(side, ast.Constant) and side.value is not None for side in sides)
            return not has_text and all(map(is_plain_annotation, sides))
    return isinstance(node, ast.Constant) or dotted_name(node) is not None


def has_plain_header(function: FunctionNode, *, evaluates_annotations: bool) -> bool:
    """Tell whether a `def` does nothing but make the function."""
    for decorator in function.decorator_list:
        if name_decorator(decorator).rpartition(".")[2] not in PLAIN_DECORATORS:
            return False
        if isinstance(decorator, ast.Call):
            arguments = [*decorator.args, *(keyword.value for keyword in decorator.keywords)]
            if not all(map(is_plain_value, arguments)):
                return False
    if evaluates_annotations and not all(map(is_plain_annotation, _list_annotations(function))):
        return False
    return all(map(is_plain_value, _list_defaults(function.args)))


def list_evaluated_parts(function: FunctionNode, *, evaluates_annotations: bool) -> list[ast.expr]:
    """List the expressions that a `def` evaluates."""
    parts = [*function.decorator_list, *_list_defaults(function.args)]
    if evaluates_annotations:
        parts += _list_annotations(function)
    return parts


def find_lookups(node: ast.AST) -> Iterator[str]:
    """Yield the dotted names that an expression looks up at once. Each lookup may fail."""
    name = dotted_name(node)
    if name:
        yield name
    elif isinstance(node, ast.Lambda):
        for default in _list_defaults(node.args):
            yield from find_lookups(default)
    else:
        yield from _find_operators(node)
        for child in ast.iter_child_nodes(node):
            yield from find_lookups(child)


def _find_operators(node: ast.AST) -> Iterator[str]:
    """Yield `Box.__getitem__` for `Box[int]`, and `Lock.__or__` for `Lock | None`. Not every name allows these."""
    if isinstance(node, ast.Subscript) and dotted_name(node.value) not in (None, "type", *CONTAINER_TYPES):
        yield f"{dotted_name(node.value)}.__getitem__"
    if isinstance(node, ast.BinOp):
        for name in filter(None, map(dotted_name, (node.left, node.right))):
            if not isinstance(getattr(builtins, name, None), type):
                yield f"{name}.__or__"


def _list_defaults(arguments: ast.arguments) -> list[ast.expr]:
    return [default for default in (*arguments.defaults, *arguments.kw_defaults) if default]


def _list_annotations(function: FunctionNode) -> list[ast.expr]:
    arguments = function.args
    parameters = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg]
    annotations = [parameter.annotation for parameter in parameters if parameter]
    return [annotation for annotation in (*annotations, function.returns) if annotation]
