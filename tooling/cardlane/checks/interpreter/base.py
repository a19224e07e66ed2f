"""The interpreter's state. The package's header lists the classes that build on it."""

import abc
import ast
import contextlib
from collections.abc import Iterator
from typing import Any, Protocol

from cardlane.checks.interpreter.objects import Function, Imported, LimitError, Scope
from cardlane.checks.interpreter.recorder import Recorder
from cardlane.checks.python.modules import FunctionNode, Module
from cardlane.checks.values import Location

MOST_STEPS = 50_000


class Loader(Protocol):
    """Gives an interpreter the rest of the project. `ModuleCache` is the one implementation."""

    def follow_import(self, imported: Imported) -> tuple[Scope, list[str]] | None:
        """Return the scope of the imported module, and the names that are left to look up there.

        Return None for a module as a whole, and for code that isn't followed.
        """

    def load_data(self, source: Any) -> Any:
        """Return the data in an open YAML or JSON file, or in the text that was read from one."""

    def is_worth_entering(self, module: Module, function: FunctionNode) -> bool:
        """Tell whether the body of a function may matter to a rule."""


class InterpreterBase(abc.ABC):
    def __init__(self, file: str, loader: Loader) -> None:
        self.loader = loader
        self.recorder = Recorder(file)
        # The number of expressions and statements so far.
        self.steps = 0
        # The functions that are running, from the outermost one.
        self.stack: list[ast.AST] = []
        # Modules are imported once and shared, so a trace changes only copies of their lists and dicts.
        self.copies: dict[int, Any] = {}
        # The scope of the module that this interpreter imports, if it imports one. Its values aren't copied.
        self.import_scope: Scope | None = None

    def count_step(self) -> None:
        self.steps += 1
        if self.steps > MOST_STEPS:
            raise LimitError

    @contextlib.contextmanager
    def nested_context(self, **changes: Any) -> Iterator[None]:
        """Change fields of the `ExecutionContext` for a block. Any change that the block makes ends with it too."""
        outer_context = self.recorder.context
        self.recorder.context = outer_context._replace(**changes)
        try:
            yield
        finally:
            self.recorder.context = outer_context

    @abc.abstractmethod
    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        """Store a value in the target of an assignment. See assignments.py."""

    @abc.abstractmethod
    def look_up(self, name: str, scope: Scope) -> Any:
        """Return the value of a name. See names.py."""

    @abc.abstractmethod
    def get_attribute(self, owner: Any, name: str, location: Location) -> Any:
        """Return the value of `owner.name`. See names.py."""

    @abc.abstractmethod
    def call_function(self, function: Function, args: list[Any], keywords: dict[str, Any], location: Location) -> Any:
        """Follow a call of one of the project's functions, and return its result. See functions.py."""
