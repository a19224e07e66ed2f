"""Parse a project's Python files."""

import ast
import contextlib
import gc
import warnings
from collections.abc import Iterator


def parse_python(source: bytes) -> ast.Module:
    """Parse a file's content, and raise `SyntaxError` for anything that can't be parsed.

    It takes bytes, so that Python itself handles a byte order mark and a coding line.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(source)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error) or "it is nested too deeply") from None


def list_blocks(node: ast.AST) -> list[list[ast.stmt]]:
    """List the blocks of statements that belong to a statement or a module."""
    if isinstance(node, ast.Match):
        return [case.body for case in node.cases]
    if not hasattr(node, "body"):
        return []
    blocks = [getattr(node, name, []) for name in ("body", "orelse", "finalbody")]
    return [*blocks, *(handler.body for handler in getattr(node, "handlers", ()))]


@contextlib.contextmanager
def pause_garbage_collector() -> Iterator[None]:
    """Pause the collector. Syntax trees are millions of live objects, which it would scan again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
