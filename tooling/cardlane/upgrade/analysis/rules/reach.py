"""Tell whether a function of upstream still runs, once the project's subclasses and patches are in place."""

import ast

from cardlane.checks.python.modules import FunctionNode
from cardlane.upgrade.analysis.model.classes import Class
from cardlane.upgrade.analysis.model.scopes import Scope, last_word
from cardlane.upgrade.analysis.rules.case import Case

# How many private methods are followed up to a public one.
LONGEST_CHAIN = 4


def is_in_use(case: Case, scope: Scope, subject: Class | None, depth: int = 0) -> bool:
    """Tell whether code of upstream may run. `subject` is the class whose instance we are asking about."""
    function = _outermost_function(scope)
    if function is None:
        return True
    assert isinstance(function.node, FunctionNode)
    assert function.parent is not None
    name = function.node.name
    if _is_patched_away(case, function):
        return False
    cls = function.parent.cls
    if cls is None:
        return True

    if subject and cls in subject.order and not subject.is_upstream:
        users = [subject]
    else:
        users = case.subclasses.get(cls, [])
    if users and not any(_inherits(user, cls, name) for user in users):
        return False
    if not users and cls is not subject and _has_counterpart(case, cls):
        return False
    if not name.startswith("_") or name.startswith("__") or case.uses.is_read_by_product(name):
        return True
    return _has_caller_in_use(case, cls, name, subject, depth)


def _outermost_function(start: Scope) -> Scope | None:
    function = None
    scope: Scope | None = start
    while scope:
        if scope.is_function:
            function = scope
        scope = scope.parent
    return function


def _is_patched_away(case: Case, function: Scope) -> bool:
    """Tell whether a patch replaces a function, and doesn't keep the original to call it."""
    patches = case.product_patches_of(function)
    if not patches:
        return False
    paths = {patch.path for patch in patches}
    return not any(use.path in paths and case.scope_of(use.callee) is function for use in case.uses.calls)


def _inherits(user: Class, cls: Class, name: str) -> bool:
    """Tell whether a class runs the method of an ancestor, because each override on the way calls the next one."""
    for ancestor in user.order[: user.order.index(cls)]:
        method = ancestor.method(name)
        if method is None:
            continue
        callees = [node.func for node in ast.walk(method.node) if isinstance(node, ast.Call)]
        calls_next = any(isinstance(callee, ast.Attribute) and _is_call_to_base(callee, name) for callee in callees)
        if not calls_next:
            return False
    return True


def _is_call_to_base(callee: ast.Attribute, name: str) -> bool:
    receiver = last_word(callee.value)
    return callee.attr == name and (receiver == "super" or receiver[:1].isupper())


def _has_counterpart(case: Case, cls: Class) -> bool:
    """Tell whether the project has its own class beside this one, as its own worker beside upstream's."""
    if case.product_patches_of(cls.scope):
        return True
    return any(ancestor in case.subclasses for ancestor in cls.order[1:])


def _has_caller_in_use(case: Case, cls: Class, name: str, subject: Class | None, depth: int) -> bool:
    """Tell whether a private method is called from one that is in use."""
    if depth > LONGEST_CHAIN:
        return False
    family = cls.order
    if subject and cls in subject.order:
        family = [ancestor for ancestor in subject.order if ancestor.is_upstream]
    callers = []
    for member in family:
        for other_name, method in member.methods():
            assert isinstance(method.node, FunctionNode)
            if other_name != name and f".{name}" in method.module.source(method.node):
                callers.append(method)
    return not callers or any(is_in_use(case, caller, subject, depth + 1) for caller in callers)
