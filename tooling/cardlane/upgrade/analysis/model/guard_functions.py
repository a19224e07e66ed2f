"""Work out the project's own functions that answer a question about upstream, such as `has_new_scheduler()`."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cardlane.checks.python.modules import FunctionNode, statements_in_scope
from cardlane.upgrade.analysis.model.branches import CERTAIN, GUARDED, Runs, split_into_branches
from cardlane.upgrade.analysis.model.guards import depends_on_version
from cardlane.upgrade.analysis.model.scopes import Scope, last_word, positional_parameters
from cardlane.upgrade.analysis.model.values import ABSENT, UNDECIDED, Function, Guard, Value, as_guarded, merge

if TYPE_CHECKING:
    from cardlane.upgrade.analysis.model.world import World

# A longer function does more than answer a question, unless its name says otherwise.
MOST_LINES = 30
_NAMES_A_VERSION = re.compile(r"version|_v?\d", re.IGNORECASE)


@dataclass
class _Answers:
    """What the `return` statements give that this version can reach."""

    values: list[Value] = field(default_factory=list)
    has_met_guard: bool = False


class GuardFunctions:
    """Follows such a function anew for each call, because its arguments may be versions."""

    def __init__(self, world: "World") -> None:
        self._world = world
        self._being_read: set[FunctionNode] = set()

    def call(self, function: Function, call: ast.Call, scope: Scope) -> Value:
        """Return the result of a call, if upstream's version decides it."""
        node = function.node
        if not _may_be_guard(function) or node in self._being_read:
            return None
        self._being_read.add(node)
        answers = _Answers()
        self._follow(node.body, self._enter(function, call, scope), answers)
        self._being_read.remove(node)

        values = [as_guarded(value) for value in answers.values]
        if depends_on_version(answers.values):
            return merge(values)
        if answers.has_met_guard and values and all(isinstance(value, Guard) for value in values):
            return merge(values)
        returns_only_none = set(values) == {ABSENT}
        is_because_of_version = answers.has_met_guard or ABSENT in answers.values
        if returns_only_none and is_because_of_version:
            return ABSENT
        is_named_as_guard = "version" in node.name.lower() and self._names_upstream(function)
        if is_named_as_guard or (answers.has_met_guard and _NAMES_A_VERSION.search(node.name)):
            return UNDECIDED
        return None

    def _names_upstream(self, function: Function) -> bool:
        text = function.parent.module.source(function.node).lower()
        words = set(re.findall(r"[^\W_]+", text)) | set(re.findall(r"\w+", text))
        return any(name.lower() in words for name in self._world.source.import_names)

    def _enter(self, function: Function, call: ast.Call, caller: Scope) -> Scope:
        """Return a scope for this call alone, in which the parameters have the call's arguments."""
        inner = Scope(function.parent.tree, function.parent.module, function.node, function.parent)
        arguments = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        if function.receiver is None:
            names = [parameter.arg for parameter in positional_parameters(function.node)]
            arguments.update(zip(names, call.args, strict=False))
        for name, argument in arguments.items():
            inner.current[name] = self._world.evaluator.evaluate(argument, caller)
        return inner

    def _follow(self, block: Sequence[ast.stmt], scope: Scope, answers: _Answers) -> bool:
        """Collect the results of a block. Tell whether the block surely leaves the function."""
        for statement in block:
            if isinstance(statement, ast.If | ast.Try):
                for branch in split_into_branches(self._world, scope, statement):
                    answers.has_met_guard |= branch.runs in GUARDED
                    leaves = branch.runs is not Runs.NEVER and self._follow(branch.block, scope, answers)
                    if leaves and branch.runs in CERTAIN:
                        return True
                continue
            for inner in statements_in_scope([statement]):
                if isinstance(inner, ast.Return) and inner.value:
                    answers.values.append(self._world.evaluator.evaluate(inner.value, scope))
            if isinstance(statement, ast.Return | ast.Raise):
                return True
        return False


def _may_be_guard(function: Function) -> bool:
    """Tell whether a function is the project's, and has the shape of one that answers a question."""
    node = function.node
    if function.parent.tree.is_upstream:
        return False
    if _NAMES_A_VERSION.search(node.name):
        return True
    if node.returns and last_word(node.returns) != "bool":
        return False
    return (node.end_lineno or node.lineno) - node.lineno <= MOST_LINES
