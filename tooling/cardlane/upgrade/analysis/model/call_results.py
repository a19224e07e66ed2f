"""Infer what a call returns."""

import ast
from typing import TYPE_CHECKING

from cardlane.checks.python.modules import FunctionNode
from cardlane.upgrade.analysis.model import guards
from cardlane.upgrade.analysis.model.annotations import read_annotation
from cardlane.upgrade.analysis.model.guard_functions import GuardFunctions
from cardlane.upgrade.analysis.model.members import MISSING, Member
from cardlane.upgrade.analysis.model.scopes import (
    Scope,
    code_of,
    decorator_names,
    last_word,
    path_of,
    text_of,
)
from cardlane.upgrade.analysis.model.values import (
    UNDECIDED,
    ClassValue,
    Container,
    Function,
    Guard,
    InstalledVersion,
    Instance,
    Literal,
    ModuleValue,
    Outside,
    Owner,
    Super,
    Tuple,
    Value,
    as_guarded,
    item_of,
)

if TYPE_CHECKING:
    from cardlane.upgrade.analysis.model.world import World

_RETURNS_ITS_ARGUMENT = ("copy.copy", "copy.deepcopy", "dataclasses.replace")
_RETURNS_THE_ITEMS = ("list", "tuple", "sorted", "reversed", "set", "iter")
_CONVERTS = ("int", "float", "map", "bool", "len", "any", "all")
_WRAPS_THE_RESULT = {"contextmanager", "asynccontextmanager"}


