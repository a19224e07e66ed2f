"""The interpreter's result: the record of what a test would do."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cardlane.checks.values import Location, Opaque

# A long chain such as `a().b().c()` keeps only the end of its name.
LONGEST_CALL_NAME = 200


class ExecutionContext(NamedTuple):
    """How the test came to a call or a write."""

    # The call that started the child process. It is None in pytest's own process.
    process: "Call | None" = None
    # The innermost call of one of the project's functions.
    helper: "Call | None" = None
    # One token for each undecided branch that the code is in.
    branches: tuple[object, ...] = ()
    # The code is in a `finally`, a tear-down or something like them.
    is_cleanup: bool = False
    # The code is inside something that restores the whole environment.
    restores_environ: bool = False
    # The code runs only where the host has enough cards, or the test expects it to fail.
    is_optional: bool = False


@dataclass(eq=False)
class Call:
    """One call, of the project's own code or of anything else."""

    # The dotted name as far as it is known, such as `socket.socket().bind`.
    name: str
    # The last part of the name.
    short_name: str
    args: list[Any]
    keywords: dict[str, Any]
    location: Location
    # The line of the test or the fixture that led to this call.
    test_line: Location
    context: ExecutionContext
    # If the callee is the project's own: the values of its parameters, with the defaults.
    parameters: dict[str, Any] | None = None
    # When the thing that this call starts is running. Time is counted in calls of the trace.
    began: int = 0
    ended: float = math.inf
    # It starts a process whose code mentions a rank.
    starts_a_rank: bool = False

    @property
    def is_external(self) -> bool:
        """Whether the callee is outside the project's tests and their helpers."""
        return self.parameters is None

    def argument(self, position: int, *names: str) -> Any:
        """Return the argument at a position, or else the first of these keywords, or else None."""
        if 0 <= position < len(self.args):
            return self.args[position]
        for name in names:
            if name in self.keywords:
                return self.keywords[name]
        return None

    def enclosing_calls(self) -> Iterator["Call"]:
        """Yield the calls of the project's functions that led to this call, from the innermost one."""
        helper = self.context.helper
        while helper:
            yield helper
            helper = helper.context.helper


class CallResult(Opaque):
    """The unknown result of an external call."""

    def __init__(self, call: Call) -> None:
        super().__init__(f"{call.name[-LONGEST_CALL_NAME:]}()")
        self.call = call


@dataclass(frozen=True)
class EnvironmentWrite:
    """A change to one environment variable."""

    # None if the name is unknown.
    name: str | None
    # None if the variable is removed.
    value: Any
    location: Location
    # The line of the test or the fixture that led to this write.
    test_line: Location
    context: ExecutionContext
    # The write is part of a clean-up, or comes with its own clean-up, as `monkeypatch.setenv` does.
    is_undone: bool
    # The number of calls in the trace before this write.
    after_calls: int
    # It is a `setdefault`, so a value from outside wins.
    is_default: bool = False


@dataclass(eq=False)
class Trace:
    """What one case of a test would do, or a helper alone, or the import of a module."""

    file: str
    # The test's name and lines. A helper and an import have none.
    test: str | None = None
    lines: range = range(0)
    # pytest's id for the parameters of this case, if that id is known.
    case_id: str | None = None
    is_import: bool = False
    calls: list[Call] = field(default_factory=list)
    writes: list[EnvironmentWrite] = field(default_factory=list)
    # The last part of each name that a mock replaces.
    patched: set[str] = field(default_factory=set)
    marks: list[Call] = field(default_factory=list)
    # The test looks at the number of cards, for example to skip on a host with too few.
    counts_cards: bool = False
    # All of the test runs in a child process, or inside something that restores the environment.
    restores_environ: bool = False
    # False if the code raised or skipped, or if the interpreter reached a limit.
    is_complete: bool = True

    def is_mocked(self, call: Call) -> bool:
        """Tell whether a call goes to a mock."""
        parts = call.name.replace("()", "").split(".")
        return not self.patched.isdisjoint(parts) or "mock" in call.name.lower()
