"""Find upstream's calls that would reach an override or a patch."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from cardlane.checks.python.modules import FunctionOrClassNode, may_span_any
from cardlane.upgrade.analysis.model.classes import Class
from cardlane.upgrade.analysis.model.scopes import Scope, last_word
from cardlane.upgrade.analysis.model.trees import Place
from cardlane.upgrade.analysis.model.values import ClassValue, Instance, ModuleValue, Super
from cardlane.upgrade.analysis.rules.case import Case
from cardlane.upgrade.analysis.rules.reach import is_in_use
from cardlane.upgrade.analysis.rules.replacements import Replacement

# The usual names of a variable that has a class which is chosen at run time.
_CLASS_VARIABLE = r"\w*(?:cls|class|Cls|Class)"


class Caller(NamedTuple):
    """One call in upstream."""

    call: ast.Call
    scope: Scope
    # The targets to which the result is unpacked.
    targets: list[ast.expr] | None

    @property
    def place(self) -> Place:
        return Place(self.scope.module.path, self.call.lineno)


def find_callers(case: Case, replacement: Replacement) -> Iterator[Caller]:
    """Yield the calls that reach a replacement, in code that the project hasn't replaced too."""
    cls = replacement.cls
    if cls is None:
        callers = _find_function_callers(case, replacement)
    elif replacement.name == "__init__":
        callers = _find_constructor_callers(case, cls)
    else:
        callers = _find_method_callers(case, cls, replacement.name)
    for caller in callers:
        if is_in_use(case, caller.scope, cls):
            yield caller


def _find_function_callers(case: Case, replacement: Replacement) -> Iterator[Caller]:
    """Yield the calls that look a name up in the patched module, or that import it from there."""
    patch = replacement.patch
    assert patch is not None
    if not isinstance(patch.owner, ModuleValue):
        return
    world = case.world
    target = case.scope_of(case.target_of(patch))
    patched_file = world.upstream.find_source_file(patch.owner.stem)
    for path in world.upstream.files_with(patch.name):
        if path != patched_file and patch.owner.name.rpartition(".")[2] not in world.upstream.files.text(path):
            continue
        for caller in _find_calls(case, path, patch.name):
            function = caller.call.func
            if isinstance(function, ast.Subscript):
                function = function.value
            if case.scope_of(world.evaluator.evaluate(function, caller.scope)) is not target:
                continue
            if isinstance(function, ast.Attribute):
                if world.evaluator.evaluate(function.value, caller.scope) == patch.owner:
                    yield caller
            elif path == patched_file or _imports_from(case, caller.scope, patch.name) == patch.owner:
                yield caller


def _imports_from(case: Case, start: Scope, name: str) -> ModuleValue | None:
    """Return the module from which a scope has imported a name."""
    scope: Scope | None = start
    while scope:
        for binding in (scope.bindings or {}).get(name, []):
            if isinstance(binding.node, ast.ImportFrom):
                module = case.world.imports.module_of(scope, binding.node)
                if isinstance(module, ModuleValue):
                    return module
        scope = scope.parent
    return None


def _find_constructor_callers(case: Case, cls: Class) -> Iterator[Caller]:
    """Yield the calls of the class itself, and those of a variable that may have it."""
    names = "|".join(ancestor.node.name for ancestor in cls.order if ancestor.is_upstream)
    for path in _files_about(case, cls):
        for caller in _find_calls(case, path, f"{names}|{_CLASS_VARIABLE}"):
            value = case.world.evaluator.evaluate(caller.call.func, caller.scope)
            if not isinstance(value, ClassValue):
                continue
            if value.cls is cls or (value.cls in cls.order and not value.is_exact):
                yield caller


def _find_method_callers(case: Case, cls: Class, name: str) -> Iterator[Caller]:
    with_name = set(case.world.upstream.files_with(name))
    for path in _files_about(case, cls):
        if path not in with_name:
            continue
        for caller in _find_calls(case, path, rf"(?<=\.){name}"):
            function = caller.call.func
            if not isinstance(function, ast.Attribute):
                continue
            receiver = case.world.evaluator.evaluate(function.value, caller.scope)
            if isinstance(receiver, ClassValue) and receiver.is_exact and receiver.cls is not cls:
                continue
            if not isinstance(receiver, Instance | ClassValue | Super):
                continue
            if cls.is_upstream and cls in receiver.cls.order:
                # A patched method is inherited, unless a subclass has its own.
                after = None
                if isinstance(receiver, Super):
                    after = receiver.cls
                if receiver.cls.find_definer(name, after) is cls.find_definer(name):
                    yield caller
            elif receiver.cls in cls.order and not isinstance(receiver, Super):
                yield caller


def _files_about(case: Case, cls: Class) -> list[str]:
    """Return upstream's files that name the class or one of its ancestors."""
    upstream = case.world.upstream
    ancestors = [ancestor for ancestor in cls.order if ancestor.is_upstream]
    return list(dict.fromkeys(path for ancestor in ancestors for path in upstream.files_with(ancestor.node.name)))


def _find_calls(case: Case, path: str, name_pattern: str) -> Iterator[Caller]:
    """Yield a file's calls whose last name fits a pattern."""
    upstream = case.world.upstream
    sign = re.compile(rf"(?<!def )(?<!class )\b(?:{name_pattern})[(\[]")
    text = upstream.files.text(path)
    names = {match[0][:-1] for match in sign.finditer(text)}
    if not names:
        return
    module_scope = case.world.scope_of_file(upstream, path)
    if module_scope is None:
        return
    lines = [number for number, line in enumerate(module_scope.module.lines, 1) if sign.search(line)]
    pending: list[tuple[ast.AST, Scope, list[ast.expr] | None]] = [(module_scope.node, module_scope, None)]
    while pending:
        node, scope, targets = pending.pop()
        if isinstance(node, FunctionOrClassNode):
            scope = case.world.scope_of(node, scope)
        elif isinstance(node, ast.Call) and not isinstance(node.func, ast.Call) and last_word(node.func) in names:
            yield Caller(node, scope, targets)
        targets = None
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple):
            targets = node.targets[0].elts
        children = [child for child in ast.iter_child_nodes(node) if may_span_any(child, lines)]
        pending += [(child, scope, targets) for child in reversed(children)]
