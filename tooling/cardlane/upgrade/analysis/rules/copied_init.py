"""Judge an `__init__` that doesn't call upstream's: does it set every attribute that upstream reads?"""

import ast
import re
from collections.abc import Iterator

from cardlane.checks.python.modules import FunctionNode, statements_in_scope
from cardlane.upgrade.analysis.model.classes import Class, attributes_set_by
from cardlane.upgrade.analysis.model.scopes import Scope, last_word
from cardlane.upgrade.analysis.model.trees import Place
from cardlane.upgrade.analysis.model.values import ClassValue, Function, Super
from cardlane.upgrade.analysis.rules.case import Case
from cardlane.upgrade.analysis.rules.reach import is_in_use
from cardlane.upgrade.analysis.rules.replacements import Replacement, list_replacements
from cardlane.upgrade.analysis.rules.verdict import Fault, Key, Verdict

RULE = "incomplete-init"


def judge(case: Case) -> Iterator[Verdict]:
    for replacement in list_replacements(case):
        ours = replacement.ours.scope
        if replacement.name == "__init__" and replacement.cls and ours.module.path not in case.uses.test_files:
            yield _judge_init(case, replacement, replacement.cls)


def _judge_init(case: Case, replacement: Replacement, cls: Class) -> Verdict:
    ours = replacement.ours.scope
    theirs = replacement.theirs.scope
    key = Key(RULE, ours.module.path, ours.place.line, 0, "__init__")
    verdict = Verdict(key, theirs.name, theirs.place, cure="Set it here too")
    running = _follow_inits(case, cls, ours)
    skipped = [init for init in _follow_inits(case, cls, theirs) if init not in running]
    if not skipped or cls.find_definer("__getattr__"):
        return verdict

    is_set = {name for init in running for name, _ in attributes_set_by(case.world, init)}
    for member in (*cls.order, *case.subclasses.get(cls, [])):
        for name, bindings in member.attributes.items():
            if any(not binding.scope.is_init or not member.is_upstream for binding in bindings):
                is_set.add(name)
    if "*" in is_set:
        return verdict
    lacking = {name for init in skipped for name, _ in attributes_set_by(case.world, init)} - is_set - {"*"}
    for name in sorted(lacking):
        if not cls.find_definer(name) and not any(case.patches_of(ClassValue(cls), name)):
            verdict.faults += _judge_attribute(case, cls, name)
    return verdict


def _follow_inits(case: Case, cls: Class, first: Scope) -> list[Scope]:
    """Return an `__init__`, and those that it calls in turn."""
    inits = [first]
    for init in inits:
        for statement in statements_in_scope(init.node.body):
            call = getattr(statement, "value", None)
            if isinstance(call, ast.Call) and "init" in last_word(call).lower():
                called = _find_called_init(case, cls, init, call)
                if called and called not in inits:
                    inits.append(called)
    return inits


def _find_called_init(case: Case, cls: Class, init: Scope, call: ast.Call) -> Scope | None:
    function = call.func
    if isinstance(function, ast.Attribute) and function.attr == "__init__":
        receiver = case.world.evaluator.evaluate(function.value, init)
        if isinstance(receiver, Super):
            # With several bases, the next class depends on the class of the instance.
            definer = cls.find_definer("__init__", after=receiver.cls)
            return definer and definer.method("__init__")
    value = case.world.evaluator.evaluate(function, init)
    if isinstance(value, Function):
        return case.scope_of(value)
    return None


def _judge_attribute(case: Case, cls: Class, name: str) -> Iterator[Fault]:
    text = f"sets `{name}`, and this copy doesn't"
    reader = _find_inherited_reader(case, cls, name)
    if reader:
        yield Fault(text, is_certain=False, evidence=f"{reader} reads it")
        return
    own_files = {ancestor.scope.module.path for ancestor in cls.order}
    for place in case.world.upstream.search(name, rf"(?<!\bself)\.{name}\b(?! *=[^=])"):
        if place.path in own_files or cls.first_upstream.node.name in case.world.upstream.files.text(place.path):
            yield Fault(text, is_certain=False, is_error=False, evidence=f"{place} may read it")
            return


def _find_inherited_reader(case: Case, cls: Class, name: str) -> Place | None:
    """Return where a method that the class inherits from upstream reads an attribute."""
    read = re.compile(rf"\bself\.{name}\b")
    for ancestor in cls.order:
        if not ancestor.is_upstream:
            continue
        for method_name, method in ancestor.methods():
            assert isinstance(method.node, FunctionNode)
            text = method.module.source(method.node)
            if method_name == "__init__" or not read.search(text) or f'"{name}"' in text:
                continue
            if is_in_use(case, method, cls):
                reads = (node for node in ast.walk(method.node) if isinstance(node, ast.Attribute))
                lines = [node.lineno for node in reads if node.attr == name]
                if lines:
                    return Place(method.module.path, min(lines))
    return None
