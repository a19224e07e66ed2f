"""Judge imports and attributes: does upstream have the name?"""

import ast
import functools
import re
from collections.abc import Iterator

from cardlane.checks.python.modules import FunctionNode
from cardlane.upgrade.analysis.model.branches import IMPORT_ERRORS
from cardlane.upgrade.analysis.model.classes import EMPTY_BASES, Class
from cardlane.upgrade.analysis.model.evaluator import PROPERTY_DECORATORS
from cardlane.upgrade.analysis.model.members import MISSING, Member, Missing, is_lazy_package
from cardlane.upgrade.analysis.model.scopes import decorator_names
from cardlane.upgrade.analysis.model.trees import Place, Tree, module_name
from cardlane.upgrade.analysis.model.values import ClassValue, Instance, ModuleValue, Owner
from cardlane.upgrade.analysis.rules import moves
from cardlane.upgrade.analysis.rules.case import Case, name_attribute
from cardlane.upgrade.analysis.rules.verdict import Fault, Verdict, key_for, weigh
from cardlane.upgrade.analysis.uses.model import AttributeUse, ImportUse

IMPORT_RULE = "missing-import"
ATTRIBUTE_RULE = "missing-attribute"
ATTRIBUTE_ERRORS = frozenset({"AttributeError"})
_ADDS_MODULES = re.compile(r"sys\.modules\[.*\] *=(?!=)|sys\.meta_path|^__path__", re.MULTILINE)
_NO_NEW_HOME = "Use what replaces it"
_ENUM_BASES = {"Enum", "IntEnum", "Flag", "IntFlag"}


def judge(case: Case) -> Iterator[Verdict]:
    for import_use in case.uses.imports:
        yield from _judge_import(case, import_use)
    for use in case.uses.attributes:
        if not case.is_asked_about(key_for(ATTRIBUTE_RULE, use.path, use.node, use.name)):
            continue
        verdict = _judge_attribute(case, use)
        if verdict:
            yield verdict


def _judge_import(case: Case, use: ImportUse) -> Iterator[Verdict]:
    module = use.module
    tree = module.tree
    verdict = Verdict(key_for(IMPORT_RULE, use.path, use.node, ""), module.name, None)
    if tree.has_module(module.stem):
        verdict.place = Place(tree.find_source_file(module.stem) or module.stem, 1)
        verdict.is_compiled = tree.is_compiled(module.stem) and not tree.find_source_file(module.stem)
        yield verdict
        for alias in use.aliases:
            yield from _judge_imported_name(case, use, alias)
    elif not _may_exist_at_run_time(case, module, use.path):
        verdict.faults = weigh(Fault("is not there", is_certain=True), use.surroundings, IMPORT_ERRORS)
        if case.is_reported:
            names = [alias.name for alias in use.aliases]
            _suggest_import(verdict, moves.find_module(tree, module.stem, names), names)
        yield verdict


def _may_exist_at_run_time(case: Case, module: ModuleValue, reader: str) -> bool:
    """Tell whether a module that has no file may be there all the same."""
    added = [name for name, path in case.uses.added_modules if case.uses.is_visible(path, reader)]
    if any(module.name == name or module.name.startswith(f"{name}.") for name in added):
        return True
    package = module.stem
    while package and not module.tree.has_module(package):
        package = package.rpartition("/")[0]
    path = module.tree.find_source_file(package)
    if module.tree.is_compiled(package) and path is None:
        return True
    if path is None and "/" not in package:
        # Other distributions may have a part of the same namespace package.
        return True
    if path and path.endswith("__init__.py") and _adds_modules(case, ModuleValue(module.tree, package), path):
        return True
    return module.tree.is_made_by_build(module.stem)


def _adds_modules(case: Case, package: ModuleValue, path: str) -> bool:
    """Tell whether a package's `__init__.py` may provide submodules that have no file."""
    signs = set(_ADDS_MODULES.findall(package.tree.files.text(path)))
    if signs != {"sys.modules[__name__] ="}:
        return bool(signs)
    # A package that takes the place of another gets its submodules. A lazy one keeps its own.
    scope = case.world.scope_of_module(package)
    return scope is None or not is_lazy_package(case.world, scope)