class CallResults:
    """Gives the result of a call: from an annotation, from a short body, or from what a builtin is known to do."""

    def __init__(self, world: "World") -> None:
        self._world = world
        self._results: dict[FunctionNode, Value] = {}
        self._guard_functions = GuardFunctions(world)

    def evaluate(self, call: ast.Call, scope: Scope) -> Value:
        source = self._world.source
        if call.args and "version" in last_word(call.func) and guards.is_guard_function(source, last_word(call.func)):
            return guards.compare(InstalledVersion(source.version), ast.Eq(), self._argument(call, scope))
        result = self._follow_call(call, scope)
        if result is None and not scope.tree.is_upstream and self._is_about_version(call, scope):
            return UNDECIDED
        return result

    def _follow_call(self, call: ast.Call, scope: Scope) -> Value:
        evaluator = self._world.evaluator
        callee = evaluator.evaluate(call.func, scope)
        if isinstance(callee, ClassValue):
            return Instance(callee.cls)
        if isinstance(callee, Outside):
            return self._call_outside(callee, call, scope)
        if isinstance(callee, Function):
            return self._call_function(callee, call, scope)
        if isinstance(call.func, ast.Attribute):
            return self._call_builtin_method(evaluator.evaluate(call.func.value, scope), call, scope)
        return None

    def result_of(self, function: Function) -> Value:
        """Return what a function gives for any arguments."""
        node = function.node
        if node not in self._results:
            self._results[node] = None
            self._results[node] = self._infer_result(function)
        return self._results[node]

    def _infer_result(self, function: Function) -> Value:
        node = function.node
        if decorator_names(node) & _WRAPS_THE_RESULT:
            return None
        if node.returns:
            declared = read_annotation(self._world, node.returns, function.parent)
            if declared is not None:
                return declared
        body = code_of(node)
        if len(body) == 1 and isinstance(body[0], ast.Return) and body[0].value:
            value = self._world.evaluator.evaluate(body[0].value, self._world.scope_of(node, function.parent))
            # A subclass may well return another constant.
            if not isinstance(value, Literal):
                return value
        return None

    def _call_function(self, function: Function, call: ast.Call, scope: Scope) -> Value:
        return self._guard_functions.call(function, call, scope) or self.result_of(function)

    def _is_about_version(self, call: ast.Call, scope: Scope) -> bool:
        """Tell whether a call that we can't follow is given upstream's version, or asks for it."""
        if guards.is_about_version(self._world.source, call):
            return True
        # Other arguments are seldom the version, and their values may take a parse of upstream.
        names = [it for it in call.args if "version" in last_word(it).lower() or path_of(it) in scope.current]
        return any(isinstance(self._world.evaluator.evaluate(name, scope), InstalledVersion) for name in names)

    def _call_outside(self, callee: Outside, call: ast.Call, scope: Scope) -> Value:
        name = callee.name
        if name == "super":
            return self._call_super(call, scope)
        if not call.args:
            return None
        if name == "hasattr":
            return self._has_attribute(self._argument(call, scope), text_of(call.args[-1]), scope)
        if name == "getattr" and len(call.args) > 1:
            return self._get_attribute(call, scope)
        if name.endswith(".cast"):
            return read_annotation(self._world, call.args[0], scope)
        if name == "importlib.import_module":
            return self._world.imports.find_named_module(scope, call.args[0])
        if name in _RETURNS_ITS_ARGUMENT:
            return self._argument(call, scope)
        if name in _RETURNS_THE_ITEMS:
            return self._collect_items(self._argument(call, scope))
        if name == "enumerate":
            return Container(Tuple((None, item_of(self._argument(call, scope)))))
        if name == "zip":
            items = [item_of(self._world.evaluator.evaluate(argument, scope)) for argument in call.args]
            return Container(Tuple(tuple(items)))
        if scope.tree.is_upstream:
            return None
        if guards.may_call_for_version(callee):
            return guards.call_outside(self._world.source, callee, self._argument(call, scope))
        if name in _CONVERTS and guards.depends_on_version([self._argument(call, scope, -1)]):
            return UNDECIDED
        if name in ("dir", "vars") and guards.is_code_of_upstream(self._argument(call, scope)):
            return UNDECIDED
        return None

    def _collect_items(self, value: Value) -> Value:
        if guards.depends_on_version([value]):
            return UNDECIDED
        return Container(item_of(value))

    def _call_super(self, call: ast.Call, scope: Scope) -> Value:
        if call.args:
            named = self._argument(call, scope)
            if isinstance(named, ClassValue):
                return Super(named.cls)
            return None
        if scope.enclosing_class:
            return Super(scope.enclosing_class)
        return None

    def _get_attribute(self, call: ast.Call, scope: Scope) -> Value:
        """Answer `getattr`, with or without a default."""
        owner = self._argument(call, scope)
        name = text_of(call.args[1])
        if name is None:
            return None
        may_be_absent = len(call.args) > 2 and guards.is_code_of_upstream(owner)
        if may_be_absent and self._has_attribute(owner, name, scope) == Guard(False):
            return as_guarded(self._argument(call, scope, 2))
        return self._world.evaluator.read_attribute(owner, name)

    def _has_attribute(self, owner: Value, name: str | None, scope: Scope) -> Value:
        """Answer `hasattr` for something of upstream."""
        if scope.tree.is_upstream or name is None or name.startswith("__") or not isinstance(owner, Owner):
            return None
        if isinstance(owner, ModuleValue):
            is_upstream = owner.tree.is_upstream
        else:
            is_upstream = owner.cls.first_upstream is not None
        if not is_upstream:
            return None
        member = self._world.members.find(owner, name)
        if member is MISSING:
            return Guard(False)
        if member is None:
            return UNDECIDED
        if member.is_upstream and _is_always_set(member):
            return Guard(True)
        return None

    def _call_builtin_method(self, receiver: Value, call: ast.Call, scope: Scope) -> Value:
        name = last_word(call.func)
        if isinstance(receiver, InstalledVersion) and name == "startswith" and call.args:
            return guards.starts_with(receiver, self._argument(call, scope))
        if guards.depends_on_version([receiver]):
            return UNDECIDED
        if not isinstance(receiver, Container):
            return None
        if name in ("pop", "popleft", "get"):
            return receiver.item
        if name == "values":
            return Container(receiver.item)
        if name == "items":
            return Container(Tuple((None, receiver.item)))
        return None

    def _argument(self, call: ast.Call, scope: Scope, position: int = 0) -> Value:
        return self._world.evaluator.evaluate(call.args[position], scope)


def _is_always_set(member: Member) -> bool:
    """Tell whether an attribute is there from the start, and isn't first set by some method."""
    if member.scope or not member.bindings:
        return True
    return any(binding.node in binding.scope.node.body and binding.scope.is_init for binding in member.bindings)
