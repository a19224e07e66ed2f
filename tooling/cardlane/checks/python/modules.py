"""Parse each Python file once, and find the files that its imports lead to."""

import ast
import bisect
import functools
import importlib.util
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from cardlane.checks.files import ProjectFiles, folders_above, join_path
from cardlane.checks.values import Location
from cardlane.python_source import list_blocks, parse_python

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
FunctionOrClassNode = FunctionNode | ast.ClassDef
# Python is asked for these, because a new version may add one, as 3.11 added `except*`.
_COMPOUND_STATEMENTS = {kind for kind in ast.stmt.__subclasses__() if "body" in kind._fields or "cases" in kind._fields}
# The kinds of statement that have blocks in the same scope.
_WITH_BLOCKS = _COMPOUND_STATEMENTS - {ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef}
# What `Module` raises for a file that can't be decoded or parsed.
PARSE_ERRORS = (SyntaxError, ValueError, LookupError)


class Module:
    """One parsed Python file."""

    def __init__(self, path: str, content: bytes, parse: Callable[[bytes], ast.Module] = parse_python) -> None:
        self.path = path
        self.text = importlib.util.decode_source(content)
        self.syntax = parse(content)
        # The interpreter asks for a location at almost every step.
        self._location_of_line = functools.cache(functools.partial(Location, path))

    @functools.cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @functools.cached_property
    def imports(self) -> dict[str, str]:
        """The dotted name behind each name that the module imports. `from x import *` has the key `*`."""
        imports: dict[str, str] = {}
        for statement in statements_in_scope(self.syntax.body):
            imports.update(imported_names(statement))
        return imports

    def source(self, node: ast.stmt | ast.expr) -> str:
        """Return the whole lines of a node, with its decorators."""
        return "\n".join(self.lines[first_line(node) - 1 : node.end_lineno])

    def dotted_name(self, node: ast.expr) -> str:
        """Return the full name of what an expression names or calls, going by the module's imports."""
        if isinstance(node, ast.Call):
            node = node.func
        names = []
        while isinstance(node, ast.Attribute):
            names.append(node.attr)
            node = node.value
        if isinstance(node, ast.Name):
            names.append(self.imports.get(node.id, node.id))
        else:
            names.append("?")
        return ".".join(reversed(names))

    def location_of(self, node: ast.stmt | ast.expr) -> Location:
        return self._location_of_line(node.lineno)


class ImportTarget(NamedTuple):
    """The file that a dotted name leads into, and the names that are left to look up in that file."""

    path: str
    attributes: list[str]


class Modules:
    """The project's Python files. Each is parsed when it is first asked for."""

    def __init__(
        self,
        project_files: ProjectFiles,
        import_roots: Sequence[str],
        parse: Callable[[str, bytes], Module] = Module,
    ) -> None:
        self._parse_module = parse
        self._project_files = project_files
        self._import_roots = import_roots
        self._parsed: dict[str, Module | None] = {}

    def get(self, path: str) -> Module | None:
        """Return a module, or None if its file is missing or unusable."""
        if path not in self._parsed:
            self._parsed[path] = self._parse(path)
        return self._parsed[path]

    def locate(self, dotted_name: str, importer: str) -> ImportTarget | None:
        """Find the project's file that a dotted name leads into, when the file `importer` imports that name."""
        absolute_name = dotted_name.lstrip(".")
        dots = len(dotted_name) - len(absolute_name)
        parts = absolute_name.split(".")
        if dots:
            return self._locate_relative(parts, dots, importer)
        if parts[0] not in self._top_names:
            return None
        return self._locate_absolute(parts, importer)

    def imported_by(self, module: Module) -> set[str]:
        """Return the project's files that a module imports."""
        targets = (self.locate(dotted_name, module.path) for dotted_name in module.imports.values())
        return {target.path for target in targets if target}

    def is_ours(self, dotted_name: str) -> bool:
        """Tell whether a dotted name may lead into the project, wherever its package is."""
        if "." not in dotted_name:
            return False
        return dotted_name.startswith(".") or dotted_name.partition(".")[0] in self._top_names

    def conftests(self, path: str) -> list[Module]:
        """Return the conftests that apply to a file, from the nearest one."""
        conftests = []
        for folder in folders_above(path):
            conftest_path = join_path(folder, "conftest.py")
            if conftest_path == path or conftest_path not in self._project_files.files:
                continue
            conftest = self.get(conftest_path)
            if conftest:
                conftests.append(conftest)
        return conftests

    @functools.cached_property
    def _top_names(self) -> set[str]:
        """The names that an absolute import of one of the project's modules can start with."""
        paths = (*self._project_files.files, *self._project_files.folders)
        return {path.rpartition("/")[2].removesuffix(".py") for path in paths}

    def _locate_relative(self, parts: list[str], dots: int, importer: str) -> ImportTarget | None:
        packages = list(folders_above(importer))
        if dots > len(packages):
            return None
        # `from . import name` may take the name from the package's own `__init__.py`.
        return self._locate_in(packages[dots - 1], parts, fewest_parts=0)

    def _locate_absolute(self, parts: list[str], importer: str) -> ImportTarget | None:
        files = self._project_files.files
        # pytest puts the folder above a test's or a conftest's package on the path.
        roots = [folder for folder in folders_above(importer) if f"{folder}/__init__.py" not in files]
        for root in dict.fromkeys([*roots, ".", *self._import_roots]):
            if join_path(root, parts[0]) in self._project_files.folders or join_path(root, f"{parts[0]}.py") in files:
                target = self._locate_in(root, parts, fewest_parts=1)
                if target:
                    return target
        return None

    def _locate_in(self, root: str, parts: list[str], fewest_parts: int) -> ImportTarget | None:
        """Find the longest start of a dotted name that is a module below `root`."""
        for length in reversed(range(fewest_parts, len(parts) + 1)):
            stem = join_path(root, "/".join(parts[:length]))
            for path in (f"{stem}.py", f"{stem}/__init__.py"):
                if path in self._project_files.files:
                    return ImportTarget(path, parts[length:])
        return None

    def _parse(self, path: str) -> Module | None:
        content = self._project_files.content(path)
        if content is None:
            return None
        try:
            return self._parse_module(path, content)
        except PARSE_ERRORS as error:
            self._refuse(path, error)
            return None

    def _refuse(self, path: str, error: Exception) -> None:
        # `parse_python` turns these two into a `SyntaxError`.
        if isinstance(error.__context__, RecursionError | MemoryError):
            cause = "nests deeper than Python's parser can follow"
            self._project_files.refuse(Location(path, 1), cause, "Simplify the file")
            return
        line = getattr(error, "lineno", None) or 1
        problem = getattr(error, "msg", error)
        cause = f"doesn't parse on Python {sys.version_info.major}.{sys.version_info.minor}: {problem}"
        self._project_files.refuse(Location(path, line), cause, "Correct the file")


