"""The result of judging one use against one version."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cardlane.upgrade.analysis.model.branches import ANY_ERROR
from cardlane.upgrade.analysis.model.trees import Place
from cardlane.upgrade.analysis.uses.model import Surroundings


class Fault(NamedTuple):
    """One way in which a use doesn't work."""

    # It continues a sentence that starts with the verdict's subject. Versions are compared by this text.
    text: str
    # True if the fault stands by itself. Otherwise it counts only where another version shows that we read rightly.
    is_certain: bool
    is_error: bool = True
    # What proves it, such as upstream's call.
    evidence: str = ""
    # A slow search for a reason why the use may work after all. It runs only if the fault would be reported.
    find_excuse: Callable[[], bool] | None = None
    # If this is empty, the verdict's cure holds.
    cure: str = ""


class Key(NamedTuple):
    """What identifies a use, the same for all versions."""

    rule: str
    path: str
    line: int
    column: int
    name: str


@dataclass
class Verdict:
    """A use, with its faults. A use that works has none."""

    key: Key
    # Upstream's dotted name for what is used.
    subject: str
    # Where upstream has it.
    place: Place | None
    faults: list[Fault] = field(default_factory=list)
    cure: str = ""
    # The names whose new home the cure gives.
    moved_names: Sequence[str] = ()
    # A checkout lacks such a module until it is built, so its absence says nothing.
    is_compiled: bool = False


def key_for(rule: str, path: str, node: ast.stmt | ast.expr | ast.alias, name: str) -> Key:
    line = node.lineno
    if isinstance(node, ast.Attribute):
        # In a chain over several lines, the name is on the last.
        line = node.end_lineno or line
    return Key(rule, path, line, node.end_col_offset or 0, name)


def weigh(fault: Fault, around: Surroundings, errors: frozenset[str]) -> list[Fault]:
    """Return the fault as it counts in its block, given the errors that it would raise there."""
    if around.is_undecided or around.caught & errors:
        return []
    if around.is_for_types:
        return [fault._replace(is_error=False, evidence="only type checkers read this")]
    if errors and around.caught & ANY_ERROR:
        return [fault._replace(is_certain=False, is_error=False, evidence="an `except` hides the error")]
    return [fault]