def _judge_imported_name(case: Case, use: ImportUse, alias: ast.alias) -> Iterator[Verdict]:
    key = key_for(IMPORT_RULE, use.path, use.node, alias.name)
    if not case.is_asked_about(key):
        return
    member = case.world.members.find(use.module, alias.name)
    subject = name_attribute(use.module, alias.name)
    if isinstance(member, Member):
        yield Verdict(key, subject, member.place, is_compiled=_is_compiled(member))
    elif member is MISSING and not case.is_added(use.module, alias.name, use):
        if use.surroundings.is_for_types and _is_named_in_module(use.module, alias.name):
            return
        if _may_exist_at_run_time(case, ModuleValue(use.module.tree, f"{use.module.stem}/{alias.name}"), use.path):
            return
        fault = Fault("is not there", _is_surely_missing(case, use.module, alias.name))
        verdict = Verdict(key, subject, None, weigh(fault, use.surroundings, IMPORT_ERRORS))
        yield _with_new_home(case, verdict, alias.name)


def _is_compiled(member: Member) -> bool:
    return member.submodule is not None and member.submodule.tree.is_compiled(member.submodule.stem)


def _is_named_in_module(module: ModuleValue, name: str) -> bool:
    path = module.tree.find_source_file(module.stem)
    return path is not None and any(module.tree.find_lines(path, name, rf"\b{name}\b"))


def _with_new_home(case: Case, verdict: Verdict, name: str) -> Verdict:
    if not case.is_reported:
        return verdict
    verdict.place = moves.find_definition(case.world.upstream, name)
    new_name = None
    if verdict.place:
        new_name = module_name(verdict.place.path)
    _suggest_import(verdict, new_name, [name])
    return verdict


def _suggest_import(verdict: Verdict, new_module: str | None, names: list[str]) -> None:
    verdict.cure = _NO_NEW_HOME
    if new_module:
        verdict.cure = f"Import from `{new_module}`"
        verdict.moved_names = names


def withdraw_doubtful_move(verdict: Verdict, old: Tree) -> None:
    """Take back a new home if the old version had two things of that name. The one that is left is then another."""
    if any(moves.has_namesakes(old, name) for name in verdict.moved_names):
        verdict.cure = _NO_NEW_HOME
        verdict.place = None


def _judge_attribute(case: Case, use: AttributeUse) -> Verdict | None:
    owner = use.owner
    member = case.world.members.find(owner, use.name)
    if member is None:
        return None
    key = key_for(ATTRIBUTE_RULE, use.path, use.node, use.name)
    if isinstance(member, Member) and not member.is_upstream:
        if not _is_set_only_below(member, use) or isinstance(owner, ModuleValue):
            return None
        assert owner.cls.first_upstream is not None
        member = _find_in_upstream_bases(case, owner.cls, use.name)
    subject = name_attribute(owner, use.name)
    if isinstance(member, Member):
        verdict = Verdict(key, subject, member.place, is_compiled=_is_compiled(member))
        _judge_kind(verdict, use, member)
        return verdict
    if member is None or (use.surroundings.scope, use.name) in case.uses.probes or case.is_added(owner, use.name, use):
        return None

    is_certain = case.is_reported and _is_surely_missing(case, owner, use.name)
    find_excuse = functools.partial(_may_be_set_elsewhere, case, owner, use.name, use.path)
    fault = Fault("is not there", is_certain, find_excuse=find_excuse)
    writers = [path for path in case.uses.writers.get(use.name, ()) if case.uses.is_visible(path, use.path)]
    if writers and not isinstance(owner, ModuleValue):
        evidence = f"{min(writers)} sets it on some object"
        fault = fault._replace(is_certain=False, is_error=False, evidence=evidence)
    verdict = Verdict(key, subject, None, weigh(fault, use.surroundings, ATTRIBUTE_ERRORS), _NO_NEW_HOME)
    if isinstance(owner, ModuleValue) and case.is_reported:
        verdict.place = moves.find_definition(case.world.upstream, use.name)
        if verdict.place:
            verdict.cure = f"Use the one in `{module_name(verdict.place.path)}`"
    return verdict


