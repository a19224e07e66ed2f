"""Find the names that a module provides through its `__getattr__`."""

import ast
import re
from typing import NamedTuple

from cardlane.checks.python.modules import FunctionNode, Module, assigned_values
from cardlane.upgrade.analysis.model.scopes import code_of, positional_parameters, text_of


class LazyNames(NamedTuple):
    # The line of each name.
    lines: dict[str, int]
    # The module's variables that list these names.
    tables: list[str]


def read_lazy_names(module: Module, function: FunctionNode) -> LazyNames | None:
    """Read a `__getattr__` that tests its argument against texts and tables, and then raises. Else return None."""
    parameters = positional_parameters(function)
    if not parameters:
        return None
    names = LazyNames({}, [])
    pending = list(code_of(function))
    while pending:
        statement = pending.pop(0)
        if isinstance(statement, ast.Raise):
            return names
        if isinstance(statement, ast.Import | ast.ImportFrom | ast.Global):
            continue
        if not isinstance(statement, ast.If) or not _read_test(module, statement.test, parameters[0].arg, names):
            return None
        assert isinstance(statement.test, ast.Compare)
        if isinstance(statement.test.ops[0], ast.NotIn | ast.NotEq):
            pending = list(statement.body)
        else:
            pending = [*statement.orelse, *pending]
    return None


def _read_test(module: Module, test: ast.expr, parameter: str, names: LazyNames) -> bool:
    """Add the names with which a condition compares the parameter. Tell whether they are all known."""
    if not isinstance(test, ast.Compare) or not isinstance(test.left, ast.Name) or test.left.id != parameter:
        return False
    operand = test.comparators[0]
    if isinstance(operand, ast.Name):
        if _is_changed_later(module, operand.id):
            return False
        names.tables.append(operand.id)
        operand = assigned_values(module.syntax.body).get(operand.id, operand)

    entries: list[ast.expr | None] = [operand]
    if isinstance(operand, ast.Dict):
        entries = list(operand.keys)
    elif isinstance(operand, ast.List | ast.Set | ast.Tuple):
        entries = list(operand.elts)
    for entry in entries:
        name = text_of(entry)
        if entry is None or name is None:
            return False
        names.lines[name] = entry.lineno
    return True


def _is_changed_later(module: Module, table: str) -> bool:
    change = rf"\b{table}(\[.*\] *=[^=]|\.(update|setdefault|add|append|extend)\(| *[|+]=)"
    return re.search(change, module.text) is not None
