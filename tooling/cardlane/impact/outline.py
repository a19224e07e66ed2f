"""Split a Python file into its functions and the steps that an import of it takes. Comments and docstrings are dropped.

A function that is nested in another is a part of the outer one.
"""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from cardlane.impact.mentions import Scope, name_source_module
from cardlane.impact.plain_code import (
    PLAIN_DECORATORS,
    FunctionNode,
    find_lookups,
    has_plain_header,
    is_definition,
    is_plain_annotation,
    is_plain_value,
    list_evaluated_parts,
    name_decorator,
)
from cardlane.python_source import list_blocks, parse_python

# A decorator whose name has one of these parts hands the function to a compiler, so coverage may not see it run.
COMPILER_WORDS = frozenset(
    ["jit", "njit", "script", "compile", "autotune", "heuristics", "kernel", "prim_func", "macro", "vectorize"]
)
# Older Pythons evaluate an annotation at once, unless the module has this import.
LAZY_ANNOTATIONS = "annotations"
DECORATOR_LIBRARIES = ("torch", "typing_extensions")
MAGIC_PREFIXES = ("__", "pytest_", "pytestmark", "collect_ignore")
ORDINARY_DUNDERS = ("__all__", "__version__", "__author__")


@dataclass
class Function:
    """One `def` that is in no other."""

    # With its classes, as in `Engine.step`. Several definitions may share a name.
    name: str
    # Its body has been moved to `body`.
    header: FunctionNode
    body: list[ast.stmt]
    # From its first decorator, and from the first line of its body, to its end.
    lines: range
    body_lines: range

    @property
    def is_compiled(self) -> bool:
        names = map(name_decorator, self.header.decorator_list)
        return any(not COMPILER_WORDS.isdisjoint(name.split(".")) for name in names)

    @property
    def has_lines_to_run(self) -> bool:
        """Whether a call leaves a trace in coverage's data."""
        return any(not isinstance(statement, ast.Global | ast.AnnAssign) for statement in self.body)

    @property
    def signature(self) -> str:
        """All that a caller can notice without running a line of the body."""
        nodes = (node for statement in self.body for node in ast.walk(statement))
        is_generator = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes)
        return f"{ast.dump(self.header)} {is_generator}"


@dataclass(frozen=True)
class Binding:
    """A step that only gives a name its value."""

    name: str
    node: ast.stmt
    # The dotted names that the step looks up.
    lookups: tuple[str, ...] = ()
    # For an import: the dotted name of what it binds.
    source: str | None = None


@dataclass(frozen=True)
class Load:
    """A step that imports a module, which may then do anything."""

    module: str
    node: ast.stmt


@dataclass(frozen=True)
class Action:
    """A step that may do anything: a call, a class, a condition, or a function with an unknown decorator."""

    node: ast.stmt


Step = Binding | Load | Action


@dataclass
class Outline:
    """One version of a Python file."""

    scope: Scope
    evaluates_annotations: bool
    functions: list[Function] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    # It has a name such as `override`, which doesn't come from a library that we know.
    has_own_decorators: bool = False
    docstrings: list[str] = field(default_factory=list)

    def is_plain_function(self, statement: ast.stmt) -> bool:
        """Tell whether a statement is a `def` that does nothing but make the function."""
        if not isinstance(statement, FunctionNode) or (self.has_own_decorators and statement.decorator_list):
            return False
        return has_plain_header(statement, evaluates_annotations=self.evaluates_annotations)


def read_outline(source: bytes, module: str, path: str) -> Outline:
    """Read a file that is imported under a dotted name. Raise SyntaxError if it can't be parsed."""
    tree = parse_python(source)
    try:
        return _build_outline(tree, module, path)
    except RecursionError as error:
        raise SyntaxError(str(error)) from None


def _build_outline(tree: ast.Module, module: str, path: str) -> Outline:
    package = module
    if PurePosixPath(path).name != "__init__.py":
        package = module.rpartition(".")[0]
    statements = list(_walk_statements(tree))
    imported = _map_imported_names(statements)
    has_star = "*" in imported
    docstrings = [ast.dump(statement) for statement in statements if _is_docstring(statement)]
    functions = list(_take_functions(tree.body, ""))
    for node in (tree, *statements):
        _drop_docstrings(node)
    own_names = None
    if not has_star:
        own_names = set(list_bound_names(tree))
        own_names.update(name for node in statements if isinstance(node, ast.Global) for name in node.names)

    scope = Scope(package, module.rpartition(".")[2], own_names, imported)
    outline = Outline(scope, not any(map(_makes_annotations_lazy, tree.body)), functions)
    outline.has_own_decorators = any(map(_binds_own_decorator, tree.body))
    outline.docstrings = docstrings
    for statement in tree.body:
        outline.steps += _split_into_steps(statement, outline)
    return outline


def _walk_statements(node: ast.AST) -> Iterator[ast.stmt]:
    for block in list_blocks(node):
        for statement in block:
            yield statement
            yield from _walk_statements(statement)


