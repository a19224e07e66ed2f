"""Find upstream's calls that would reach an override or a patch."""

import ast
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from cardlane.checks.python.modules import FunctionOrClassNode, last_name, may_span_any
from cardlane.upgrade.analysis.model.classes import Class
from cardlane.upgrade.analysis.model.scopes import Scope, last_word
from cardlane.upgrade.analysis.model.trees import Place
from cardlane.upgrade.analysis.model.values import ClassValue, Instance, ModuleValue, Super
from cardlane.upgrade.analysis.rules.case import Case
from cardlane.upgrade.analysis.rules.reach import is_in_use
from cardlane.upgrade.analysis.rules.replacements import Replacement

# Each file that has a rare name is searched for calls. For other names, a file must name the class too.
MOST_FILES_OF_RARE_NAME = 12
# The usual names of a variable that has a class which is chosen at run time.
_CLASS_VARIABLE = re.compile(rb"[ .](\w+(?:_cls|_class|Cls))\(")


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
        if path != patched_file and last_name(patch.owner.name) not in world.upstream.files.text(path):
            continue
        for caller in _find_calls(case, path, [patch.name]):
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
    names = [ancestor.node.name for ancestor in cls.order if ancestor.is_upstream]
    for path in _files_about(case, cls):
        for caller in _find_calls(case, path, _list_class_variables(case, path, cls, names)):
            value = case.world.evaluator.evaluate(caller.call.func, caller.scope)
            if not isinstance(value, ClassValue):
                continue
            if value.cls is cls or (value.cls in cls.order and not value.is_exact):
                yield caller


def _list_class_variables(case: Case, path: str, cls: Class, names: list[str]) -> set[str]:
    """Return the names in a file that may stand for the class. A name of one of its bases stands for that base."""
    content = case.world.upstream.files.content(path) or b""
    variables = {name for name in names if f" {name} = ".encode() in content or name == cls.node.name}
    if any(f"type[{name}]".encode() in content or f": {name}".encode() in content for name in names):
        variables.update(name.decode() for name in _CLASS_VARIABLE.findall(content))
    return variables


def _find_method_callers(case: Case, cls: Class, name: str) -> Iterator[Caller]:
    paths = case.world.upstream.files_with(name)
    if len(paths) > MOST_FILES_OF_RARE_NAME:
        about_class = set(_files_about(case, cls))
        paths = [path for path in paths if path in about_class]
    for path in paths:
        for caller in _find_calls(case, path, [name], before=r"\."):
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


def _find_calls(case: Case, path: str, names: Collection[str], before: str = r"\b") -> Iterator[Caller]:
    """Yield a file's calls that have one of some last names. `before` is a pattern for what precedes the name."""
    upstream = case.world.upstream
    lines = sorted(
        line for name in names for line in upstream.find_lines(path, name, rf"(?<!def )(?<!class ){before}{name}[(\[]")
    )
    if not lines:
        return
    module_scope = case.world.scope_of_file(upstream, path)
    if module_scope is None:
        return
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
