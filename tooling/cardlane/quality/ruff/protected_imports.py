"""Imports that are there for their side effects."""

import ast
import fnmatch
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cardlane.python_source import parse_python
from cardlane.vllm_ascend_project.conventions import PATCH_PACKAGE

DEFAULT_MODULES = ("torch_npu", PATCH_PACKAGE)

Import = ast.Import | ast.ImportFrom


@dataclass(frozen=True)
class ProtectedImport:
    names: tuple[str, ...]
    scope: str
    first_line: int
    last_line: int


class Protection:
    def __init__(self, more_modules: Sequence[str]) -> None:
        self.modules = (*DEFAULT_MODULES, *more_modules)
        # A relative import spells out only the end of a name, or none of it inside the package itself.
        self._clues = [max(module.rpartition(".")[2].split("*"), key=len) for module in self.modules]

    def may_apply(self, path: str, source: bytes) -> bool:
        return any(clue in path or clue.encode() in source for clue in self._clues)

    def imports(self, path: str, source: bytes) -> list[ProtectedImport]:
        found = []
        for statement, scope in _import_statements(source) if self.may_apply(path, source) else ():
            if names := tuple(name for name in _full_names(statement, path) if self._covers(name, statement)):
                found.append(ProtectedImport(names, scope, statement.lineno, statement.end_lineno or statement.lineno))
        return found

    def order(self, path: str, source: bytes) -> list[set[str]]:
        """Each protected name, and between them the other imports in no order. Sorting must leave this as it is."""
        runs: list[set[str]] = [set()]
        for statement, _ in _import_statements(source):
            for name in _full_names(statement, path):
                if self._covers(name, statement):
                    runs += [{name}, set()]
                else:
                    runs[-1].add(name)
        return runs

    def _covers(self, name: str, statement: ast.stmt) -> bool:
        # A relative import's name begins with folders such as `src`, which are no packages.
        above = "*." if getattr(statement, "level", 0) else ""
        patterns = (f"{start}{module}{end}" for module in self.modules for start in ("", above) for end in ("", ".*"))
        return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


@functools.lru_cache(maxsize=32)
def _import_statements(source: bytes) -> list[tuple[Import, str]]:
    """In the file's order, each with the function or class that it is in."""
    return list(_imports_within(parse_python(source), scope=""))


def _imports_within(node: ast.AST, scope: str) -> Iterator[tuple[Import, str]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import | ast.ImportFrom):
            yield child, scope
        elif isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield from _imports_within(child, f"{scope}.{child.name}".lstrip("."))
        elif not isinstance(child, ast.expr):
            yield from _imports_within(child, scope)


def _full_names(statement: Import, path: str) -> list[str]:
    if isinstance(statement, ast.Import):
        return [alias.name for alias in statement.names]
    parents = path.split("/")[: -statement.level] if statement.level else []
    return [".".join(filter(None, [*parents, statement.module, alias.name])) for alias in statement.names]
