"""Check what ruff answers, before that becomes a file's content.

ruff's exit status isn't enough. For example, some releases answer with success and no text for a file that they skip.
"""

import ast
import codecs
import json
import re
import subprocess
from collections.abc import Iterator

from cardlane.errors import HostError, UsageError
from cardlane.python_source import parse_python
from cardlane.quality.ruff.client import PYTHON_SUFFIXES, Ruff, UnusableFileError

# An older ruff takes no setting in `--config`, so it can't be told which fixes to leave out.
OLDEST_RUFF = (0, 2, 2)

# An `if` goes when it is an empty `if TYPE_CHECKING`, and an expression when it is a needless `...`.
_REMOVABLE_STATEMENTS = (ast.Import, ast.ImportFrom, ast.Pass, ast.If, ast.Expr)


def require_recent_ruff(ruff: Ruff) -> None:
    """Raise `UsageError` if a ruff is too old to change files safely."""
    process = subprocess.run([ruff.program, "--version"], capture_output=True, text=True, check=False)
    version = re.search(r"([0-9]+)\.([0-9]+)\.([0-9]+)", process.stdout)
    if version is not None and tuple(map(int, version.groups())) < OLDEST_RUFF:
        oldest = ".".join(map(str, OLDEST_RUFF))
        raise UsageError(
            f"The project's ruff is {version[0]}. To change files, cardlane needs ruff {oldest} or later.",
            "Pin a later release.",
        )


def require_formatted_version(ruff: Ruff, path: str, source: bytes, answer: bytes) -> None:
    """Raise `HostError` unless the answer can be the formatted source, which has the same statements."""
    if answer == source:
        return
    if _is_blank(answer) and not _is_blank(source):
        raise _wrong_answer(ruff, path, "is empty")
    _require_same_language(ruff, path, source, answer)
    if path.endswith(PYTHON_SUFFIXES):
        old_count = _count_statements(source)
        new_count = _count_statements(answer)
        if old_count is not None and new_count is not None and old_count != new_count:
            raise _wrong_answer(ruff, path, f"has {new_count} statements in place of {old_count}")


def require_fixed_version(ruff: Ruff, path: str, source: bytes, answer: bytes) -> None:
    """Raise `HostError` unless the answer can be the source with fixes applied."""
    if answer == source:
        return
    if _is_blank(answer) and not _can_fixes_empty(ruff, path, source):
        raise _wrong_answer(ruff, path, "is empty")
    _require_same_language(ruff, path, source, answer)


def _require_same_language(ruff: Ruff, path: str, source: bytes, answer: bytes) -> None:
    if path.endswith(".ipynb"):
        try:
            json.loads(answer)
        except ValueError:
            raise _wrong_answer(ruff, path, "is not a notebook") from None
    elif path.endswith(PYTHON_SUFFIXES) and _count_statements(answer) is None:
        # The syntax may only be newer than cardlane's Python, so ruff's own parser decides.
        is_broken = not _can_parse(ruff, path, answer)
        if is_broken and _can_parse(ruff, path, source):
            raise _wrong_answer(ruff, path, "is not Python")


def _can_parse(ruff: Ruff, path: str, source: bytes) -> bool:
    try:
        ruff.with_all_commands().format_source(path, source)
    except UnusableFileError:
        return False
    return True


def _list_statements(source: bytes) -> list[ast.stmt] | None:
    """Return the statements at all depths, or None if this Python can't parse the source."""
    try:
        tree = parse_python(source)
    except SyntaxError:
        return None
    return list(_walk_statements(tree))


def _walk_statements(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        # Most nodes are inside expressions, and those have no statements.
        if not isinstance(child, ast.expr):
            yield from _walk_statements(child)


def _count_statements(source: bytes) -> int | None:
    statements = _list_statements(source)
    if statements is None:
        return None
    return len(statements)


def _can_fixes_empty(ruff: Ruff, path: str, source: bytes) -> bool:
    """Tell whether fixes may leave nothing of a source, as of one that has only unused imports."""
    statements = _list_statements(source)
    if statements is None or not all(isinstance(statement, _REMOVABLE_STATEMENTS) for statement in statements):
        return False
    return any(diagnostic.has_safe_fix for diagnostic in ruff.check_source(path, source))


def _is_blank(text: bytes) -> bool:
    return not text.removeprefix(codecs.BOM_UTF8).strip()


def _wrong_answer(ruff: Ruff, path: str, problem: str) -> HostError:
    return HostError(
        f"ruff's answer for {path} {problem}, so nothing was changed.",
        f"Check that {ruff.program} is the real ruff, or pin another release.",
    )
