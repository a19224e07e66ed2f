"""A lazy parse gives the same syntax tree as a whole one."""

import argparse
import ast
import asyncio.base_events
import dataclasses
import doctest
import typing
from pathlib import Path

import pytest

from cardlane.checks.python.lazy_bodies import parse_lazily

HARD_FILES = {
    "text that looks like a function": 'TEXT = """\ndef fake():\n    return 1\n"""\n',
    "text that ends inside the false body": 'TEXT = """\ndef fake():\n    return 1"""\nname = 1\n',
    "text at the margin": '\ndef f():\n    text = """\nmargin\n"""\n    return text\n',
    "comment at the margin": "\ndef f():\n    a = 1\n# comment\n    return a\n",
    "brackets at the margin": "\ndef f():\n    return [\n1,\n    ]\n",
    "long header": "\nclass A:\n    async def f(\n        self,\n    ) -> int:\n\n        return 1\n\n    b = 2\n",
    "hanging header": "\ndef f(a,\n      b):\n    def g():\n        return a\n    return g\n",
    "lambda in the header": "\ndef f(a=lambda:\n      1):\n    return a\n",
    "tabs": "\nclass A:\n\tdef f(self):\n\t\treturn 1\n",
    "windows": "\r\ndef f():\r\n    return 1\r\n",
    "no last line feed": "\ndef f():\n    return 'é'",
}


def describe(node):
    """Return a tree's content and lines, whatever the classes of its functions are."""
    if isinstance(node, list):
        return [describe(item) for item in node]
    if not isinstance(node, ast.AST):
        return node
    return getattr(node, "lineno", None), [describe(getattr(node, field)) for field in node._fields]


@pytest.mark.parametrize("text", HARD_FILES.values(), ids=HARD_FILES)
def test_layouts_that_mislead_a_search_for_bodies(text):
    assert describe(parse_lazily(text.encode())) == describe(ast.parse(text))


@pytest.mark.parametrize("module", [argparse, asyncio.base_events, dataclasses, doctest, typing])
def test_the_standard_library(module):
    content = Path(module.__file__).read_bytes()
    assert describe(parse_lazily(content)) == describe(ast.parse(content))


def test_a_body_is_parsed_only_when_it_is_read():
    (function,) = parse_lazily(b"\ndef f(a):\n    this is $ no Python\n").body
    assert function.args.args[0].arg == "a"
    assert [type(statement) for statement in function.body] == [ast.Pass]
