"""Parse a file without the bodies of its functions, and parse each body when it is first read.

Bodies are two thirds of a library, and a reader of its interfaces needs few of them. The result is the same syntax tree
as that of a whole parse. A body is found by its indentation, and a file that this misleads is parsed whole.
"""

import ast
import functools
import re
from typing import NamedTuple

from cardlane.python_source import list_blocks, parse_python

# A header on one line, or one whose closing bracket starts a line. The body is the blank or deeper lines after it.
_FUNCTION = re.compile(
    rb"""
    \n(?P<indent>[ ]*)(?:async[ ])?def[ ]
    (?: [^\n\#]*:\n | [^\n]*\(\n (?:(?P=indent)[ ][^\n]*\n)* (?P=indent)\)[^\n\#]*:\n )
    (?P<body> (?:\n*(?P=indent)[ ][^\n]*\n)* \n*(?P=indent)[ ][^\n]* )
    """,
    re.VERBOSE,
)
_LONG_QUOTES = (b'"""', b"'''")


class _Body(NamedTuple):
    text: bytes
    first_line: int


class _LazyBody:
    """Gives a function's node its body on first use."""

    unparsed: _Body

    @functools.cached_property
    def body(self) -> list[ast.stmt]:
        # The `if` lets the body keep its indentation, and the empty lines keep its line numbers.
        source = b"\n" * (self.unparsed.first_line - 2) + b"if 1:\n" + self.unparsed.text
        try:
            wrapper = parse_python(source).body[0]
        except SyntaxError:
            # A body in a newer Python's syntax. The function's header still holds.
            return [ast.Pass(lineno=self.unparsed.first_line, col_offset=0)]
        assert isinstance(wrapper, ast.If)
        return wrapper.body


class _LazyFunction(ast.FunctionDef, _LazyBody):
    pass


class _LazyAsyncFunction(ast.AsyncFunctionDef, _LazyBody):
    pass


_LAZY_KINDS: dict[type, type] = {ast.FunctionDef: _LazyFunction, ast.AsyncFunctionDef: _LazyAsyncFunction}


def parse_lazily(content: bytes) -> ast.Module:
    """Parse as `parse_python` does. A syntax error inside a function leaves that function empty."""
    if b"\r" in content or b"coding" in b"".join(content.split(b"\n", 2)[:2]):
        return parse_python(content)
    outline, bodies = _cut_bodies(content)
    try:
        syntax = parse_python(outline)
    except SyntaxError:
        return parse_python(content)
    _attach_bodies(syntax, bodies)
    if bodies:
        # Some of what was cut was not a function, but a text that looks like one.
        return parse_python(content)
    return syntax


def _cut_bodies(content: bytes) -> tuple[bytes, dict[int, _Body]]:
    """Return the file with `pass` on the last line of each body, and the bodies by that line."""
    pieces = []
    bodies = {}
    position = 0
    line = 1
    for match in _FUNCTION.finditer(content):
        text = match["body"]
        if any(text.count(quotes) % 2 for quotes in _LONG_QUOTES):
            continue
        before = content[position : match.start("body")]
        first_line = line + before.count(b"\n")
        line = first_line + text.count(b"\n")
        # With this odd indentation, a body that goes on after the cut is a syntax error.
        pieces += [before, b"\n" * (line - first_line), match["indent"], b" pass"]
        bodies[line] = _Body(text, first_line)
        position = match.end()
    pieces.append(content[position:])
    return b"".join(pieces), bodies


def _attach_bodies(syntax: ast.Module, bodies: dict[int, _Body]) -> None:
    """Make each function that was cut lazy, and take its body out of `bodies`."""
    pending: list[ast.AST] = list(syntax.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and _is_cut(node, bodies):
            vars(node)["unparsed"] = bodies.pop(node.body[0].lineno)
            del node.body
            node.__class__ = _LAZY_KINDS[type(node)]
            continue
        for block in list_blocks(node):
            pending += block


def _is_cut(function: ast.FunctionDef | ast.AsyncFunctionDef, bodies: dict[int, _Body]) -> bool:
    return len(function.body) == 1 and isinstance(function.body[0], ast.Pass) and function.body[0].lineno in bodies
