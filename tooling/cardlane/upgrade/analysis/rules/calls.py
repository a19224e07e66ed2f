"""Judge the project's calls into upstream: do the arguments fit, and has the result the length that is unpacked?"""

import ast
import dataclasses
from collections.abc import Iterator

from cardlane.checks.python.modules import FunctionOrClassNode
from cardlane.phrases import counted
from cardlane.upgrade.analysis.model.callables import Callee, count_results, find_callee
from cardlane.upgrade.analysis.model.scopes import last_word, text_of
from cardlane.upgrade.analysis.model.signatures import Arguments, find_displaced, find_misfits
from cardlane.upgrade.analysis.model.values import ClassValue, Function, Instance, Super, Value
from cardlane.upgrade.analysis.rules.case import Case
from cardlane.upgrade.analysis.rules.verdict import Fault, Key, Verdict, key_for, weigh
from cardlane.upgrade.analysis.uses.model import CallUse

CALL_RULE = "bad-call"
UNPACKING_RULE = "bad-unpacking"


def judge(case: Case) -> Iterator[Verdict]:
    for use in case.uses.calls:
        if not any(case.is_asked_about(_key_of(rule, use)) for rule in (CALL_RULE, UNPACKING_RULE)):
            continue
        callee = find_callee(case.world, use.callee)
        if callee is None or not _has_upstreams_parameters(callee):
            continue
        stand_ins = list(_find_stand_ins(case, use, callee))
        yield _judge_arguments(use, callee, stand_ins)
        if use.targets is not None and not stand_ins:
            yield from _judge_unpacking(case, use, use.targets, callee)


def _key_of(rule: str, use: CallUse) -> Key:
    return key_for(rule, use.path, use.call, last_word(use.call))


def _has_upstreams_parameters(callee: Callee) -> bool:
    """Tell whether upstream defines the function, or some of the fields."""
    return callee.scope.tree.is_upstream or callee.scope.cls is not None


def _judge_arguments(use: CallUse, callee: Callee, stand_ins: list[Callee | None]) -> Verdict:
    key = _key_of(CALL_RULE, use)
    scope = callee.scope
    if scope.cls and scope.cls.first_upstream:
        scope = scope.cls.first_upstream.scope
    verdict = Verdict(key, scope.name, scope.place, cure="Change the call's arguments")
    if any(_may_take(stand_in, use.arguments) for stand_in in stand_ins):
        return verdict
    arguments = _translate_old_keywords(callee, use.arguments)
    is_certain = callee.is_certain and arguments.is_certain and _has_known_receiver(use)
    for text in find_misfits(callee.signature, arguments):
        verdict.faults += weigh(Fault(text, is_certain), use.surroundings, frozenset({"TypeError"}))
    # One new parameter moves all that follow it, so the first says enough.
    displaced = next(find_displaced(callee.signature, arguments.positional), None)
    if displaced:
        verdict.faults += weigh(Fault(displaced, is_certain=False), use.surroundings, frozenset())
    return verdict


def _may_take(stand_in: Callee | None, arguments: Arguments) -> bool:
    return stand_in is None or not any(find_misfits(stand_in.signature, arguments))


def _translate_old_keywords(callee: Callee, arguments: Arguments) -> Arguments:
    """Return the arguments as a decorator such as `@deprecate_kwarg("old", new_name="new")` may pass them on."""
    signature = callee.signature
    unknown = {name for name in arguments.keywords if not signature.accepts(name)}
    if not unknown:
        return arguments
    named = _find_names_in_decorators(callee)
    old_names = unknown & named
    if not old_names:
        return arguments
    kept = [name for name in arguments.keywords if name not in old_names]
    new_names = signature.keywords & named
    if not new_names:
        # The decorator doesn't say which parameter gets the value, so it may be any.
        return dataclasses.replace(arguments, keywords=tuple(kept), has_more_keywords=True)
    given = {*kept, *signature.positional[: len(arguments.positional)]}
    return dataclasses.replace(arguments, keywords=(*kept, *sorted(new_names - given)))


