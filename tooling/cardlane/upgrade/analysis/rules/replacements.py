"""List the functions of upstream that the project overrides or patches."""

import ast
import dataclasses
import re
from collections.abc import Iterator
from typing import NamedTuple

from cardlane.checks.python.modules import FunctionNode
from cardlane.upgrade.analysis.model.callables import Callee, find_callee
from cardlane.upgrade.analysis.model.classes import Class
from cardlane.upgrade.analysis.model.scopes import decorator_names
from cardlane.upgrade.analysis.model.values import ClassValue, Function, Instance, ModuleValue, Value
from cardlane.upgrade.analysis.rules.case import Case
from cardlane.upgrade.analysis.uses.model import Patch

_FORWARDS = re.compile(r"return self\.(?P<name>\w+)\(\*\w+, \*\*\w+\)")


class Replacement(NamedTuple):
    """A function of the project that runs in place of one of upstream."""

    ours: Callee
    theirs: Callee
    # The name under which upstream calls it.
    name: str
    # The class that has the override, or whose method is patched.
    cls: Class | None
    patch: Patch | None = None


def list_replacements(case: Case) -> Iterator[Replacement]:
    yield from _list_overrides(case)
    for patch in case.uses.patches:
        if not patch.surroundings.is_undecided and not isinstance(patch.owner, Instance):
            yield from _read_patch(case, patch)


def _list_overrides(case: Case) -> Iterator[Replacement]:
    for use in case.uses.subclasses:
        if use.surroundings.is_undecided:
            continue
        cls = use.cls
        mixins = [ancestor for ancestor in cls.order if ancestor.first_upstream is None]
        for owner in (cls, *mixins):
            for name, _ in owner.methods():
                if cls.find_definer(name) is not owner:
                    continue
                ours = _read_method(case, owner, name)
                theirs = _find_overridden(case, cls, name)
                if ours and theirs:
                    yield Replacement(ours, theirs, name, cls)


def _find_overridden(case: Case, cls: Class, name: str) -> Callee | None:
    """Return upstream's method. If that only hands all its arguments to another method, return that one."""
    theirs = _read_inherited(case, cls, name)
    if theirs and theirs.signature.takes_more_keywords and not theirs.signature.positional:
        assert isinstance(theirs.scope.node, FunctionNode)
        forward = _FORWARDS.fullmatch(ast.unparse(theirs.scope.node.body[-1]))
        if forward:
            return _read_inherited(case, cls, forward["name"]) or theirs
    return theirs


def _read_inherited(case: Case, cls: Class, name: str) -> Callee | None:
    for base in cls.order:
        if base.is_upstream and base.method(name):
            return _read_method(case, base, name)
    return None


def _read_method(case: Case, cls: Class, name: str) -> Callee | None:
    method = cls.method(name)
    assert method is not None
    assert isinstance(method.node, FunctionNode)
    return find_callee(case.world, Function(method.node, cls.scope, Instance(cls)))


def _read_patch(case: Case, patch: Patch) -> Iterator[Replacement]:
    target = case.target_of(patch)
    replacement = patch.replacement
    cls = None
    if not isinstance(patch.owner, ModuleValue) and isinstance(target, Function):
        cls = patch.owner.cls
        replacement = _bind_like(replacement, target, cls)
        target = dataclasses.replace(target, receiver=Instance(cls))
    ours = find_callee(case.world, replacement)
    theirs = find_callee(case.world, target)
    if ours and theirs and not ours.scope.tree.is_upstream and theirs.scope.tree.is_upstream:
        yield Replacement(ours, theirs, patch.name, cls, patch)


def _bind_like(replacement: Value, target: Function, cls: Class) -> Value:
    """Return a function as a caller sees it, once it has taken the place of a method."""
    if not isinstance(replacement, Function):
        return replacement
    if "staticmethod" in decorator_names(target.node):
        return dataclasses.replace(replacement, receiver=ClassValue(cls))
    return dataclasses.replace(replacement, receiver=Instance(cls))
