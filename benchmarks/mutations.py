"""One-line bugs that can be planted in Python source."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

OPPOSITE_OPERATORS: dict[type[ast.AST], type[ast.operator]] = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.FloorDiv: ast.Mult,
    ast.Div: ast.Mult,
}


@dataclass(frozen=True)
class Mutation:
    line: int
    before: str
    after: str

    def apply(self, source: str) -> str:
        lines = source.split("\n")
        lines[self.line - 1] = self.after
        return "\n".join(lines)


def list_mutations(source: str) -> list[Mutation]:
    """List each way to negate a condition, swap an arithmetic operator, or make a number one too large."""
    lines = source.split("\n")
    mutations = []
    for node in _nodes_in_functions(ast.parse(source), is_inside=False):
        for old, new in _replacements(node):
            if old.lineno == old.end_lineno:
                # The syntax tree counts columns in bytes.
                line = lines[old.lineno - 1].encode()
                changed = line[: old.col_offset] + f"({ast.unparse(new)})".encode() + line[old.end_col_offset :]
                mutations.append(Mutation(old.lineno, line.decode(), changed.decode()))
    return mutations


def _nodes_in_functions(node: ast.AST, is_inside: bool) -> Iterator[ast.AST]:
    """Walk the bodies of functions, without assertions and log calls, which no test could be expected to judge."""
    if isinstance(node, ast.Assert) or (isinstance(node, ast.Call) and ast.unparse(node.func).startswith("logger.")):
        return
    if isinstance(node, ast.FunctionDef):
        for statement in node.body:
            yield from _nodes_in_functions(statement, is_inside=True)
        return
    if is_inside:
        yield node
    for child in ast.iter_child_nodes(node):
        yield from _nodes_in_functions(child, is_inside)


def _replacements(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    if isinstance(node, ast.If | ast.IfExp):
        yield node.test, ast.UnaryOp(ast.Not(), node.test)
    elif isinstance(node, ast.BinOp) and type(node.op) in OPPOSITE_OPERATORS:
        yield node, ast.BinOp(node.left, OPPOSITE_OPERATORS[type(node.op)](), node.right)
    elif isinstance(node, ast.Constant) and isinstance(node.value, int) and not isinstance(node.value, bool):
        yield node, ast.Constant(node.value + 1)
