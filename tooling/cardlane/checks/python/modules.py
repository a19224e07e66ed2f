"""Each Python file is parsed once, here."""

import ast
import functools
import importlib.util
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence

from cardlane.checks.files import ProjectFiles, folders_above, joined
from cardlane.checks.values import Location

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
UNPARSABLE = (SyntaxError, ValueError, LookupError, RecursionError, MemoryError)


class Module:
    def __init__(self, path: str, content: bytes) -> None:
        self.path, self.text = path, importlib.util.decode_source(content)
        self._place = functools.cache(functools.partial(Location, path))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.syntax = ast.parse(self.text)

    @functools.cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @functools.cached_property
    def imports(self) -> dict[str, str]:
        return dict(pair for statement in statements_in_scope(self.syntax.body) for pair in imported_names(statement))

    def source(self, node: ast.stmt | ast.expr) -> str:
        """Its whole lines, with its decorators."""
        return "\n".join(self.lines[first_line(node) - 1 : node.end_lineno])

    def dotted_name(self, node: ast.expr) -> str:
        """The full name of what an expression names or calls, through the module's imports."""
        names = []
        node = node.func if isinstance(node, ast.Call) else node
        while isinstance(node, ast.Attribute):
            names.append(node.attr)
            node = node.value
        return ".".join([self.imports.get(node.id, node.id) if isinstance(node, ast.Name) else "?", *names[::-1]])

    def location_of(self, node: ast.stmt | ast.expr) -> Location:
        return self._place(node.lineno)


class Modules:
    def __init__(self, tree: ProjectFiles, import_roots: Sequence[str]) -> None:
        self.tree, self.import_roots = tree, import_roots
        self._parsed: dict[str, Module | None] = {}

    def get(self, path: str) -> Module | None:
        if path not in self._parsed:
            self._parsed[path] = self._parse(path)
        return self._parsed[path]

    def locate(self, dotted: str, importer: str) -> tuple[str, list[str]] | None:
        """The project's file that a dotted name leads into, and the names that are left."""
        parts = dotted.lstrip(".").split(".")
        if parts[0] not in self._stems and not dotted.startswith("."):
            return None
        if dots := len(dotted) - len(dotted.lstrip(".")):
            roots = list(folders_above(importer))[dots - 1 : dots]
        else:
            # pytest puts the folder above a test's or a conftest's package on the path.
            above = (it for it in folders_above(importer) if f"{it}/__init__.py" not in self.tree.files)
            roots = [*above, ".", *self.import_roots]
        for root in dict.fromkeys(roots):
            if (
                not dots
                and joined(root, parts[0]) not in self.tree.folders
                and joined(root, f"{parts[0]}.py") not in self.tree.files
            ):
                continue
            for length in range(len(parts), -1 if dots else 0, -1):
                stem = joined(root, "/".join(parts[:length]))
                for path in (f"{stem}.py", f"{stem}/__init__.py"):
                    if path in self.tree.files:
                        return path, parts[length:]
        return None

    def imported_by(self, module: Module) -> set[str]:
        located = (self.locate(dotted, module.path) for dotted in module.imports.values())
        return {found[0] for found in located if found}

    def is_ours(self, dotted: str) -> bool:
        """Whether it may lead into the project, wherever the package lies."""
        top, dot, _ = dotted.partition(".")
        return bool(dot) and (not top or top in self._stems)

    @functools.cached_property
    def _stems(self) -> set[str]:
        return {path.rpartition("/")[2].removesuffix(".py") for path in (*self.tree.files, *self.tree.folders)}

    def conftests(self, path: str) -> list[Module]:
        """From the nearest."""
        paths = (joined(folder, "conftest.py") for folder in folders_above(path))
        return [module for it in paths if it != path and it in self.tree.files and (module := self.get(it))]

    def _parse(self, path: str) -> Module | None:
        if (content := self.tree.content(path)) is None:
            return None
        try:
            return Module(path, content)
        except (RecursionError, MemoryError):
            self.tree.refuse(Location(path, 1), "nests deeper than Python's parser can follow", "Simplify it")
        except UNPARSABLE as error:
            cause = "doesn't parse on Python {}.{}: {}".format(*sys.version_info[:2], getattr(error, "msg", error))
            self.tree.refuse(Location(path, getattr(error, "lineno", None) or 1), cause, "Correct it")
        return None


def first_line(node: ast.stmt | ast.expr) -> int:
    decorators = getattr(node, "decorator_list", None)
    return (decorators[0] if decorators else node).lineno


def statements_in_scope(body: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements of one scope, those within `if`, `try`, `with` and loops too."""
    pending = list(body)[::-1]
    while pending:
        yield (statement := pending.pop())
        if not isinstance(statement, FunctionNode | ast.ClassDef):
            blocks = (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ()))
            fields = ("body", "orelse", "finalbody")
            pending += [inner for block in blocks for field in fields for inner in getattr(block, field, ())][::-1]


def imported_names(statement: ast.stmt) -> Iterator[tuple[str, str]]:
    """Each name that it binds, with the dotted name behind it."""
    if isinstance(statement, ast.Import):
        for alias in statement.names:
            top = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (top, top)
    elif isinstance(statement, ast.ImportFrom):
        package = "." * statement.level + (f"{statement.module}." if statement.module else "")
        yield from ((alias.asname or alias.name, package + alias.name) for alias in statement.names)


def assignments_in(statement: ast.stmt) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign) and statement.value:
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        yield from ((target.id, statement.value) for target in targets if isinstance(target, ast.Name))


def last_name(dotted: str) -> str:
    return dotted.rpartition(".")[2]
