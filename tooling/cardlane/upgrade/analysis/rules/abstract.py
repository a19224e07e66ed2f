"""Judge subclasses: do they have every abstract method, and does upstream still have what they override?"""

import functools
from collections.abc import Iterator

from cardlane.checks.python.modules import FunctionNode
from cardlane.upgrade.analysis.model.classes import Class
from cardlane.upgrade.analysis.model.members import MISSING, Member
from cardlane.upgrade.analysis.model.scopes import Scope, decorator_names
from cardlane.upgrade.analysis.model.values import ClassValue, Instance
from cardlane.upgrade.analysis.rules.case import Case, name_attribute
from cardlane.upgrade.analysis.rules.verdict import Fault, Key, Verdict

ABSTRACT_RULE = "abstract-method"
UNUSED_RULE = "unused-override"
_ABSTRACT_DECORATORS = {"abstractmethod", "abstractproperty", "abstractclassmethod", "abstractstaticmethod"}


def judge(case: Case) -> Iterator[Verdict]:
    built = {use.callee.cls for use in case.uses.calls if isinstance(use.callee, ClassValue) and use.callee.is_exact}
    for use in case.uses.subclasses:
        cls = use.cls
        if use.surroundings.is_undecided or cls.has_unknown_base:
            continue
        is_only_a_base = cls in case.subclasses or any(_is_abstract(method) for _, method in cls.methods())
        if cls in built or not is_only_a_base:
            yield _judge_abstract_methods(case, cls, is_built=cls in built)
        if use.path not in case.uses.test_files:
            yield from _judge_overridden_names(case, cls)


def _is_abstract(method: Scope) -> bool:
    return isinstance(method.node, FunctionNode) and bool(decorator_names(method.node) & _ABSTRACT_DECORATORS)


def _judge_abstract_methods(case: Case, cls: Class, *, is_built: bool) -> Verdict:
    base = cls.first_upstream
    assert base is not None
    key = Key(ABSTRACT_RULE, cls.scope.module.path, cls.node.lineno, 0, cls.node.name)
    verdict = Verdict(key, base.scope.name, base.scope.place, cure=f"Implement it in `{cls.node.name}`")
    # Without ABCMeta, Python builds the object all the same.
    is_enforced = bool(cls.outside_bases & {"ABC", "Protocol"}) or "ABCMeta" in cls.metaclass_names
    for ancestor in cls.order:
        for name, method in ancestor.methods():
            if not ancestor.is_upstream or not _is_abstract(method) or cls.find_definer(name) is not ancestor:
                continue
            if not any(case.patches_of(ClassValue(cls), name)):
                text = f"has the abstract method `{name}`"
                verdict.faults.append(Fault(text, is_built and is_enforced, is_enforced, f"see {method.place}"))
    return verdict


def _judge_overridden_names(case: Case, cls: Class) -> Iterator[Verdict]:
    """Find the overrides that nothing calls once upstream drops the method."""
    bases = [ancestor for ancestor in cls.order if ancestor.is_upstream]
    for name, method in cls.methods():
        key = Key(UNUSED_RULE, method.module.path, method.place.line, 0, name)
        if not case.is_asked_about(key):
            continue
        members = [case.world.members.find(Instance(base), name) for base in bases]
        found = next((member for member in members if isinstance(member, Member)), None)
        subject = name_attribute(Instance(cls), name)
        if found:
            yield Verdict(key, subject, found.place)
        elif set(members) == {MISSING} and not case.uses.is_read_by_product(name):
            is_named = functools.partial(case.world.upstream.has_line, name, rf"""\.{name}\b|["']{name}["']""")
            text = "is not there, so nothing calls this override"
            fault = Fault(text, is_certain=False, is_error=False, find_excuse=is_named)
            yield Verdict(key, subject, None, [fault], "Override what replaces it, or remove the method")
