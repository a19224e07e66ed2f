"""The skips in a module that hold whatever the host."""

import ast
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from cardlane.checks.python.modules import FunctionNode, Module, assignments_in, statements_in_scope

ALWAYS = ("pytest.mark.skip", "unittest.skip")
WHEN_TRUE = ("pytest.mark.skipif", "unittest.skipIf")
AT_ONCE = ("pytest.skip", "self.skipTest", "unittest.SkipTest")


@dataclass(frozen=True)
class Skip:
    # The test or class, with a case's values; empty for the whole module.
    owner: str
    line: int
    reason: str
    source: str
    # Its lines as far as the heading of what it skips, where that heading is unique in the file.
    passage: str = ""


def unconditional_skips(module: Module) -> list[Skip]:
    if "skip" not in module.text and "Skip" not in module.text:
        return []
    constants = dict(pair for statement in module.syntax.body for pair in assignments_in(statement))
    found, passages = {}, _passages(module)
    for owner, node, named in _within(module, module.syntax.body, "", constants):
        texts = (part.value for part in ast.walk(named) if isinstance(part, ast.Constant))
        reason = " ".join(text for text in texts if isinstance(text, str))
        found[node] = Skip(owner, node.lineno, reason, module.source(node), passages.get(node, ""))
    return list(found.values())


def _passages(module: Module) -> dict[ast.expr, str]:
    """By decorator."""
    owners = [it for it in statements_in_scope(module.syntax.body) if isinstance(it, FunctionNode | ast.ClassDef)]
    owners += [
        it for owner in owners if isinstance(owner, ast.ClassDef) for it in owner.body if isinstance(it, FunctionNode)
    ]
    uses = Counter(owner.name for owner in owners)
    return {
        decorator: "\n".join(["", *module.lines[decorator.lineno - 1 : owner.lineno]])
        for owner in owners
        for decorator in owner.decorator_list
        if uses[owner.name] == 1 and "skip" in module.lines[decorator.lineno - 1]
    }


def _within(
    module: Module, body: list[ast.stmt], owner: str, constants: dict[str, ast.expr]
) -> Iterator[tuple[str, ast.expr, ast.expr]]:
    yield from ((owner, call, call) for call in _first_skip(module, body))
    for statement in body:
        if isinstance(statement, FunctionNode | ast.ClassDef):
            name = f"{owner}::{statement.name}".removeprefix("::")
            for decorator in statement.decorator_list:
                yield from _marks(module, decorator, name, constants)
            if isinstance(statement, ast.ClassDef):
                yield from _within(module, statement.body, name, constants)
            else:
                yield from ((name, call, call) for call in _first_skip(module, statement.body))
        for target, value in assignments_in(statement):
            if target == "pytestmark":
                yield from _marks(module, value, owner, constants)


def _marks(
    module: Module, node: ast.expr, owner: str, constants: dict[str, ast.expr]
) -> Iterator[tuple[str, ast.expr, ast.expr]]:
    for mark in getattr(node, "elts", [node]):
        named = _resolved(mark, constants)
        if _always_holds(module, named, constants):
            yield owner, mark, named
        elif isinstance(mark, ast.Call) and module.dotted_name(mark) == "pytest.mark.parametrize":
            for case in (case for it in mark.args[1:2] for case in getattr(_resolved(it, constants), "elts", ())):
                for keyword in getattr(case, "keywords", ()):
                    if keyword.arg == "marks":
                        label = ", ".join(map(ast.unparse, case.args))
                        yield from _marks(module, keyword.value, f"{owner}[{label}]", constants)


def _resolved(node: ast.expr, constants: dict[str, ast.expr]) -> ast.expr:
    return constants.get(node.id, node) if isinstance(node, ast.Name) else node


def _always_holds(module: Module, mark: ast.expr, constants: dict[str, ast.expr]) -> bool:
    name = module.dotted_name(mark)
    if name not in (*WHEN_TRUE, "unittest.skipUnless") or not isinstance(mark, ast.Call):
        return name in ALWAYS
    conditions = [*mark.args[:1], *(keyword.value for keyword in mark.keywords if keyword.arg == "condition")]
    value = getattr(conditions[0], "value", None) if conditions else True
    return isinstance(value, int) and bool(value) == (name in WHEN_TRUE)


def _first_skip(module: Module, body: list[ast.stmt]) -> Iterator[ast.expr]:
    """One that no `return` comes before."""
    for at, statement in enumerate(body):
        call = statement.value if isinstance(statement, ast.Expr) else getattr(statement, "exc", None)
        if isinstance(call, ast.Call) and module.dotted_name(call) in AT_ONCE:
            if not any(isinstance(earlier, ast.Return) for earlier in statements_in_scope(body[:at])):
                yield call
            return
