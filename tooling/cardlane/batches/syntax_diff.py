"""Compare two versions of a Python file as syntax trees, so that layout and comments don't count."""

import ast
import difflib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeGuard

from cardlane.python_source import parse_python

LONGEST_QUOTE = 100
# For a file with more statements, difflib may skip the very common ones. That is less exact, and much faster.
MOST_STATEMENTS_FOR_EXACT_DIFF = 5000

_STATEMENT_TYPES = (ast.stmt, ast.ExceptHandler, ast.match_case)


@dataclass(frozen=True)
class Statement:
    """One statement without the blocks inside it, as a flat sequence of its nodes and values."""

    # The first token gives the statement's depth and the kind of block that it is in.
    tokens: tuple[str, ...]
    # The line of each token.
    lines: tuple[int, ...]

    @property
    def first_line(self) -> int:
        return self.lines[0]

    def find_line(self, position: int) -> int:
        """Return the line of the token at a position, or that of the last token if there are fewer."""
        return self.lines[min(position, len(self.lines) - 1)]


@dataclass(frozen=True)
class Difference:
    """One difference, at a line of the actual file."""

    line: int
    message: str


def parse_statements(source: bytes) -> list[Statement]:
    """Return all statements of a source, or raise `SyntaxError`. Equal tokens mean equal syntax trees."""
    try:
        return list(_flatten(parse_python(source), depth=0))
    except RecursionError:
        raise SyntaxError("it is nested too deeply") from None


def find_differences(expected: bytes, actual: bytes) -> list[Difference]:
    """Describe how the actual source differs from the expected one, which is ruff's output."""
    old = parse_statements(expected)
    new = parse_statements(actual)
    matcher = difflib.SequenceMatcher(
        None,
        [statement.tokens for statement in old],
        [statement.tokens for statement in new],
        autojunk=len(old) > MOST_STATEMENTS_FOR_EXACT_DIFF,
    )
    differences = []
    for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if operation == "equal":
            continue
        removed = old[old_start:old_end]
        added = new[new_start:new_end]
        line = _find_nearest_line(new, new_start)
        if _is_only_moved(removed, added):
            differences.append(Difference(line, f"moves {_summarize(added, actual)} into another block"))
        elif len(removed) == len(added):
            for old_statement, new_statement in zip(removed, added, strict=True):
                differences.append(_describe_change(old_statement, new_statement, expected, actual))
        else:
            differences.append(Difference(line, _describe_replacement(removed, added, expected, actual)))
    return differences


def _flatten(node: ast.AST, depth: int) -> Iterator[Statement]:
    """Yield the statements inside a node, at every depth, in the file's order."""
    for block_name, children in ast.iter_fields(node):
        if not isinstance(children, list):
            continue
        for child in children:
            if isinstance(child, _STATEMENT_TYPES):
                yield _build_statement(child, position=f"{depth} {block_name}")
                yield from _flatten(child, depth + 1)


def _build_statement(node: ast.stmt | ast.ExceptHandler | ast.match_case, position: str) -> Statement:
    if isinstance(node, ast.match_case):
        first_line = node.pattern.lineno
    else:
        first_line = node.lineno
    tokens = [position]
    lines = [first_line]
    for token, line in _tokenize(node, first_line):
        tokens.append(token)
        lines.append(line)
    return Statement(tuple(tokens), tuple(lines))


def _tokenize(value: object, line: int) -> Iterator[tuple[str, int]]:
    """Yield the tokens of a node, a list or a plain value, each with its line. Inner statements are left out."""
    if isinstance(value, list):
        for item in value:
            if not isinstance(item, _STATEMENT_TYPES):
                yield from _tokenize(item, line)
        yield "]", line
    elif type(value) is int:
        # Python limits the number of decimal digits that it writes.
        yield hex(value), line
    elif not isinstance(value, ast.AST):
        # Values are compared as text, because 1, 1.0 and True are equal as values.
        yield repr(value), line
    elif isinstance(value, ast.Expr) and _is_string(value.value):
        # The formatter changes a docstring's indentation and the space at its ends.
        docstring_lines = str(value.value.value).strip().splitlines()
        yield "\n".join(text.strip() for text in docstring_lines), line
    else:
        line = getattr(value, "lineno", line)
        yield type(value).__name__, line
        for field, child in ast.iter_fields(value):
            # `kind` is a string's `u` prefix, which the formatter drops.
            if field != "kind":
                yield from _tokenize(child, line)


def _is_string(node: ast.expr) -> TypeGuard[ast.Constant]:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _find_nearest_line(all_statements: Sequence[Statement], position: int) -> int:
    """Return the line of the statement at a position, or that of the last statement if there are fewer."""
    if not all_statements:
        return 1
    position = min(position, len(all_statements) - 1)
    return all_statements[position].first_line


def _is_only_moved(removed: Sequence[Statement], added: Sequence[Statement]) -> bool:
    """Tell whether the statements differ only in their first token, which says where they are."""
    return [statement.tokens[1:] for statement in removed] == [statement.tokens[1:] for statement in added]


def _describe_change(old: Statement, new: Statement, expected: bytes, actual: bytes) -> Difference:
    """Quote both versions of the line with the first token that differs."""
    position = 0
    for old_token, new_token in itertools.zip_longest(old.tokens, new.tokens):
        if old_token != new_token:
            break
        position += 1
    old_line = old.find_line(position)
    new_line = new.find_line(position)
    return Difference(new_line, f"has {_quote(actual, new_line)} where ruff makes {_quote(expected, old_line)}")


def _describe_replacement(
    removed: Sequence[Statement], added: Sequence[Statement], expected: bytes, actual: bytes
) -> str:
    parts = []
    if removed:
        parts.append(f"drops {_summarize(removed, expected)}")
    if added:
        parts.append(f"adds {_summarize(added, actual)}")
    return " and ".join(parts)


def _summarize(group: Sequence[Statement], source: bytes) -> str:
    summary = _quote(source, group[0].first_line)
    if len(group) > 1:
        summary += f" and {len(group) - 1} more statements"
    return summary


def _quote(source: bytes, line: int) -> str:
    text = source.splitlines()[line - 1].decode(errors="replace").strip()
    return f"`{text[:LONGEST_QUOTE]}`"
