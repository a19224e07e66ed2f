"""Infer what a call returns."""

import ast
import re
from typing import TYPE_CHECKING

from cardlane.checks.python.modules import FunctionNode, statements_in_scope
from cardlane.upgrade.analysis.model import guards
from cardlane.upgrade.analysis.model.annotations import read_annotation
from cardlane.upgrade.analysis.model.members import MISSING, Member
from cardlane.upgrade.analysis.model.scopes import (
    Scope,
    code_of,
    decorator_names,
    last_word,
    positional_parameters,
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
    item_of,
    merge,
)

if TYPE_CHECKING:
    from cardlane.upgrade.analysis.model.world import World

_RETURNS_ITS_ARGUMENT = ("copy.copy", "copy.deepcopy", "dataclasses.replace")
_RETURNS_THE_ITEMS = ("list", "tuple", "sorted", "reversed", "set", "iter")
_WRAPS_THE_RESULT = {"contextmanager", "asynccontextmanager"}


class CallResults:
    """Gives the result of a call: from an annotation, from a short body, or from what a builtin is known to do."""

    def __init__(self, world: "World") -> None:
        self._world = world
        self._results: dict[FunctionNode, Value] = {}
        self._being_read: set[FunctionNode] = set()

    def evaluate(self, call: ast.Call, scope: Scope) -> Value:
        evaluator = self._world.evaluator
        source = self._world.source
        if call.args and "version" in last_word(call.func) and guards.is_guard_function(source, last_word(call.func)):
            return guards.compare(InstalledVersion(source.version), ast.Eq(), self._argument(call, scope))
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
        if not function.parent.tree.is_upstream and self._may_read_version(function):
            value = self._follow_guard(function, call, scope)
            if value is not None:
                return value
        return self.result_of(function)

    def _may_read_version(self, function: Function) -> bool:
        """Tell whether a function of the project is about upstream's version, going by its name and its text."""
        if not re.search(r"version|_v?\d", function.node.name, re.IGNORECASE):
            return False
        text = function.parent.module.source(function.node).lower()
        return "version" in text and any(name.lower() in text for name in self._world.source.import_names)

    def _follow_guard(self, function: Function, call: ast.Call, scope: Scope) -> Value:
        """Work out a function that compares the version, with the arguments of this call."""
        node = function.node
        if node in self._being_read:
            return None
        self._being_read.add(node)
        # A scope of its own, because the values in it hold for this call alone.
        inner = Scope(function.parent.tree, function.parent.module, node, function.parent)
        if function.receiver is None:
            for parameter, argument in zip(positional_parameters(node), call.args, strict=False):
                inner.current[parameter.arg] = self._world.evaluator.evaluate(argument, scope)
        statements = list(statements_in_scope(node.body))
        results = [statement.value for statement in statements if isinstance(statement, ast.Return)]
        tests = [statement.test for statement in statements if isinstance(statement, ast.If)]
        values = [self._world.evaluator.evaluate(result, inner) for result in results if result]
        conditions = [self._world.evaluator.evaluate(test, inner) for test in tests]
        self._being_read.remove(node)
        if guards.depends_on_version(values):
            return merge(values)
        if guards.depends_on_version(conditions) or "version" in node.name.lower():
            return UNDECIDED
        return None

    def _call_outside(self, callee: Outside, call: ast.Call, scope: Scope) -> Value:
        name = callee.name
        if name == "super":
            return self._call_super(call, scope)
        if not call.args:
            return None
        if name == "hasattr":
            return self._has_attribute(call, scope)
        if name == "getattr" and len(call.args) > 1:
            attribute = text_of(call.args[1])
            return self._world.evaluator.read_attribute(self._argument(call, scope), attribute or "__unknown__")
        if name.endswith(".cast"):
            return read_annotation(self._world, call.args[0], scope)
        if name == "importlib.import_module":
            module_name = text_of(call.args[0])
            if module_name is None:
                return None
            return self._world.imports.find_module(scope, module_name)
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
        if name in ("int", "map", "bool", "len") and guards.depends_on_version([self._argument(call, scope, -1)]):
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

    def _has_attribute(self, call: ast.Call, scope: Scope) -> Value:
        """Answer `hasattr` for something of upstream."""
        owner = self._argument(call, scope)
        name = text_of(call.args[-1])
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
