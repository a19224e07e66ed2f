"""Report a skip that doesn't work as it is written."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from cardlane.checks.context import CheckContext
from cardlane.checks.python.collection import Collector
from cardlane.checks.python.modules import (
    FunctionNode,
    FunctionOrClassNode,
    Module,
    assignments_in,
    statements_in_scope,
)
from cardlane.checks.rule import make_finding
from cardlane.findings import Finding

RULE = "broken-skip"
SKIP_CALL = "pytest.skip"
SKIP_MARK = "pytest.mark.skip"
SKIPIF_MARK = "pytest.mark.skipif"
MARKS = (SKIP_MARK, SKIPIF_MARK)
DECORATORS = (*MARKS, "unittest.skip", "unittest.skipIf", "unittest.skipUnless")
MISSPELT_PYTESTMARK = ("pytest_mark", "pytest_marks", "pytestmarks")
_MISSPELT_MARK = re.compile(
    r"pytest\.(mark\.(skipIf|skip_if|skipUnless|skipunless|skip_unless|skipped|Skip)|skip_?[iI]f)"
)


class _Problem(NamedTuple):
    cause: str
    cure: str


def check(context: CheckContext) -> Iterator[Finding]:
    for module in context.tests:
        if "skip" in module.text.lower():
            yield from _check_scope(context.collector, module, module.syntax)


def _check_scope(collector: Collector, module: Module, scope: ast.Module | FunctionOrClassNode) -> Iterator[Finding]:
    for statement in statements_in_scope(scope.body):
        if isinstance(statement, FunctionOrClassNode):
            yield from _check_definition(collector, module, statement)
        elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            call = statement.value
            problem = _problem_of_statement(module, call, is_module_level=isinstance(scope, ast.Module))
            if problem:
                yield make_finding(RULE, module.location_of(call), module.dotted_name(call), *problem)
        else:
            yield from _check_assignment(module, statement)


def _check_definition(collector: Collector, module: Module, node: FunctionOrClassNode) -> Iterator[Finding]:
    for decorator in node.decorator_list:
        problem = _problem_of_mark(module, decorator)
        if not problem and module.dotted_name(decorator) in MARKS and not _may_be_collected(collector, module, node):
            problem = _Problem("isn't collected by pytest, so its mark skips nothing", "Move the mark to the tests")
        if problem:
            yield make_finding(RULE, module.location_of(decorator), node.name, *problem)
    if "skip" in module.source(node).lower():
        yield from _check_scope(collector, module, node)


def _check_assignment(module: Module, statement: ast.stmt) -> Iterator[Finding]:
    for name, value in assignments_in(statement):
        # The value is one mark, or a list of marks.
        for mark in getattr(value, "elts", [value]):
            problem = None
            if name == "pytestmark":
                problem = _problem_of_mark(module, mark)
            elif name in MISSPELT_PYTESTMARK and module.dotted_name(mark) in MARKS:
                problem = _Problem("is a name that pytest doesn't read", "Rename the variable to `pytestmark`")
            if problem:
                yield make_finding(RULE, module.location_of(mark), name, *problem)


def _problem_of_statement(module: Module, call: ast.Call, *, is_module_level: bool) -> _Problem | None:
    """Check a call that is a statement of its own."""
    name = module.dotted_name(call)
    if name in DECORATORS:
        return _Problem("only makes a decorator here, and skips nothing", "Call `pytest.skip()` instead")
    if name == SKIP_CALL and is_module_level and not _allows_module_level(call):
        return _Problem("outside a test is a collection error", "Pass `allow_module_level=True`")
    return None


def _problem_of_mark(module: Module, mark: ast.expr) -> _Problem | None:
    """Check an expression that is used as a decorator, or in `pytestmark`."""
    name = module.dotted_name(mark)
    if name == SKIP_CALL:
        cause = "uses `pytest.skip()` as a mark, which stops the collection of the whole file"
        return _Problem(cause, "Use `pytest.mark.skip`")
    if _MISSPELT_MARK.fullmatch(name):
        return _Problem(f"uses `{name}`, which pytest doesn't know", "Use `pytest.mark.skip` or `pytest.mark.skipif`")
    if not isinstance(mark, ast.Call):
        return None
    if name == SKIP_MARK and _has_more_than_a_reason(mark):
        return _Problem(
            "gives `pytest.mark.skip` a condition, which that mark doesn't take", "Use `pytest.mark.skipif`"
        )
    if name == SKIPIF_MARK and mark.args:
        return _problem_of_skipif(module, mark)
    return None


def _problem_of_skipif(module: Module, mark: ast.Call) -> _Problem | None:
    condition = mark.args[0]
    if isinstance(condition, ast.Constant) and isinstance(condition.value, str):
        # pytest evaluates a condition that is a text.
        if _is_expression(condition.value):
            return None
        return _Problem("gives `skipif` a reason in place of a condition", "Use `pytest.mark.skip`")
    if _names_a_function(module, condition):
        return _Problem("gives `skipif` a function, which is always true", "Call the function")
    if not mark.keywords and _is_boolean(condition):
        return _Problem("gives `skipif` no `reason=`, which is an error when the test is set up", "Add `reason=`")
    return None


def _may_be_collected(collector: Collector, module: Module, node: FunctionOrClassNode) -> bool:
    if not isinstance(node, ast.ClassDef):
        return collector.is_test(module, node)
    if node.bases or collector.is_test_class(module, node):
        return True
    # A test class may inherit the tests of this class.
    return any(isinstance(member, FunctionNode) and collector.is_test(module, member) for member in node.body)


def _has_more_than_a_reason(mark: ast.Call) -> bool:
    if len(mark.args) + len(mark.keywords) > 1:
        return True
    if mark.args:
        return _is_boolean(mark.args[0])
    # `**keywords` has no name, and may be a reason.
    return any(keyword.arg not in ("reason", None) for keyword in mark.keywords)


def _allows_module_level(call: ast.Call) -> bool:
    return any(keyword.arg in ("allow_module_level", None) for keyword in call.keywords)


def _names_a_function(module: Module, node: ast.expr) -> bool:
    if not isinstance(node, ast.Name):
        return False
    return any(isinstance(statement, FunctionNode) and statement.name == node.id for statement in module.syntax.body)


def _is_boolean(node: ast.expr) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, bool)
    return isinstance(node, ast.Compare | ast.UnaryOp)


def _is_expression(text: str) -> bool:
    try:
        ast.parse(text.strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
