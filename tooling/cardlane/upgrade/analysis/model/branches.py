"""Decide which blocks of an `if` or a `try` run, with one version of upstream."""

import ast
import enum
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from cardlane.upgrade.analysis.model.guards import as_condition
from cardlane.upgrade.analysis.model.scopes import Scope, last_word
from cardlane.upgrade.analysis.model.values import Guard

if TYPE_CHECKING:
    from cardlane.upgrade.analysis.model.world import World

IMPORT_ERRORS = frozenset({"ImportError", "ModuleNotFoundError"})
# Code that catches one of these may be trying out what upstream has.
PROBING_ERRORS = IMPORT_ERRORS | {"AttributeError", "TypeError"}
ANY_ERROR = frozenset({"Exception", "BaseException"})


class Runs(enum.Enum):
    ALWAYS = enum.auto()
    # It depends on something other than upstream's version.
    SOMETIMES = enum.auto()
    # It runs with this version, and not with some other.
    BY_VERSION = enum.auto()
    # It depends on the version, in a way that we can't follow.
    UNDECIDED = enum.auto()
    FOR_TYPES = enum.auto()
    NEVER = enum.auto()


# A block of one of these kinds shows that its statement is a guard.
GUARDED = frozenset({Runs.BY_VERSION, Runs.UNDECIDED, Runs.NEVER})
# If a block of one of these kinds leaves its function, so does its statement.
CERTAIN = frozenset({Runs.ALWAYS, Runs.BY_VERSION})


class Branch(NamedTuple):
    block: Sequence[ast.stmt]
    runs: Runs
    # The names of the errors that are handled around this block.
    caught: frozenset[str] = frozenset()


def split_into_branches(world: "World", scope: Scope, statement: ast.If | ast.Try) -> list[Branch]:
    if isinstance(statement, ast.Try):
        return _split_try(world, scope, statement)
    if_true, if_false = decide(world, scope, statement.test)
    return [Branch(statement.body, if_true), Branch(statement.orelse, if_false)]


def decide(world: "World", scope: Scope, test: ast.expr) -> tuple[Runs, Runs]:
    """Return whether the code for a true condition runs, and whether the code for a false one does."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        if_true, if_false = decide(world, scope, test.operand)
        return if_false, if_true
    if last_word(test) == "TYPE_CHECKING":
        return Runs.FOR_TYPES, Runs.ALWAYS
    if scope.tree.is_upstream:
        return Runs.SOMETIMES, Runs.SOMETIMES
    value = as_condition(world.evaluator.evaluate(test, scope))
    if not isinstance(value, Guard):
        return Runs.SOMETIMES, Runs.SOMETIMES
    if value.truth is None:
        return Runs.UNDECIDED, Runs.UNDECIDED
    if value.truth:
        return Runs.BY_VERSION, Runs.NEVER
    return Runs.NEVER, Runs.BY_VERSION


def decide_outcome(world: "World", scope: Scope, test: ast.expr, *, is_true: bool) -> Runs:
    """Return whether the code for one outcome of a condition runs."""
    if_true, if_false = decide(world, scope, test)
    if is_true:
        return if_true
    return if_false


def _split_try(world: "World", scope: Scope, statement: ast.Try) -> list[Branch]:
    caught = frozenset(name for handler in statement.handlers for name in _errors_handled_by(handler))
    imports = [inner for inner in statement.body if isinstance(inner, ast.Import | ast.ImportFrom)]
    works: list[bool | None] = []
    if scope.tree.is_upstream:
        caught = frozenset()
    if caught & (IMPORT_ERRORS | ANY_ERROR):
        works = [world.imports.works(scope, inner) for inner in imports]

    body = [Branch(statement.body, Runs.SOMETIMES, caught), Branch(statement.orelse, Runs.SOMETIMES)]
    handlers_run = Runs.SOMETIMES
    if False in works:
        failing = statement.body.index(imports[works.index(False)])
        body = [
            Branch(statement.body[:failing], Runs.SOMETIMES, caught),
            Branch([*statement.body[failing:], *statement.orelse], Runs.NEVER),
        ]
        handlers_run = Runs.BY_VERSION
    elif works and all(works):
        body = [Branch(statement.body, Runs.BY_VERSION, caught), Branch(statement.orelse, Runs.BY_VERSION)]
        handlers_run = Runs.NEVER
    elif caught & (PROBING_ERRORS - IMPORT_ERRORS) or True in works:
        handlers_run = Runs.UNDECIDED
    handlers = []
    for handler in statement.handlers:
        runs = handlers_run
        if _errors_handled_by(handler).isdisjoint(PROBING_ERRORS | ANY_ERROR):
            runs = Runs.SOMETIMES
        handlers.append(Branch(handler.body, runs))
    return [*body, *handlers, Branch(statement.finalbody, Runs.ALWAYS)]


def _errors_handled_by(handler: ast.ExceptHandler) -> set[str]:
    """Return the names of the errors that a handler takes. A handler that ends by raising one handles none."""
    if isinstance(handler.body[-1], ast.Raise):
        return set()
    if handler.type is None:
        return {"BaseException"}
    if isinstance(handler.type, ast.Tuple):
        return {last_word(error) for error in handler.type.elts}
    return {last_word(handler.type)}
