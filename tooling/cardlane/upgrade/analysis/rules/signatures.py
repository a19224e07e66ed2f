"""Judge overrides and patches: do they take what upstream passes, and return what it unpacks?"""

import ast
import dataclasses
from collections.abc import Iterator

from cardlane.checks.python.modules import FunctionNode, statements_in_scope
from cardlane.phrases import counted
from cardlane.upgrade.analysis.model.callables import count_results, is_placeholder
from cardlane.upgrade.analysis.model.scopes import Scope
from cardlane.upgrade.analysis.model.signatures import Signature, find_displaced, find_misfits, read_arguments
from cardlane.upgrade.analysis.rules.callers import Caller, find_callers
from cardlane.upgrade.analysis.rules.calls import can_unpack
from cardlane.upgrade.analysis.rules.case import Case
from cardlane.upgrade.analysis.rules.replacements import Replacement, list_replacements
from cardlane.upgrade.analysis.rules.verdict import Fault, Key, Verdict

OVERRIDE_RULE = "bad-override"
PATCH_RULE = "bad-patch"
# The start of each fault's text.
REPLACED = "is replaced by one that "


def judge(case: Case) -> Iterator[Verdict]:
    verdicts: dict[Key, Verdict] = {}
    for replacement in list_replacements(case):
        if not case.is_asked_about(key_of(replacement)):
            continue
        verdict = _judge_replacement(case, replacement)
        # One function may be patched into several modules.
        first = verdicts.setdefault(verdict.key, verdict)
        if first is not verdict:
            first.faults += verdict.faults
    yield from verdicts.values()


def key_of(replacement: Replacement) -> Key:
    rule = OVERRIDE_RULE
    if replacement.patch:
        rule = PATCH_RULE
    place = replacement.ours.scope.place
    return Key(rule, place.path, place.line, 0, replacement.name)


def _judge_replacement(case: Case, replacement: Replacement) -> Verdict:
    theirs = replacement.theirs.scope
    ours = replacement.ours.scope
    verdict = Verdict(key_of(replacement), theirs.name, theirs.place, cure="Give it upstream's parameters")
    differences = list(_list_differences(replacement.ours.signature, replacement.theirs.signature))
    length = _count_results(case, ours)
    their_length = _count_results(case, theirs)
    if length is not None and their_length is not None and length != their_length:
        differences.append(_describe_length(length, their_length))
    elif _lacks_result(ours, theirs):
        differences.append("returns nothing")
    if not differences:
        return verdict

    # Tests call their own fakes, and nobody means to call a function that only raises.
    is_for_upstream = ours.module.path not in case.uses.test_files and not (ours.is_function and is_placeholder(ours))
    if is_for_upstream and case.wants_proof(verdict.key):
        for caller in find_callers(case, replacement):
            verdict.faults += _list_proven_faults(case, replacement, caller, length)
    for text in differences:
        verdict.faults.append(Fault(REPLACED + text, is_certain=False, is_error=False, cure=_special_cure(text)))
    return verdict


def _special_cure(difference: str) -> str:
    """Return the cure for a difference in the result. One in the parameters has the verdict's cure."""
    if difference.startswith("returns"):
        return "Return what upstream returns"
    return ""


def _count_results(case: Case, scope: Scope) -> int | None:
    if isinstance(scope.node, FunctionNode):
        return count_results(case.world, scope)
    return None


def _lacks_result(ours: Scope, theirs: Scope) -> bool:
    """Tell whether upstream's function returns something, and ours runs to its end without a result."""
    if not isinstance(ours.node, FunctionNode) or not theirs.is_function or _has_result(ours):
        return False
    is_generator = "yield" in ours.module.source(ours.node)
    return not is_generator and not isinstance(ours.node.body[-1], ast.Raise) and _has_result(theirs)


def _has_result(function: Scope) -> bool:
    returns = [statement for statement in statements_in_scope(function.node.body) if isinstance(statement, ast.Return)]
    return any(it.value and not (isinstance(it.value, ast.Constant) and it.value.value is None) for it in returns)


def _describe_length(length: int, wanted: int) -> str:
    return f"returns {counted(length, 'value')} and not {wanted}"


def _list_differences(ours: Signature, theirs: Signature) -> Iterator[str]:
    """Yield the ways in which a call that fits upstream's function may not fit ours."""
    names = [*theirs.positional, *sorted(theirs.keywords - set(theirs.positional))]
    for name in names:
        if not ours.accepts(name) and name not in ours.positional:
            yield f"doesn't take `{name}`"
    if len(theirs.positional) > len(ours.positional) and ours.takes_more_keywords and not ours.takes_more_positional:
        yield f"takes only {counted(len(ours.positional), 'positional argument')}"
    yield from list(find_displaced(ours, theirs.positional))[:1]
    has_same_positions = len(ours.positional) == len(theirs.positional)
    for name in ours.required:
        is_renamed = has_same_positions and name in ours.positional and name not in names
        if name not in theirs.required and not is_renamed:
            yield f"needs `{name}`"


def _list_proven_faults(case: Case, replacement: Replacement, caller: Caller, length: int | None) -> Iterator[Fault]:
    ours = replacement.ours.signature
    theirs = replacement.theirs.signature
    arguments = read_arguments(caller.call)
    # A kernel's launch has options that no function lists. Any other misfit means that the call is for another method.
    options = {name for name in arguments.keywords if not theirs.accepts(name)}
    if isinstance(caller.call.func, ast.Subscript):
        keywords = tuple(name for name in arguments.keywords if name not in options)
        arguments = dataclasses.replace(arguments, keywords=keywords)
    elif any(find_misfits(theirs, arguments)):
        return

    texts = list(find_misfits(ours, arguments))
    if len(arguments.positional) > len(ours.positional) and not ours.takes_more_positional:
        # Upstream's names for the extra arguments say more than their number, which is the first misfit.
        passed = theirs.positional[: len(arguments.positional)]
        texts[:1] = [f"doesn't take `{name}`" for name in passed if name not in ours.positional] or texts[:1]
    texts += list(find_displaced(ours, theirs.positional[: len(arguments.positional)]))[:1]
    if caller.targets is not None and length is not None and not can_unpack(length, caller.targets):
        texts.append(_describe_length(length, len(caller.targets)))
    for text in texts:
        is_certain = _is_surely_for_upstream(case, replacement)
        yield Fault(REPLACED + text, is_certain, evidence=f"{caller.place} calls it so", cure=_special_cure(text))


def _is_surely_for_upstream(case: Case, replacement: Replacement) -> bool:
    """Tell whether a replacement must fit upstream's calls. One that the project calls itself may differ on purpose."""
    if not replacement.ours.is_certain:
        return False
    if replacement.patch:
        return True
    return replacement.name != "__init__" and not case.uses.is_read_by_product(replacement.name)
