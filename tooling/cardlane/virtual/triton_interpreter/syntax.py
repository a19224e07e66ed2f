"""Rewrite a kernel so that Python runs it with the meaning that Triton's compiler gives it.

In a compiled kernel, a number that is assigned or counted is a tensor. `and`, `or`, `not`, `min` and `max` work on
each element of a block, where Python would silently choose one operand.
"""

import ast
import functools
import inspect
import textwrap
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any

import triton.language as tl

from .shortcuts import count_in_tensors
from .values import Tensor, to_tensor, unwrap

Function = Callable[..., Any]


def parse(function: Function) -> ast.FunctionDef:
    """Return a function's syntax tree without its decorators, with the line numbers of its file."""
    lines, first_line = inspect.getsourcelines(function)
    definition = ast.parse(textwrap.dedent("".join(lines))).body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.decorator_list = []
    return ast.increment_lineno(definition, first_line - 1)


@functools.cache
def rewrite(function: Any) -> Function:
    """Return the function to run for a kernel or a helper of one."""
    definition = _Rewriter().visit(parse(function))
    cells = {name: CellType(helper) for name, helper in _HELPERS.items() if name not in function.__globals__}
    cells.update(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    # Inside a function that takes these names, the kernel finds them in its closure, and its module stays unchanged.
    module: Any = ast.parse(f"def enclosing({', '.join(cells)}): pass")
    # Under its own name, it would hide a global of that name from itself.
    definition.name = f"<{definition.name}>"
    module.body[0].body = [definition]
    code = compile(ast.fix_missing_locations(module), function.__code__.co_filename, "exec")
    code = _find_code(_find_code(code, "enclosing"), definition.name).replace(co_name=function.__name__)
    closure = tuple(cells[name] for name in code.co_freevars)
    return FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)


def _find_code(outer: CodeType, name: str) -> CodeType:
    return next(item for item in outer.co_consts if isinstance(item, CodeType) and item.co_name == name)


class _Rewriter(ast.NodeTransformer):
    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.targets[0], ast.Tuple):
            node.value = _make_call("_to_tensors_", [node.value], node.value)
        else:
            node.value = _make_call("_to_tensor_", [node.value], node.value)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        no_parameters = ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])
        operands: list[ast.expr] = [ast.Lambda(no_parameters, value) for value in node.values]
        return _make_call("_combine_", [ast.Constant(isinstance(node.op, ast.Or)), *operands], node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not):
            return _make_call("_negate_", [node.operand], node)
        return node


def _make_call(helper: str, arguments: list[ast.expr], place: ast.AST) -> ast.Call:
    return ast.copy_location(ast.Call(ast.Name(helper, ast.Load()), arguments, []), place)


def _to_tensors(values: Any) -> list[Any]:
    return [to_tensor(value) for value in values]


def _combine(is_or: bool, *operands: Function) -> Any:
    """Compute `or` or `and`. Only a constant can decide the result before all operands are known."""
    result = None
    for evaluate in operands:
        value = evaluate()
        if type(value) is not Tensor:
            if bool(value) == is_or:
                return value
        elif result is None:
            result = value
        elif is_or:
            result = result.to(tl.int1) | value.to(tl.int1)
        else:
            result = result.to(tl.int1) & value.to(tl.int1)
    if result is None:
        return value
    return result


def _negate(value: Any) -> Any:
    if type(value) is Tensor:
        return value == 0
    return not value


def _choose(of_numbers: Function, name_in_triton: str, *operands: Any, **options: Any) -> Any:
    if any(type(operand) is Tensor for operand in operands):
        return functools.reduce(functools.partial(getattr(tl, name_in_triton), **options), operands)
    return of_numbers(map(unwrap, operands))


_HELPERS: dict[str, Function] = {
    "_to_tensor_": to_tensor,
    "_to_tensors_": _to_tensors,
    "_combine_": _combine,
    "_negate_": _negate,
    "range": count_in_tensors,
    "min": functools.partial(_choose, min, "minimum"),
    "max": functools.partial(_choose, max, "maximum"),
}
