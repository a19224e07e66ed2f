"""Judge the targets of patches. An assignment to a name that upstream lacks raises nothing, and does nothing."""

from collections.abc import Iterator

from cardlane.checks.python.modules import last_name
from cardlane.upgrade.analysis.model.classes import EMPTY_BASES
from cardlane.upgrade.analysis.model.members import MISSING, Member
from cardlane.upgrade.analysis.model.trees import Place
from cardlane.upgrade.analysis.model.values import ClassValue, Function, Instance, ModuleValue
from cardlane.upgrade.analysis.rules import moves
from cardlane.upgrade.analysis.rules.case import Case, name_attribute
from cardlane.upgrade.analysis.rules.names import ATTRIBUTE_ERRORS
from cardlane.upgrade.analysis.rules.verdict import Fault, Verdict, key_for, weigh
from cardlane.upgrade.analysis.uses.model import Patch

RULE = "missing-patch-target"


def judge(case: Case) -> Iterator[Verdict]:
    for patch in case.uses.patches:
        key = key_for(RULE, patch.path, patch.node, patch.name)
        if not case.is_asked_about(key):
            continue
        member = case.world.members.find(patch.owner, patch.name)
        subject = name_attribute(patch.owner, patch.name)
        if isinstance(member, Member) and member.is_upstream:
            yield Verdict(key, subject, member.place)
        elif member is MISSING and not _is_probed(case, patch):
            verdict = Verdict(
                key, subject, None, _list_faults(case, patch), "Patch what replaces it, or remove the patch"
            )
            if case.is_reported and any(fault.is_error for fault in verdict.faults):
                verdict.place = _find_new_place(case, patch)
            yield verdict


def _is_probed(case: Case, patch: Patch) -> bool:
    """Tell whether the code around an assignment asks if the target is there."""
    return not patch.needs_target and (patch.surroundings.scope, patch.name) in case.uses.probes


def _find_new_place(case: Case, patch: Patch) -> Place | None:
    if isinstance(patch.owner, ModuleValue):
        return moves.find_definition(case.world.upstream, patch.name)
    return moves.find_method(case.world.upstream, patch.name)


def _list_faults(case: Case, patch: Patch) -> list[Fault]:
    owner = patch.owner
    around = patch.surroundings
    if patch.needs_target:
        others = [other for other in case.patches_of(owner, patch.name, patch.path) if not other.needs_target]
        if others:
            return []
        fault = Fault("is not there, so the mock fails", is_certain=isinstance(owner, ModuleValue))
        return weigh(fault, around, ATTRIBUTE_ERRORS)
    if patch.path in case.uses.test_files and isinstance(owner, Instance):
        return []

    text = "is not there, so upstream doesn't use what is assigned"
    if not case.is_reported:
        return [Fault(text, is_certain=False)]
    if isinstance(owner, Instance) or _is_read_somewhere(case, patch):
        # The project may mean to add an attribute.
        return weigh(Fault(text, is_certain=False, is_error=False), around, frozenset())
    is_code = isinstance(patch.replacement, Function | ClassValue)
    # A base that we can't read may have the attribute.
    is_all_read = isinstance(owner, ModuleValue) or owner.cls.outside_bases <= set(EMPTY_BASES)
    return weigh(Fault(text, is_certain=is_code and is_all_read), around, frozenset())


def _is_used_by_project(case: Case, patch: Patch) -> bool:
    """Tell whether the project calls a patched method itself, as a method or as a plain function."""
    if case.uses.is_read_by_product(patch.name):
        return True
    return not patch.surroundings.scope.is_function and case.uses.is_needed_by_function(patch.name)


def _is_read_somewhere(case: Case, patch: Patch) -> bool:
    """Tell whether the project or upstream may read the attribute after it is added."""
    upstream = case.world.upstream
    name = patch.name
    if not isinstance(patch.owner, ModuleValue):
        if _is_used_by_project(case, patch) and not case.is_never_reached(patch):
            return True
        return upstream.has_line(name, rf"""attr\(.*["']{name}["']""")
    if case.is_never_reached(patch):
        return False
    module = patch.owner
    if upstream.has_line(name, rf"""\b{last_name(module.name)}\.{name}\b|attr\(.*["']{name}["']"""):
        return True
    reads = [use for use in case.uses.attributes if use.name == name and use.owner == module]
    imports = [use for use in case.uses.imports if use.module == module and name in (a.name for a in use.aliases)]
    for use in (*reads, *imports):
        is_saving_original = use.surroundings.scope is patch.surroundings.scope and use.node.lineno <= patch.node.lineno
        if use.path not in case.uses.test_files and not is_saving_original:
            return True
    return False
