"""Find the skips in a module that apply on every host."""

import ast
from collections import Counter
from dataclasses import dataclass

from cardlane.checks.python.modules import (
    FunctionNode,
    FunctionOrClassNode,
    Module,
    assigned_values,
    assignments_in,
    statements_in_scope,
)
from cardlane.node_id import SEPARATOR

SKIP_MARKS = ("pytest.mark.skip", "unittest.skip")
SKIP_IF_MARKS = ("pytest.mark.skipif", "unittest.skipIf")
SKIP_UNLESS_MARK = "unittest.skipUnless"
SKIP_CALLS = ("pytest.skip", "self.skipTest", "unittest.SkipTest")


@dataclass(frozen=True)
class Skip:
    # The name of the skipped test or class, with the values of a case in brackets. It is empty for a whole module.
    target: str
    line: int
    reason: str
    source: str
    # The lines from a decorator to its `def` or `class` line. It is empty unless that name is unique in the file.
    excerpt: str = ""


def unconditional_skips(module: Module) -> list[Skip]:
    """Return the skips of a module that have no condition, or a constant one that makes them apply."""
    if "skip" not in module.text and "Skip" not in module.text:
        return []
    finder = _SkipFinder(module)
    finder.search_body(module.syntax.body, target="")
    return list(finder.skips.values())


class _SkipFinder:
    def __init__(self, module: Module) -> None:
        # One skip for each node, even if several tests share the node through a list of cases.
        self.skips: dict[ast.expr, Skip] = {}
        self._module = module
        self._constants = assigned_values(module.syntax.body)
        self._excerpts = _excerpts_by_decorator(module)

    def search_body(self, body: list[ast.stmt], target: str) -> None:
        """Search the body of a module or a class."""
        self._search_calls(body, target)
        for statement in body:
            if isinstance(statement, FunctionOrClassNode):
                self._search_definition(statement, target)
            for name, value in assignments_in(statement):
                if name == "pytestmark":
                    self._search_marks(value, target)

    def _search_definition(self, node: FunctionOrClassNode, outer_target: str) -> None:
        target = node.name
        if outer_target:
            target = f"{outer_target}{SEPARATOR}{node.name}"
        for decorator in node.decorator_list:
            self._search_marks(decorator, target)
        if isinstance(node, ast.ClassDef):
            self.search_body(node.body, target)
        else:
            self._search_calls(node.body, target)

    def _search_calls(self, body: list[ast.stmt], target: str) -> None:
        """Add the first call that skips, unless a `return` comes before it."""
        for index, statement in enumerate(body):
            call = _called_or_raised(statement)
            if isinstance(call, ast.Call) and self._module.dotted_name(call) in SKIP_CALLS:
                earlier_statements = statements_in_scope(body[:index])
                if not any(isinstance(earlier, ast.Return) for earlier in earlier_statements):
                    self._add(call, target)
                return

    def _search_marks(self, node: ast.expr, target: str) -> None:
        """Search one mark, or a list of marks."""
        for mark in getattr(node, "elts", [node]):
            if self._always_skips(self._resolve(mark)):
                self._add(mark, target)
            elif isinstance(mark, ast.Call) and self._module.dotted_name(mark) == "pytest.mark.parametrize":
                self._search_cases(mark, target)

    def _search_cases(self, parametrize: ast.Call, target: str) -> None:
        """Search the marks in each `pytest.param(..., marks=...)`."""
        if len(parametrize.args) < 2:
            return
        cases = self._resolve(parametrize.args[1])
        for case in getattr(cases, "elts", ()):
            for keyword in getattr(case, "keywords", ()):
                if keyword.arg == "marks":
                    values = ", ".join(map(ast.unparse, case.args))
                    self._search_marks(keyword.value, f"{target}[{values}]")

    def _always_skips(self, mark: ast.expr) -> bool:
        name = self._module.dotted_name(mark)
        if name in SKIP_MARKS:
            return True
        if not isinstance(mark, ast.Call):
            return False
        if name in SKIP_IF_MARKS:
            return _constant_condition(mark) is True
        if name == SKIP_UNLESS_MARK:
            return _constant_condition(mark) is False
        return False

    def _resolve(self, node: ast.expr) -> ast.expr:
        """Replace the name of one of the module's constants with its expression."""
        if isinstance(node, ast.Name):
            return self._constants.get(node.id, node)
        return node

    def _add(self, node: ast.expr, target: str) -> None:
        texts = []
        for part in ast.walk(self._resolve(node)):
            if isinstance(part, ast.Constant) and isinstance(part.value, str):
                texts.append(part.value)
        source = self._module.source(node)
        self.skips[node] = Skip(target, node.lineno, " ".join(texts), source, self._excerpts.get(node, ""))


def _called_or_raised(statement: ast.stmt) -> ast.expr | None:
    if isinstance(statement, ast.Expr):
        return statement.value
    if isinstance(statement, ast.Raise):
        return statement.exc
    return None


def _constant_condition(mark: ast.Call) -> bool | None:
    """Return the truth of a mark's condition, or None if it isn't a constant. No condition counts as true."""
    conditions = mark.args[:1] + [keyword.value for keyword in mark.keywords if keyword.arg == "condition"]
    if not conditions:
        return True
    condition = conditions[0]
    if isinstance(condition, ast.Constant) and isinstance(condition.value, int):
        return bool(condition.value)
    return None


def _excerpts_by_decorator(module: Module) -> dict[ast.expr, str]:
    definitions: list[FunctionOrClassNode] = []
    for statement in statements_in_scope(module.syntax.body):
        if isinstance(statement, FunctionOrClassNode):
            definitions.append(statement)
        if isinstance(statement, ast.ClassDef):
            definitions += [member for member in statement.body if isinstance(member, FunctionNode)]

    name_counts = Counter(definition.name for definition in definitions)
    excerpts = {}
    for definition in definitions:
        if name_counts[definition.name] > 1:
            continue
        for decorator in definition.decorator_list:
            if "skip" in module.lines[decorator.lineno - 1]:
                lines = module.lines[decorator.lineno - 1 : definition.lineno]
                # With the line end in front, the excerpt doesn't match a decorator that was commented out.
                excerpts[decorator] = "\n".join(["", *lines])
    return excerpts
