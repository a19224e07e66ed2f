"""Tell whether an expression of pytest's `-k` surely leaves out a test."""

import ast
import functools
import re

_TOKEN = re.compile(r"[()]|[^\s()]+")
_OPERATORS = ("and", "or", "not", "(", ")")
# A longer expression is taken to select every test.
MOST_TOKENS = 500


def deselects(expression: str, node_id: str) -> bool:
    """Tell whether the expression is false for all cases of a test, whatever its marks and parameters are."""
    if not expression:
        return False
    tree = _parse(expression)
    return tree is not None and _evaluate(tree, node_id.lower()) is False


@functools.cache
def _parse(expression: str) -> ast.expr | None:
    """Parse the expression as Python, with each keyword as a string. Return None if pytest would refuse it."""
    tokens = []
    for token in _TOKEN.findall(expression):
        if token in _OPERATORS:
            tokens.append(token)
        else:
            tokens.append(repr(token))
    if len(tokens) > MOST_TOKENS:
        return None
    try:
        return ast.parse(" ".join(tokens), mode="eval").body
    except SyntaxError:
        return None


def _evaluate(node: ast.expr, node_id: str) -> bool | None:
    """Return the value of an expression, or None if that depends on what isn't known."""
    if isinstance(node, ast.Constant):
        return _matches(str(node.value).lower(), node_id)
    if isinstance(node, ast.UnaryOp):
        value = _evaluate(node.operand, node_id)
        if value is None:
            return None
        return not value
    if not isinstance(node, ast.BoolOp):
        return None
    values = [_evaluate(operand, node_id) for operand in node.values]
    deciding_value = isinstance(node.op, ast.Or)
    if deciding_value in values:
        return deciding_value
    if None in values:
        return None
    return not deciding_value


def _matches(keyword: str, node_id: str) -> bool | None:
    # Whether folders count depends on the version of pytest.
    if keyword in node_id.rpartition("/")[2]:
        return True
    # Any other word may be a mark, or the id of a case.
    if re.fullmatch(r"test_\w+", keyword) and keyword not in node_id:
        return False
    return None
