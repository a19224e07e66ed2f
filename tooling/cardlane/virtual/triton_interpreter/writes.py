"""Find from a kernel's source which of its arguments it may write through."""

import ast
from typing import Any

import triton.language as tl

from . import syntax

_WRITERS = ("store", "atomic_")


def find_written_names(function: Any) -> set[str]:
    """Follow assignments back from each store. Too many names cost only copies, so in doubt a name is included."""
    written: set[str] = set()
    assignments = []
    for node in ast.walk(syntax.parse(function)):
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            assignments.append(node)
        elif isinstance(node, ast.Call):
            callee = ast.unparse(node.func)
            if callee.startswith(tuple(f"tl.{writer}" for writer in _WRITERS)) and node.args:
                written |= _find_names(node.args[0])
            elif any(writer in callee for writer in _WRITERS) or not callee.startswith("tl."):
                written |= _find_names_passed(node, function)
    count = -1
    while count != len(written):
        count = len(written)
        for assignment in assignments:
            if _find_names(assignment, ast.Store) & written:
                written |= _find_names(assignment)
    return written


def _find_names_passed(call: ast.Call, function: Any) -> set[str]:
    """Return the names in a call that may write: any but a tensor's method, such as `to`, that doesn't store."""
    if isinstance(call.func, ast.Attribute) and not call.func.attr.startswith(_WRITERS):
        is_in_module = isinstance(call.func.value, ast.Name) and call.func.value.id in function.__globals__
        if not is_in_module and hasattr(tl.tensor, call.func.attr):
            return set()
    return _find_names(call)


def _find_names(tree: ast.AST, context: type[ast.AST] = ast.expr_context) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, context)}