def first_line(node: ast.stmt | ast.expr) -> int:
    """Return the line of a node's first decorator, or else the node's own first line."""
    if isinstance(node, FunctionOrClassNode) and node.decorator_list:
        return node.decorator_list[0].lineno
    return node.lineno


def may_span_any(node: ast.AST, sorted_lines: list[int]) -> bool:
    """Tell whether one of some lines may be inside a node."""
    if not isinstance(node, ast.stmt | ast.expr):
        return True
    first = first_line(node)
    last = node.end_lineno or first
    return bisect.bisect_left(sorted_lines, first) < bisect.bisect_right(sorted_lines, last)


def statements_in_scope(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the statements of one scope, also those in `if`, `try`, `with`, `match` and loops."""
    pending = list(reversed(body))
    while pending:
        statement = pending.pop()
        yield statement
        if type(statement) in _WITH_BLOCKS:
            pending += reversed(_inner_statements(statement))


def _inner_statements(statement: ast.stmt) -> list[ast.stmt]:
    if isinstance(statement, ast.If):
        return statement.body + statement.orelse
    return [inner for block in list_blocks(statement) for inner in block]


def imported_names(statement: ast.stmt) -> Iterator[tuple[str, str]]:
    """Yield each name that an import binds, with the dotted name behind it."""
    if isinstance(statement, ast.Import):
        for alias in statement.names:
            if alias.asname:
                yield alias.asname, alias.name
            else:
                top_package = alias.name.partition(".")[0]
                yield top_package, top_package
    elif isinstance(statement, ast.ImportFrom):
        prefix = "." * statement.level
        if statement.module:
            prefix += f"{statement.module}."
        for alias in statement.names:
            yield alias.asname or alias.name, prefix + alias.name


def assignments_in(statement: ast.stmt) -> Iterator[tuple[str, ast.expr]]:
    """Yield each plain name that a statement assigns to, with the expression that it assigns."""
    if isinstance(statement, ast.Assign):
        for target in statement.targets:
            if isinstance(target, ast.Name):
                yield target.id, statement.value
    elif isinstance(statement, ast.AnnAssign | ast.AugAssign) and statement.value:
        target = statement.target
        if isinstance(target, ast.Name):
            yield target.id, statement.value


def assigned_values(statements: Iterable[ast.stmt]) -> dict[str, ast.expr]:
    """Return the last expression that the statements assign to each name."""
    values: dict[str, ast.expr] = {}
    for statement in statements:
        values.update(assignments_in(statement))
    return values


def last_name(dotted_name: str) -> str:
    return dotted_name.rpartition(".")[2]