def _find_names_in_decorators(callee: Callee) -> set[str | None]:
    """Return the keywords and the texts among the arguments of a function's decorators."""
    names: set[str | None] = set()
    if not isinstance(callee.scope.node, FunctionOrClassNode):
        return names
    for decorator in callee.scope.node.decorator_list:
        for node in ast.walk(decorator):
            if isinstance(node, ast.keyword):
                names.add(node.arg)
            elif isinstance(node, ast.Constant):
                names.add(text_of(node))
    return names


def _has_known_receiver(use: CallUse) -> bool:
    """Tell whether a method's class is known for sure. An annotation may name a base of the real class."""
    if not isinstance(use.callee, Function):
        return True
    receiver = use.callee.receiver
    if isinstance(receiver, Instance):
        return not receiver.cls.is_upstream or not _is_meant_to_be_overridden(use.callee)
    return not isinstance(receiver, ClassValue) or receiver.is_exact


def _is_meant_to_be_overridden(method: Function) -> bool:
    cls = method.parent.cls
    if cls is None or cls.outside_bases & {"ABC", "Protocol"}:
        return True
    return isinstance(method.node.body[-1], ast.Raise | ast.Pass)


def _find_stand_ins(case: Case, use: CallUse, callee: Callee) -> Iterator[Callee | None]:
    """Yield what may run in place of upstream's code: a patch, or an override. None is something that we can't read."""
    targets = {callee.scope, case.scope_of(use.callee)}
    for target in filter(None, targets):
        for patch in case.patches_by_target.get(target, []):
            # A plain name in the patching file stands for the original, which was saved or imported before.
            is_original = patch.path == use.path and isinstance(use.call.func, ast.Name)
            if patch.path in case.uses.test_files:
                is_original = False
            if case.uses.is_visible(patch.path, use.path) and not is_original:
                yield find_callee(case.world, _called_as(patch.replacement, use.callee))
    if isinstance(use.callee, Function) and use.callee.receiver and not isinstance(use.callee.receiver, Super):
        receiver = use.callee.receiver
        if isinstance(receiver, ClassValue) and receiver.is_exact:
            return
        name = use.callee.node.name
        for subclass in case.subclasses.get(receiver.cls, []):
            if name in subclass.bindings:
                yield find_callee(case.world, case.world.evaluator.read_attribute(Instance(subclass), name))
        if any(isinstance(patch.owner, Instance) for patch in case.patches_of(receiver, name, use.path)):
            yield None


def _called_as(replacement: Value, original: Function | ClassValue) -> Value:
    """Bind a patch to the receiver of the method that it replaces."""
    if not isinstance(replacement, Function):
        return replacement
    if isinstance(original, Function):
        return dataclasses.replace(replacement, receiver=original.receiver, is_launch=original.is_launch)
    if "init" in replacement.node.name:
        return dataclasses.replace(replacement, receiver=Instance(original.cls))
    return replacement


def _judge_unpacking(case: Case, use: CallUse, targets: list[ast.expr], callee: Callee) -> Iterator[Verdict]:
    length = count_results(case.world, callee.scope)
    if length is None:
        return
    key = _key_of(UNPACKING_RULE, use)
    verdict = Verdict(key, callee.scope.name, callee.scope.place, cure="Change the names on the left of the `=`")
    if not can_unpack(length, targets):
        text = f"returns {counted(length, 'value')}, and this line unpacks {len(targets)}"
        fault = Fault(text, is_certain=callee.is_certain and _has_known_receiver(use))
        verdict.faults = weigh(fault, use.surroundings, frozenset({"ValueError"}))
    yield verdict


def can_unpack(length: int, targets: list[ast.expr]) -> bool:
    if any(isinstance(target, ast.Starred) for target in targets):
        return length >= len(targets) - 1
    return length == len(targets)
