"""What the interpreter knows besides plain data, and the record that it keeps of a test."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cardlane.checks.python.modules import FunctionNode, Module
from cardlane.checks.values import Location, Opaque, Text

# Where `__file__` puts the project. Room above it shows a path that climbs too far.
FAKE_ROOT = "/\1/\1/\1/\1/\1/\1/\1/\2"


class HaltError(Exception):
    """The code being read raises, or skips."""


class LimitError(Exception):
    """Reading on would pass a limit."""


class FilePath(Text):
    """A `pathlib.Path`."""


@dataclass(eq=False)
class Scope:
    module: Module
    parent: "Scope | None" = None
    names: dict[str, Any] = field(default_factory=dict)
    results: list[Any] = field(default_factory=list)
    function: "Function | None" = None


class Imported(NamedTuple):
    """Looked up when it is used, so that only the modules that matter are parsed."""

    dotted: str
    importer: str


@dataclass(eq=False)
class Class:
    node: ast.ClassDef
    scope: Scope
    bases: list[Any]

    def lineage(self) -> Iterator["Class"]:
        pending, seen = [self], set()
        while pending:
            if (current := pending.pop()) not in seen:
                seen.add(current)
                yield current
                pending += (base for base in reversed(current.bases) if isinstance(base, Class))


@dataclass(eq=False)
class Instance:
    owners: list[Class]
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Function:
    node: FunctionNode | ast.Lambda
    scope: Scope
    # What `self` and `functools.partial` have filled in.
    args: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    owner: Class | None = None


@dataclass(frozen=True, eq=False)
class Partial:
    """`functools.partial` of a class, or of something outside the project."""

    callee: Any
    args: list[Any]
    keywords: dict[str, Any]


class ExecutionContext(NamedTuple):
    """How the test came to be where it is."""

    process: "Call | None" = None  # The call that started the child process; None in pytest's own.
    helper: "Call | None" = None  # The innermost call of a helper of the project.
    branches: tuple[object, ...] = ()  # The undecided branches that it is in.
    is_cleanup: bool = False
    restores_environ: bool = False  # Within something that restores the whole environment.
    is_optional: bool = False  # Only where the host has the cards, or expected to fail.


@dataclass(eq=False)
class Call:
    name: str
    short_name: str  # The last part of the name.
    args: list[Any]
    keywords: dict[str, Any]
    place: Location
    site: Location  # The line of the test or fixture that led here.
    context: ExecutionContext
    # For a helper of the project, its parameters' values, defaults included.
    parameters: dict[str, Any] | None = None
    # When what it starts is running, counted in calls.
    began: int = 0
    ended: float = float("inf")
    starts_a_rank: bool = False

    def argument(self, position: int, *names: str) -> Any:
        given = self.args[position : position + 1] or [self.keywords[name] for name in names if name in self.keywords]
        return given[0] if given else None


class CallResult(Opaque):
    def __init__(self, call: Call) -> None:
        super().__init__(f"{call.name[-200:]}()")
        self.call = call


@dataclass(frozen=True)
class EnvironmentWrite:
    """A change to the environment. The name is None where it is unknown, and the value where it is removed."""

    name: str | None
    value: Any
    place: Location
    site: Location
    context: ExecutionContext
    is_undone: bool  # It is part of a clean-up, or brings its own.
    after_calls: int


@dataclass(eq=False)
class Trace:
    """What one case of a test, a helper alone or a module's import would do."""

    file: str
    test: str | None = None
    span: range = range(0)  # The lines of the test.
    is_import: bool = False
    calls: list[Call] = field(default_factory=list)
    writes: list[EnvironmentWrite] = field(default_factory=list)
    patched: set[str] = field(default_factory=set)
    marks: list[Call] = field(default_factory=list)
    case: str | None = None  # pytest's id for its parameters, where that can be told.
    counts_cards: bool = False  # It skips on a host with too few.
    restores_environ: bool = False  # All of it runs in a child, or within something that restores the environment.
    is_complete: bool = True