def _judge_kind(verdict: Verdict, use: AttributeUse, member: Member) -> None:
    """Note a property that is called, or a method that isn't. Either may be right, unless an upgrade brings it."""
    if use.is_called is None or not isinstance(use.owner, Instance) or not member.bindings:
        return
    definition = member.bindings[-1].node
    if not isinstance(definition, FunctionNode):
        return
    decorators = decorator_names(definition)
    if use.is_called and decorators & PROPERTY_DECORATORS:
        fault = Fault("is a property, and not a method", is_certain=False)
        verdict.cure = "Remove the call's brackets"
    elif not use.is_called and not decorators:
        fault = Fault("is a method, and this line doesn't call it", is_certain=False, is_error=False)
        verdict.cure = "Call it"
    else:
        return
    verdict.faults = weigh(fault, use.surroundings, frozenset({"TypeError"}))


def _is_set_only_below(member: Member, use: AttributeUse) -> bool:
    """Tell whether the project sets an attribute only in the method that reads it, and after the read."""
    scope = use.surroundings.scope
    return all(binding.scope is scope and binding.node.lineno >= use.node.lineno for binding in member.bindings)


def _find_in_upstream_bases(case: Case, cls: Class, name: str) -> Member | Missing | None:
    """Look up an attribute as if its first definer weren't there."""
    definers = [ancestor for ancestor in cls.order if ancestor.has_own(name)]
    if len(definers) > 1:
        return case.world.members.find(Instance(definers[1]), name)
    assert cls.first_upstream is not None
    return case.world.members.find(Instance(cls.first_upstream), name)


def _may_be_set_elsewhere(case: Case, owner: Owner, name: str, reader: str) -> bool:
    """Tell whether an object may get an attribute from outside its class, or from a subclass."""
    world = case.world
    if isinstance(owner, ModuleValue):
        return _may_exist_at_run_time(case, ModuleValue(owner.tree, f"{owner.stem}/{name}"), reader)
    if any(cls.has_own(name) for cls in case.subclasses.get(owner.cls, ())):
        return True
    if not owner.cls.is_upstream:
        return False
    if isinstance(owner, ClassValue) and owner.is_exact:
        return False
    assignment = rf"(?<!\bself)\.{name} *=[^=]"
    if world.upstream.has_line(name, assignment):
        return True
    return any(owner.cls in cls.order for cls in _find_subclass_candidates(case, owner.cls, name))


def _find_subclass_candidates(case: Case, base: Class, name: str) -> Iterator[Class]:
    """Yield upstream's classes that define an attribute, from the files that name a base class."""
    world = case.world
    definition = rf"def +{name}\b|self\.{name} *(:.*)?=[^=]|^ +{name} *[:=]"
    paths = sorted({*world.upstream.files_with(name)} & {*world.upstream.files_with(base.node.name)})
    for place in world.upstream.search(name, definition, paths):
        scope = world.scope_of_file(world.upstream, place.path)
        if scope is None:
            continue
        for statement in scope.node.body:
            if isinstance(statement, ast.ClassDef) and statement.bases:
                cls = world.class_of(statement, scope)
                if cls.has_own(name):
                    yield cls


def _is_surely_missing(case: Case, owner: Owner, name: str) -> bool:
    """Tell whether all that could give an object an attribute has been read."""
    if isinstance(owner, ModuleValue):
        scope = case.world.scope_of_module(owner)
        return scope is None or not case.world.members.makes_names(scope)
    cls = owner.cls
    if cls.outside_bases & _ENUM_BASES:
        return isinstance(owner, ClassValue) and name.isupper()
    if not cls.outside_bases <= set(EMPTY_BASES) or cls.metaclass_names - {"ABCMeta"}:
        return False
    if any(ancestor.assignments_to("*") or decorator_names(ancestor.node) - {"dataclass"} for ancestor in cls.order):
        return False
    # Code often gets an object of another class than its annotation names.
    definition = rf"def +{name}\b|\.{name} *(:.*)?=[^=]|^ +{name} *[:=]"
    return not case.world.upstream.has_line(name, definition) and not case.world.project.has_line(name, definition)
