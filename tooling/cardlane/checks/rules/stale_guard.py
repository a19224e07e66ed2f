"""Report a version guard that names a version which the project no longer supports."""

import ast
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from cardlane.checks.analysis.versions import Supported, find_supported, versions_in
from cardlane.checks.context import CheckContext
from cardlane.checks.python.modules import Module, assigned_values, last_name, may_span_any
from cardlane.checks.rule import make_finding
from cardlane.checks.values import Location
from cardlane.findings import Finding
from cardlane.vllm_ascend_project.conventions import VERSION_GUARD_SUFFIX

if TYPE_CHECKING:
    from packaging.version import Version

RULE = "stale-guard"
_GUARD_CALL = f"{VERSION_GUARD_SUFFIX}(".encode()
_GUARD_SIGN = re.compile(rf"{VERSION_GUARD_SUFFIX}\(|\.__version__ *[=!]=")


class _Guard(NamedTuple):
    location: Location
    package: str
    # The version as the code writes it.
    text: str
    version: "Version"


def check(context: CheckContext) -> Iterator[Finding]:
    supported_by_package: dict[str, Supported] = {}
    for guard in _find_all_guards(context):
        if guard.package not in supported_by_package:
            supported_by_package[guard.package] = find_supported(context, guard.package)
        supported = supported_by_package[guard.package]
        if not supported.versions:
            context.project_files.note(guard.location, f"which versions of {guard.package} the project supports")
        elif supported.has_dropped(guard.version):
            listing = ", ".join(map(str, sorted(supported.versions)))
            cause = f"is no longer supported: the project has {listing}"
            cure = "Remove the guard, and the branch that no longer runs"
            yield make_finding(RULE, guard.location, f"{guard.package} {guard.text}", cause, cure)


def _find_all_guards(context: CheckContext) -> Iterator[_Guard]:
    for path in context.chosen_files:
        if not path.endswith(".py"):
            continue
        # Most files have no guard, and a search is far quicker than a parse.
        content = context.project_files.content(path) or b""
        if _GUARD_CALL not in content and b".__version__" not in content:
            continue
        module = context.modules.get(path)
        if module:
            yield from _find_guards(module)


def _find_guards(module: Module) -> Iterator[_Guard]:
    constants = assigned_values(module.syntax.body)
    for node in _candidate_nodes(module):
        comparison = _read_comparison(module, node)
        if comparison is None:
            continue
        package, operand = comparison
        if isinstance(operand, ast.Name):
            operand = constants.get(operand.id, operand)
        if isinstance(operand, ast.Constant) and isinstance(operand.value, str):
            versions = versions_in(operand.value)
            if versions:
                yield _Guard(module.location_of(node), package, operand.value, versions[0])


def _candidate_nodes(module: Module) -> Iterator[ast.Call | ast.Compare]:
    """Yield the calls and the comparisons on the lines that look like a guard."""
    guard_lines = [number for number, line in enumerate(module.lines, 1) if _GUARD_SIGN.search(line)]
    if not guard_lines:
        return
    pending: list[ast.AST] = [module.syntax]
    while pending:
        node = pending.pop()
        if _tests_or_defines_a_guard(module, node):
            continue
        if isinstance(node, ast.Call | ast.Compare):
            yield node
        pending += [child for child in ast.iter_child_nodes(node) if may_span_any(child, guard_lines)]


def _tests_or_defines_a_guard(module: Module, node: ast.AST) -> bool:
    """Tell whether a node is an assertion, or a function with the guard in its name."""
    if isinstance(node, ast.Call):
        return last_name(module.dotted_name(node)).startswith("assert")
    if isinstance(node, ast.FunctionDef):
        return VERSION_GUARD_SUFFIX.lstrip("_") in node.name
    return isinstance(node, ast.Assert)


def _read_comparison(module: Module, node: ast.Call | ast.Compare) -> tuple[str, ast.expr] | None:
    """Return the package whose version a node compares, and the expression that it is compared with."""
    if isinstance(node, ast.Call):
        name = last_name(module.dotted_name(node))
        if name.endswith(VERSION_GUARD_SUFFIX) and node.args:
            return name.removesuffix(VERSION_GUARD_SUFFIX).lstrip("_"), node.args[0]
    elif isinstance(node.ops[0], ast.Eq | ast.NotEq):
        package, _, attribute = module.dotted_name(node.left).partition(".")
        if attribute == "__version__":
            return package, node.comparators[0]
    return None
