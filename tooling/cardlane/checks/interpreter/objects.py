"""The values that the interpreter knows besides plain data, and the two errors that stop it."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cardlane.checks.python.modules import FunctionNode, Module
from cardlane.checks.values import Text

# The project's root, as `__file__` shows it. No real path looks like this. The folders above the root leave room for
# a path that goes up too far, so that such a path can be reported.
FAKE_ROOT = "/\1/\1/\1/\1/\1/\1/\1/\2"
# Every path that was made from `__file__` starts with this.
FAKE_ROOT_TOP = "/\1/"


class HaltError(Exception):
    """The interpreted code raises an exception, or skips the test."""


class LimitError(Exception):
    """The interpreter has reached a limit on steps, or on the size of a value."""


class FilePath(Text):
    """A `pathlib.Path`."""


@dataclass(eq=False)
class Scope:
    """The names of a module, a class, a comprehension or one call of a function."""

    module: Module
    parent: "Scope | None" = None
    names: dict[str, Any] = field(default_factory=dict)
    # What the function returns or yields. Undecided branches may give several results.
    results: list[Any] = field(default_factory=list)
    function: "Function | None" = None


class Imported(NamedTuple):
    """An imported name. It is looked up when it is used, so that only the modules that matter are parsed."""

    dotted_name: str
    # The path of the file that has the import.
    importer: str


@dataclass(eq=False)
class Class:
    """One of the project's classes."""

    node: ast.ClassDef
    scope: Scope
    bases: list[Any]

    def lineage(self) -> Iterator["Class"]:
        """Yield this class and the project's classes that it inherits from, depth first."""
        pending = [self]
        seen = set()
        while pending:
            current = pending.pop()
            if current in seen:
                continue
            seen.add(current)
            yield current
            pending += [base for base in reversed(current.bases) if isinstance(base, Class)]


@dataclass(eq=False)
class Instance:
    """An object. It has no classes if it is only a namespace."""

    # In the order in which an attribute is searched.
    classes: list[Class]
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Function:
    """One of the project's functions, with the scope in which it was defined."""

    node: FunctionNode | ast.Lambda
    scope: Scope
    # The arguments that are bound already: `self`, or those of `functools.partial`.
    args: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    # The class that defines it, if it is a method.
    owner: Class | None = None


@dataclass(frozen=True, eq=False)
class Partial:
    """`functools.partial` of a class, or of something outside the project."""

    callee: Any
    args: list[Any]
    keywords: dict[str, Any]
