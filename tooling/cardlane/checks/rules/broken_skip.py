"""A skip that can't do what it says."""

import ast
import re
from collections.abc import Iterator

from cardlane.checks.context import CheckContext
from cardlane.checks.files import make_finding
from cardlane.checks.python.modules import FunctionNode, Module, assignments_in, statements_in_scope
from cardlane.findings import Finding

MARKS = ("pytest.mark.skip", "pytest.mark.skipif")
DECORATORS = (*MARKS, "unittest.skip", "unittest.skipIf", "unittest.skipUnless")
_MISSPELT = re.compile(r"pytest\.(mark\.(skipIf|skip_if|skipUnless|skipunless|skip_unless|skipped|Skip)|skip_?[iI]f)")
# Where, what, why and the cure.
Fault = tuple[ast.expr, str, str, str]


def check(context: CheckContext) -> Iterator[Finding]:
    for module in context.tests:
        if "skip" in module.text.lower():
            for node, subject, cause, cure in _scope(context, module, module.syntax):
                yield make_finding("broken-skip", module.location_of(node), subject, cause, cure)


def _scope(context: CheckContext, module: Module, owner: ast.Module | ast.ClassDef | FunctionNode) -> Iterator[Fault]:
    for statement in statements_in_scope(owner.body):
        if isinstance(statement, FunctionNode | ast.ClassDef):
            for decorator in statement.decorator_list:
                if problem := _as_mark(module, decorator) or _on_helper(context, module, decorator, statement):
                    yield decorator, statement.name, *problem
            if "skip" in module.source(statement).lower():
                yield from _scope(context, module, statement)
        elif isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
            name = module.dotted_name(call)
            if name in DECORATORS:
                yield call, name, "makes a decorator here, and skips nothing", "Call `pytest.skip()` instead"
            elif name == "pytest.skip" and isinstance(owner, ast.Module) and not _allows_module_level(call):
                yield call, name, "outside a test is a collection error", "Pass `allow_module_level=True`"
        for target, value in assignments_in(statement):
            for mark in getattr(value, "elts", [value]):
                if target == "pytestmark" and (problem := _as_mark(module, mark)):
                    yield mark, target, *problem
                elif re.fullmatch(r"pytest_marks?|pytestmarks", target) and module.dotted_name(mark) in MARKS:
                    yield mark, target, "is a name that pytest doesn't read", "Call it `pytestmark`"


def _as_mark(module: Module, node: ast.expr) -> tuple[str, str] | None:
    name, args = module.dotted_name(node), getattr(node, "args", [])
    keywords = {keyword.arg for keyword in getattr(node, "keywords", ())}
    if name == "pytest.skip":
        return "has `pytest.skip()` for a mark, which stops the collection of the whole file", "Use `pytest.mark.skip`"
    if _MISSPELT.fullmatch(name):
        return f"has `{name}`, which pytest doesn't know", "Use `pytest.mark.skip` or `pytest.mark.skipif`"
    if name == MARKS[0] and (
        len(args) + len(keywords) > 1 or keywords - {"reason", None} or (args and _is_condition(args[0]))
    ):
        return "gives `pytest.mark.skip` a condition, which it doesn't take", "Use `pytest.mark.skipif`"
    if name == MARKS[1] and args:
        if isinstance(text := getattr(args[0], "value", None), str) and isinstance(args[0], ast.Constant):
            return (
                None
                if _is_expression(text)
                else ("gives `skipif` a reason for its condition", "Use `pytest.mark.skip`")
            )
        if any(isinstance(it, FunctionNode) and it.name == getattr(args[0], "id", "") for it in module.syntax.body):
            return "gives `skipif` a function, which is always true", "Call the function"
        if not keywords and _is_condition(args[0]):
            return "gives `skipif` no `reason=`, which is an error when the test is set up", "Add `reason=`"
    return None


def _on_helper(
    context: CheckContext, module: Module, mark: ast.expr, owner: FunctionNode | ast.ClassDef
) -> tuple[str, str] | None:
    if module.dotted_name(mark) not in MARKS:
        return None
    if isinstance(owner, ast.ClassDef):
        functions = (it for it in owner.body if isinstance(it, FunctionNode))
        is_collected = owner.bases or context.collector.is_test_class(module, owner)
        is_collected = is_collected or any(context.collector.is_test(module, it) for it in functions)
    else:
        is_collected = context.collector.is_test(module, owner)
    return (
        None if is_collected else ("isn't collected by pytest, so its mark skips nothing", "Move the mark to the tests")
    )


def _allows_module_level(call: ast.Call) -> bool:
    return any(keyword.arg in ("allow_module_level", None) for keyword in call.keywords)


def _is_condition(node: ast.expr) -> bool:
    is_flag = isinstance(node, ast.Constant) and isinstance(node.value, bool)
    return is_flag or isinstance(node, ast.Compare | ast.UnaryOp)


def _is_expression(text: str) -> bool:
    try:
        ast.parse(text.strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
