"""Modules, classes and functions, as places where names are bound."""

import ast
import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cardlane.checks.python.modules import FunctionNode, FunctionOrClassNode, Module
from cardlane.upgrade.analysis.model.trees import Place, Tree, module_name
from cardlane.upgrade.analysis.model.values import Value

if TYPE_CHECKING:
    from cardlane.upgrade.analysis.model.classes import Class


ImportNode = ast.Import | ast.ImportFrom


@dataclass(eq=False, slots=True)
class Binding:
    """One statement or parameter that gives a name a value."""

    scope: "Scope"
    node: ast.stmt | ast.arg
    # The name in an import, or the expression in an assignment or a loop.
    source: ast.alias | ast.expr | None = None
    annotation: ast.expr | None = None
    # For `a, (b, c) = source`, the positions that lead to this name.
    positions: tuple[int, ...] = ()
    # Under `if TYPE_CHECKING`.
    is_for_types: bool = False
    # In a block that runs because of upstream's version.
    is_guarded: bool = False

    @property
    def is_declaration(self) -> bool:
        """Tell whether this is an annotation with no value, which binds nothing when it runs."""
        return isinstance(self.node, ast.AnnAssign) and self.node.value is None

    @property
    def place(self) -> Place:
        return Place(self.scope.module.path, self.node.lineno)


class Scope:
    """A module, the body of a class, or a function. `World` makes one for each, and finds its bindings."""

    def __init__(
        self, tree: Tree, module: Module, node: ast.Module | FunctionOrClassNode, parent: "Scope | None"
    ) -> None:
        self.tree = tree
        self.module = module
        self.node = node
        self.parent = parent
        # None until somebody asks. `from x import *` is under the name `*`.
        self.bindings: dict[str, list[Binding]] | None = None
        # False while the bindings are being found. A circular import can see that.
        self.is_complete = False
        # For the body of a class.
        self.cls: Class | None = None
        self.values_of_names: dict[str, Value] = {}
        self.values_of_nodes: dict[ast.expr, Value] = {}
        # What names such as `x` and `self.x` are at the statement that the walker has reached.
        self.current: dict[str, Value] = {}
        # Those of its names that have a dot, or had.
        self.narrowed_attributes: set[str] = set()

    @property
    def is_function(self) -> bool:
        return isinstance(self.node, FunctionNode)

    @property
    def is_init(self) -> bool:
        return isinstance(self.node, FunctionNode) and self.node.name == "__init__"

    @functools.cached_property
    def name(self) -> str:
        """The dotted name, such as `package.module.Class.method`."""
        if self.parent is None or isinstance(self.node, ast.Module):
            return module_name(self.module.path)
        return f"{self.parent.name}.{self.node.name}"

    @property
    def place(self) -> Place:
        return Place(self.module.path, getattr(self.node, "lineno", 1))

    @property
    def enclosing_class(self) -> "Class | None":
        """The nearest class around this scope."""
        scope: Scope | None = self
        while scope and scope.cls is None:
            scope = scope.parent
        if scope is None:
            return None
        return scope.cls


def path_of(node: ast.expr) -> str | None:
    """Return the text of a plain chain of names, such as `self.config.model`."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        start = path_of(node.value)
        if start:
            return f"{start}.{node.attr}"
    return None


def last_word(node: ast.expr) -> str:
    """Return the last name of what an expression names, calls or indexes. For others it is empty."""
    while isinstance(node, ast.Call | ast.Subscript):
        if isinstance(node, ast.Call):
            node = node.func
        else:
            node = node.value
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Name):
        return node.id
    return ""


def text_of(node: ast.expr | None) -> str | None:
    """Return the value of a string literal."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    return None


def decorator_names(node: FunctionOrClassNode) -> set[str]:
    return {last_word(decorator) for decorator in node.decorator_list}


def positional_parameters(node: FunctionNode) -> list[ast.arg]:
    return [*node.args.posonlyargs, *node.args.args]


def code_of(node: FunctionOrClassNode) -> list[ast.stmt]:
    """Return a body without its docstring."""
    first = node.body[0]
    if isinstance(first, ast.Expr) and text_of(first.value) is not None:
        return node.body[1:]
    return node.body
