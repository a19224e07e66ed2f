"""Learn about a project's own card markers from the conftest functions that read them."""

import ast
from collections.abc import Iterator

from cardlane.agent.card_words import COUNT_SIGN
from cardlane.checks.python.modules import FunctionNode, Module, assignments_in, last_name

MARKER_GETTERS = ("get_closest_marker", "iter_markers")
ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def find_default(conftest: Module, marker: str) -> int | None:
    """Return the size that a conftest assumes for a bare marker, as in `marker.args[0] if marker.args else 2`."""
    if marker not in conftest.text:
        return None
    defaults: list[int] = []
    for function in _list_functions(conftest):
        holders = _find_holders(conftest, function, marker)
        for node in ast.walk(function):
            defaults += _list_fallbacks(node, holders)
    return max(defaults, default=None)


def find_card_markers(conftest: Module) -> list[str]:
    """Return the markers whose argument a conftest compares with the number of cards."""
    if not COUNT_SIGN.search(conftest.text):
        return []
    global_counts = _find_counts(conftest, conftest.syntax, set())
    markers = []
    for function in _list_functions(conftest):
        counts = _find_counts(conftest, function, global_counts)
        for marker in _list_markers_read(conftest, function):
            wanted = _spread(function, _find_holders(conftest, function, marker))
            if any(_compares(node, wanted, counts) for node in ast.walk(function)):
                markers.append(marker)
    return markers


def _list_functions(module: Module) -> list[FunctionNode]:
    return [node for node in ast.walk(module.syntax) if isinstance(node, FunctionNode)]


def _list_markers_read(module: Module, code: ast.AST) -> Iterator[str]:
    for node in ast.walk(code):
        if isinstance(node, ast.Call) and last_name(module.dotted_name(node)) in MARKER_GETTERS:
            for argument in (*node.args, *(keyword.value for keyword in node.keywords)):
                if isinstance(argument, ast.Constant) and isinstance(argument.value, str):
                    yield argument.value


def _list_bindings(code: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Yield each name that an assignment or a loop binds, with the expression that its value comes from."""
    for node in ast.walk(code):
        if isinstance(node, ast.NamedExpr):
            yield node.target.id, node.value
        elif isinstance(node, ast.For | ast.comprehension) and isinstance(node.target, ast.Name):
            yield node.target.id, node.iter
        elif isinstance(node, ast.stmt):
            yield from assignments_in(node)


def _find_holders(module: Module, function: FunctionNode, marker: str) -> set[str]:
    """Return the variables in which a function keeps a marker."""
    return {name for name, value in _list_bindings(function) if marker in _list_markers_read(module, value)}


def _find_counts(module: Module, code: ast.Module | FunctionNode, known: set[str]) -> set[str]:
    """Return the variables and functions in some code whose value comes from the number of cards."""
    counts = set(known)
    for statement in code.body:
        if not isinstance(statement, FunctionNode):
            counts.update(name for name, value in _list_bindings(statement) if COUNT_SIGN.search(ast.unparse(value)))
        elif COUNT_SIGN.search(module.source(statement)):
            counts.add(statement.name)
    if isinstance(code, ast.Module):
        return counts
    return _spread(code, counts)


def _spread(function: FunctionNode, names: set[str]) -> set[str]:
    """Return the names, and the variables that a function computes from them."""
    spread = set(names)
    for name, value in sorted(_list_bindings(function), key=lambda binding: binding[1].lineno):
        if _uses(value, spread):
            spread.add(name)
    return spread


def _uses(code: ast.AST, names: set[str]) -> bool:
    return any(isinstance(node, ast.Name) and node.id in names for node in ast.walk(code))


def _compares(node: ast.AST, wanted: set[str], counts: set[str]) -> bool:
    if not isinstance(node, ast.Compare) or not isinstance(node.ops[0], ORDERINGS):
        return False
    return _uses(node, wanted) and (_uses(node, counts) or COUNT_SIGN.search(ast.unparse(node)) is not None)


def _list_fallbacks(node: ast.AST, holders: set[str]) -> list[int]:
    """List the numbers that one piece of code takes where the marker has no argument."""
    candidates: list[ast.expr] = []
    if isinstance(node, ast.IfExp) and _reads_arguments(node.test, holders):
        candidates = [node.body, node.orelse]
    elif isinstance(node, ast.If) and _reads_arguments(node.test, holders):
        candidates = [value for statement in (*node.body, *node.orelse) for _, value in assignments_in(statement)]
    elif isinstance(node, ast.BoolOp) and _reads_arguments(node.values[0], holders):
        # As in `(marker.args or [2])[0]`.
        candidates = getattr(node.values[-1], "elts", node.values[-1:])
    elif isinstance(node, ast.Call) and len(node.args) == 2 and _reads_arguments(node, holders):
        # As in `marker.kwargs.get("n", 2)` and `next(iter(marker.args), 2)`.
        candidates = node.args[1:]
    values = [candidate.value for candidate in candidates if isinstance(candidate, ast.Constant)]
    return [value for value in values if type(value) is int]


def _reads_arguments(code: ast.expr, holders: set[str]) -> bool:
    for node in ast.walk(code):
        if isinstance(node, ast.Attribute) and node.attr in ("args", "kwargs") and _uses(node.value, holders):
            return True
    return False
