"""The differences between two versions of a file, as syntax trees."""

import ast
import difflib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cardlane.python_source import parse_python

LONGEST_QUOTE = 100

_BLOCKS = (ast.stmt, ast.ExceptHandler, ast.match_case)


@dataclass(frozen=True)
class Statement:
    """One statement without the blocks inside it. Its `tokens` begin with its depth and the block that it is in."""

    tokens: tuple[str, ...]
    lines: tuple[int, ...]


@dataclass(frozen=True)
class Difference:
    line: int
    words: str


def statements(source: bytes) -> list[Statement]:
    """Raises `SyntaxError`. Two sources with the same statements have the same tree."""
    try:
        return list(_flatten(parse_python(source), depth=0))
    except RecursionError:
        raise SyntaxError("it is nested too deeply") from None


def differences(expected: bytes, actual: bytes) -> list[Difference]:
    """With their lines in `actual`."""
    old, new = statements(expected), statements(actual)
    matcher = difflib.SequenceMatcher(
        None, [it.tokens for it in old], [it.tokens for it in new], autojunk=len(old) > 5000
    )
    found = []
    for kind, start, end, new_start, new_end in matcher.get_opcodes():
        if kind == "equal":
            continue
        place = new[min(new_start, len(new) - 1)].lines[0] if new else 1
        gone, added = old[start:end], new[new_start:new_end]
        if len(gone) == len(added) and not _is_only_moved(gone, added):
            found += [_changed(left, right, expected, actual) for left, right in zip(gone, added, strict=True)]
        elif gone and added and _is_only_moved(gone, added):
            found.append(Difference(place, f"moves {_summary(added, actual)} into another block"))
        else:
            parts = [f"drops {_summary(gone, expected)}"] if gone else []
            found.append(
                Difference(place, " and ".join(parts + ([f"adds {_summary(added, actual)}"] if added else [])))
            )
    return found


def _flatten(node: ast.AST, depth: int) -> Iterator[Statement]:
    for block, children in ast.iter_fields(node):
        for child in children if isinstance(children, list) else ():
            if isinstance(child, _BLOCKS):
                line = getattr(child, "lineno", None) or child.pattern.lineno  # type: ignore[union-attr]
                tokens, lines = zip((f"{depth} {block}", line), *_tokens(child, line), strict=True)
                yield Statement(tokens, lines)
                yield from _flatten(child, depth + 1)


def _tokens(node: object, line: int) -> Iterator[tuple[str, int]]:
    if isinstance(node, list):
        for item in node:
            if not isinstance(item, _BLOCKS):
                yield from _tokens(item, line)
        yield "]", line
    elif not isinstance(node, ast.AST):
        # As text, because 1, 1.0 and True are equal as values. Python limits the decimal digits of a number.
        yield hex(node) if type(node) is int else repr(node), line
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str):
        # The formatter changes a docstring's indentation and the space at its ends.
        yield "\n".join(part.strip() for part in node.value.value.strip().splitlines()), line
    else:
        line = getattr(node, "lineno", line)
        yield type(node).__name__, line
        for field, value in ast.iter_fields(node):
            # `kind` is a string's `u` prefix, which the formatter drops.
            if field != "kind":
                yield from _tokens(value, line)


def _is_only_moved(gone: Sequence[Statement], added: Sequence[Statement]) -> bool:
    return [it.tokens[1:] for it in gone] == [it.tokens[1:] for it in added]


def _changed(old: Statement, new: Statement, expected: bytes, actual: bytes) -> Difference:
    pairs = itertools.zip_longest(old.tokens, new.tokens)
    at = next(at for at, (left, right) in enumerate(pairs) if left != right)
    old_line, line = (it.lines[min(at, len(it.lines) - 1)] for it in (old, new))
    return Difference(line, f"has {_quote(actual, line)} where ruff makes {_quote(expected, old_line)}")


def _summary(run: Sequence[Statement], source: bytes) -> str:
    return _quote(source, run[0].lines[0]) + (f" and {len(run) - 1} more statements" if run[1:] else "")


def _quote(source: bytes, line: int) -> str:
    return f"`{source.splitlines()[line - 1].decode(errors='replace').strip()[:LONGEST_QUOTE]}`"
