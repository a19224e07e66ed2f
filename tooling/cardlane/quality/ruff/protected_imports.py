"""Find the imports that are there for their side effects."""

import ast
import fnmatch
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cardlane.python_source import parse_python
from cardlane.vllm_ascend_project.conventions import PATCH_PACKAGE

DEFAULT_MODULES = ("torch_npu", PATCH_PACKAGE)

ImportStatement = ast.Import | ast.ImportFrom


@dataclass(frozen=True)
class ProtectedImport:
    """An import statement that has at least one protected name."""

    # Only the protected ones, each in full.
    names: tuple[str, ...]
    # The dotted name of the function or class that it is in. It is empty at module level.
    scope: str
    first_line: int
    last_line: int


class ProtectedModules:
    """The patterns of a project's protected modules. Each pattern also covers the submodules."""

    def __init__(self, more_modules: Sequence[str]) -> None:
        self.modules = (*DEFAULT_MODULES, *more_modules)
        self._keywords = [_choose_keyword(module) for module in self.modules]
        self._patterns = [*self.modules, *(f"{module}.*" for module in self.modules)]
        # The full name of a relative import begins with folders such as `src`, which are no packages.
        self._relative_patterns = [*self._patterns, *(f"*.{pattern}" for pattern in self._patterns)]

    def may_apply(self, path: str, source: bytes) -> bool:
        """Tell, without parsing, whether a file may have a protected import."""
        # Inside the package itself, a relative import spells out none of the name. Then the path has it.
        return any(keyword in path or keyword.encode() in source for keyword in self._keywords)

    def find_imports(self, path: str, source: bytes) -> list[ProtectedImport]:
        """Return a file's protected imports, in the file's order. Raise `SyntaxError` if it can't be parsed."""
        if not self.may_apply(path, source):
            return []
        imports = []
        for statement, scope in _parse_imports(source):
            names = [name for name in _list_full_names(statement, path) if self._is_protected(name, statement)]
            if names:
                last_line = statement.end_lineno or statement.lineno
                imports.append(ProtectedImport(tuple(names), scope, statement.lineno, last_line))
        return imports

    def read_order(self, path: str, source: bytes) -> list[set[str]]:
        """Return what sorting must not change: each protected name, and between them the sets of the other names."""
        groups: list[set[str]] = [set()]
        for statement, _ in _parse_imports(source):
            for name in _list_full_names(statement, path):
                if self._is_protected(name, statement):
                    groups.append({name})
                    groups.append(set())
                else:
                    groups[-1].add(name)
        return groups

    def _is_protected(self, name: str, statement: ImportStatement) -> bool:
        patterns = self._patterns
        if isinstance(statement, ast.ImportFrom) and statement.level > 0:
            patterns = self._relative_patterns
        return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _choose_keyword(module_pattern: str) -> str:
    """Return a piece of text that every import of the module has. A relative import has only the name's end."""
    last_name = module_pattern.rpartition(".")[2]
    return max(last_name.split("*"), key=len)


@functools.lru_cache(maxsize=32)
def _parse_imports(source: bytes) -> list[tuple[ImportStatement, str]]:
    """Return all import statements in the file's order, each with its scope."""
    return list(_walk_imports(parse_python(source), scope=""))


def _walk_imports(node: ast.AST, scope: str) -> Iterator[tuple[ImportStatement, str]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import | ast.ImportFrom):
            yield child, scope
        elif isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield from _walk_imports(child, f"{scope}.{child.name}".lstrip("."))
        elif not isinstance(child, ast.expr):
            yield from _walk_imports(child, scope)


def _list_full_names(statement: ImportStatement, path: str) -> list[str]:
    """Return the dotted name of all that a statement imports. A relative import starts at the file's folders."""
    if isinstance(statement, ast.Import):
        return [alias.name for alias in statement.names]
    prefix = []
    if statement.level > 0:
        prefix += path.split("/")[: -statement.level]
    if statement.module:
        prefix.append(statement.module)
    return [".".join([*prefix, alias.name]) for alias in statement.names]
