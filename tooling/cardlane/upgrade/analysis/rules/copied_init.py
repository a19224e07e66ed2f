"""Judge an `__init__` that doesn't call upstream's: does it set every attribute that upstream reads?"""

import ast
from collections.abc import Iterator

from cardlane.checks.python.modules import FunctionNode, statements_in_scope
from cardlane.upgrade.analysis.model.classes import Class, attributes_set_by
from cardlane.upgrade.analysis.model.scopes import Scope, last_word, path_of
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
    verdict = Verdict(key, theirs.name, theirs.place, cure="This `__init__` runs in its place, so set that here too")
    if not case.is_asked_about(key):
        return verdict
    running = _follow_inits(case, cls, ours)
    skipped = [init for init in _follow_inits(case, cls, theirs) if init not in running]
    if not skipped or cls.find_definer("__getattr__"):
        return verdict

    is_set = {name for init in running for name, _ in attributes_set_by(case.world, init)}
    if "*" in is_set:
        return verdict
    lacking = {name for init in skipped for name, _ in attributes_set_by(case.world, init)} - is_set - {"*"}
    for name in sorted(lacking):
        if not _is_set_elsewhere(case, cls, name):
            verdict.faults += _judge_attribute(case, cls, name)
    return verdict


def _is_set_elsewhere(case: Case, cls: Class, name: str) -> bool:
    """Tell whether anything but upstream's `__init__` gives the class an attribute."""
    if cls.find_definer(name) or any(case.patches_of(ClassValue(cls), name)):
        return True
    for member in (*cls.order, *case.subclasses.get(cls, [])):
        if not member.is_upstream and (member.assignments_to(name) or member.assignments_to("*")):
            return True
        if any(not binding.scope.is_init for binding in member.assignments_to(name)):
            return True
    return False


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
            if definer is None:
                return None
            return definer.method("__init__")
    value = case.world.evaluator.evaluate(function, init)
    if isinstance(value, Function):
        return case.scope_of(value)
    return None


def _judge_attribute(case: Case, cls: Class, name: str) -> Iterator[Fault]:
    text = f"sets `{name}`"
    reads = list(_find_inherited_reads(case, cls, name))
    for place, is_conditional in reads:
        if not is_conditional:
            yield Fault(text, is_certain=False, evidence=f"{place} reads it")
            return
    if not case.is_reported:
        yield Fault(text, is_certain=False, is_error=False)
        return
    upstream = case.world.upstream
    bases = [ancestor for ancestor in cls.order if ancestor.is_upstream]
    users = {path for base in bases for path in upstream.files_with(base.node.name)}
    paths = [path for path in upstream.files_with(name) if path in users]
    places = [place for place, _ in reads] or upstream.search(name, rf"(?<!\bself)\.{name}\b(?! *=[^=])", paths)
    for place in places:
        yield Fault(text, is_certain=False, is_error=False, evidence=f"{place} may read it")
        return


def _find_inherited_reads(case: Case, cls: Class, name: str) -> Iterator[tuple[Place, bool]]:
    """Yield where the methods that a class inherits read an attribute, and whether the object's state decides that."""
    for ancestor in cls.order:
        if not ancestor.is_upstream:
            continue
        for method_name, method in ancestor.methods():
            assert isinstance(method.node, FunctionNode)
            text = method.module.source(method.node)
            # A name in quotes is asked for with `hasattr` or `getattr`.
            if method_name == "__init__" or f"self.{name}" not in text or f'"{name}"' in text:
                continue
            if is_in_use(case, method, cls):
                for line, is_conditional in _find_reads(method.node, name, is_conditional=False):
                    yield Place(method.module.path, line), is_conditional


def _find_reads(node: ast.AST, name: str, *, is_conditional: bool) -> Iterator[tuple[int, bool]]:
    if isinstance(node, ast.Attribute) and path_of(node) == f"self.{name}":
        yield node.lineno, is_conditional
    test = None
    if isinstance(node, ast.If | ast.IfExp) and "self." in ast.unparse(node.test):
        test = node.test
    for child in ast.iter_child_nodes(node):
        yield from _find_reads(child, name, is_conditional=is_conditional or (test is not None and child is not test))