def _is_docstring(statement: ast.stmt) -> bool:
    """Tell whether a statement is only a literal, as a docstring and `...` are."""
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _drop_docstrings(node: ast.AST) -> None:
    for block in list_blocks(node):
        block[:] = _keep_code(block)


def _keep_code(block: Sequence[ast.stmt]) -> list[ast.stmt]:
    return [statement for statement in block if not _is_docstring(statement) and not isinstance(statement, ast.Pass)]


def _take_functions(block: Sequence[ast.stmt], prefix: str) -> Iterator[Function]:
    """Yield the functions in a block, and leave only their headers in it."""
    for statement in block:
        if isinstance(statement, FunctionNode):
            first_line = min(node.lineno for node in (statement, *statement.decorator_list))
            end = (statement.end_lineno or first_line) + 1
            body = statement.body
            statement.body = []
            body_lines = range(body[0].lineno, end)
            yield Function(prefix + statement.name, statement, _keep_code(body), range(first_line, end), body_lines)
        elif isinstance(statement, ast.ClassDef):
            yield from _take_functions(statement.body, f"{prefix}{statement.name}.")
        else:
            for inner in list_blocks(statement):
                yield from _take_functions(inner, prefix)


def _map_imported_names(statements: Sequence[ast.stmt]) -> dict[str, set[str]]:
    imported = defaultdict(set)
    for statement in statements:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for alias in statement.names:
                name = _name_bound_by(alias)
                original = name
                if alias.asname:
                    original = alias.name.rpartition(".")[2]
                imported[name].add(original)
    return dict(imported)


def _name_bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def list_bound_names(node: ast.AST) -> Iterator[str]:
    """Yield the names that a step may bind in its module."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield node.name
        case ast.alias():
            yield _name_bound_by(node)
        case ast.Name(ctx=ast.Store()):
            yield node.id
        case _:
            for child in ast.iter_child_nodes(node):
                yield from list_bound_names(child)


def _binds_own_decorator(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ImportFrom) and not statement.level:
        module = statement.module or ""
        if is_in_standard_library(module) or module in DECORATOR_LIBRARIES:
            return False
    is_binding = is_definition(statement) or isinstance(statement, ast.ImportFrom)
    return is_binding and not PLAIN_DECORATORS.isdisjoint(list_bound_names(statement))


def _makes_annotations_lazy(statement: ast.stmt) -> bool:
    is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
    return is_future and LAZY_ANNOTATIONS in list_bound_names(statement)


def _split_into_steps(statement: ast.stmt, outline: Outline) -> list[Step]:
    evaluates_annotations = outline.evaluates_annotations
    match statement:
        case ast.Import():
            return list(_split_import(statement))
        case ast.ImportFrom() if statement.module != "__future__" and statement.names[0].name != "*":
            return list(_split_import_from(statement, outline.scope.package))
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
            return [step for inner in statement.orelse for step in _split_into_steps(inner, outline)]
        case ast.FunctionDef() | ast.AsyncFunctionDef() if outline.is_plain_function(statement):
            parts = list_evaluated_parts(statement, evaluates_annotations=evaluates_annotations)
            return [_bind(statement.name, statement, parts)]
        case ast.Assign(targets=[ast.Name(id=name)]) if is_plain_value(statement.value):
            return [_bind(name, statement, [statement.value])]
        case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value) if is_plain_value(value):
            if not evaluates_annotations:
                return [_bind(name, statement, [value])]
            if is_plain_annotation(statement.annotation):
                return [_bind(name, statement, [value, statement.annotation])]
    return [Action(statement)]


def _bind(name: str, statement: ast.stmt, evaluated: Sequence[ast.expr]) -> Binding:
    return Binding(name, statement, tuple(lookup for part in evaluated for lookup in find_lookups(part)))


def _split_import(statement: ast.Import) -> Iterator[Step]:
    for alias in statement.names:
        yield Load(alias.name, statement)
        source = alias.name
        if not alias.asname:
            source = _name_bound_by(alias)
        yield Binding(_name_bound_by(alias), statement, source=source)


def _split_import_from(statement: ast.ImportFrom, package: str) -> Iterator[Step]:
    module = name_source_module(statement, package)
    yield Load(module, statement)
    for alias in statement.names:
        yield Binding(_name_bound_by(alias), statement, source=f"{module}.{alias.name}")


def list_imports(steps: Sequence[Step]) -> set[str]:
    """Return the dotted names of the modules that the steps import, and of what they take from them."""
    modules = {step.module for step in steps if isinstance(step, Load)}
    return modules | {step.source for step in steps if isinstance(step, Binding) and step.source}


def is_magic_name(name: str) -> bool:
    """Tell whether Python or pytest reads a module-level name by itself."""
    return name.startswith(MAGIC_PREFIXES) and name not in ORDINARY_DUNDERS


def is_in_standard_library(dotted: str) -> bool:
    return dotted.partition(".")[0] in sys.stdlib_module_names
