"""Note the uses of upstream in single imports, attributes, calls and assignments."""

import ast
import dataclasses
from collections.abc import Iterator, Sequence

from cardlane.upgrade.analysis.model.members import Member
from cardlane.upgrade.analysis.model.scopes import Binding, ImportNode, Scope, last_word, path_of, text_of
from cardlane.upgrade.analysis.model.signatures import read_arguments
from cardlane.upgrade.analysis.model.values import (
    ClassValue,
    Function,
    Instance,
    ModuleValue,
    Outside,
    Owner,
    Super,
    Value,
)
from cardlane.upgrade.analysis.model.world import World
from cardlane.upgrade.analysis.uses.keywords import read_all_arguments
from cardlane.upgrade.analysis.uses.model import (
    AttributeUse,
    CallUse,
    ImportUse,
    OperatorUse,
    Patch,
    Surroundings,
    Uses,
)

_OPERATORS = "torch.ops."
# These calls take the name of an attribute or of a module as a text.
_CALLS_WITH_NAMES = {"hasattr", "getattr", "setattr", "patch", "object", "import_module"}
_CALLS_WITH_SOME_ARGUMENTS = ("functools.partial", "dataclasses.replace")


def _runs_upstreams_code(callee: Function | ClassValue) -> bool:
    if isinstance(callee, Function):
        return callee.parent.tree.is_upstream
    return callee.cls.first_upstream is not None


def comes_from_upstream(owner: Owner) -> bool:
    if isinstance(owner, ModuleValue):
        return owner.tree.is_upstream
    return owner.cls.first_upstream is not None


class Recorder:
    """Adds to `Uses`. It looks at one node at a time, and not into the node's parts."""

    def __init__(self, world: World, uses: Uses) -> None:
        self._world = world
        self._uses = uses
        self._evaluate = world.evaluator.evaluate
        # A call is noted before the expression that it calls.
        self._called: set[ast.expr] = set()

    def needs_of(self, around: Surroundings) -> set[str]:
        if around.is_undecided and around.path not in self._uses.test_files:
            return self._uses.undecided_needs
        return self._uses.needs[around.holders]

    def note_import(self, statement: ast.Import | ast.ImportFrom, around: Surroundings) -> None:
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                module = self._world.imports.find_module(around.scope, alias.name)
                if isinstance(module, ModuleValue) and module.tree.is_upstream:
                    self._uses.imports.append(ImportUse(around, alias, module, []))
        else:
            module = self._world.imports.module_of(around.scope, statement)
            if isinstance(module, ModuleValue) and module.tree.is_upstream:
                aliases = [alias for alias in statement.names if alias.name != "*"]
                self._uses.imports.append(ImportUse(around, statement, module, aliases))
        if not around.is_for_types:
            self.needs_of(around).update(self._list_imported_files(statement, around.scope))

    def note_skipped(self, nodes: Sequence[ast.AST], around: Surroundings) -> None:
        """Note what code needs that this version doesn't run."""
        if around.path in self._uses.test_files:
            return
        for root in nodes:
            for node in ast.walk(root):
                if isinstance(node, ast.Name | ast.Attribute):
                    self._uses.skipped_needs.add(last_word(node))
                elif isinstance(node, ImportNode | ast.Call):
                    self._uses.skipped_needs.update(self._list_imported_files(node, around.scope))

    def note_attribute(self, node: ast.Attribute, around: Surroundings, *, is_handed_over: bool = False) -> None:
        self.needs_of(around).add(node.attr)
        owner = self._evaluate(node.value, around.scope)
        if not is_handed_over and not isinstance(owner, Super):
            self._uses.readers[node.attr].add(around.path)
        if owner is None:
            return
        if isinstance(owner, Outside):
            namespace = owner.name.removeprefix(_OPERATORS)
            if namespace in self._world.source.import_names:
                self._uses.operators.append(OperatorUse(around, node, namespace, node.attr))
        elif isinstance(owner, Owner) and comes_from_upstream(owner):
            is_called = None if is_handed_over else node in self._called
            self._uses.attributes.append(AttributeUse(around, node, owner, node.attr, is_called))

    def note_call(self, call: ast.Call, around: Surroundings, unpacked_to: list[ast.expr] | None) -> None:
        self._called.add(call.func)
        callee = self._evaluate(call.func, around.scope)
        if isinstance(callee, Function | ClassValue):
            if _runs_upstreams_code(callee):
                arguments = read_all_arguments(self._world, around.scope, call)
                targets = unpacked_to if isinstance(callee, Function) else None
                self._uses.calls.append(CallUse(around, call, callee, call, arguments, targets))
        elif call.args and last_word(call.func) in _CALLS_WITH_NAMES:
            self.needs_of(around).update(self._list_imported_files(call, around.scope))
            self._note_call_with_name(call, around)
        elif call.args and isinstance(callee, Outside) and callee.name in _CALLS_WITH_SOME_ARGUMENTS:
            self._note_partial_call(call, around)

    def _note_partial_call(self, call: ast.Call, around: Surroundings) -> None:
        """Note the arguments that `partial` keeps for a function, or that `replace` gives to an object's class."""
        callee = self._evaluate(call.args[0], around.scope)
        if isinstance(callee, Instance) and last_word(call.func) == "replace":
            callee = ClassValue(callee.cls, is_exact=False)
        if isinstance(callee, Function | ClassValue) and _runs_upstreams_code(callee):
            given = read_arguments(call)
            arguments = dataclasses.replace(given, positional=given.positional[1:], has_more_keywords=True)
            self._uses.calls.append(CallUse(around, call, callee, call, arguments))

    def note_assignment(self, target: ast.Attribute, binding: Binding, around: Surroundings) -> None:
        if path_of(target.value) == "self":
            if around.scope.enclosing_class is None:
                # This function becomes a method of some class.
                self._uses.writers[target.attr].add(around.path)
            return
        owner = self._evaluate(target.value, around.scope)
        if not isinstance(owner, Owner):
            self._uses.writers[target.attr].add(around.path)
        elif comes_from_upstream(owner):
            replacement = self._unwrap(binding.source, around.scope)
            self._uses.patches.append(Patch(around, target, owner, target.attr, replacement))

    def note_item_assignment(self, target: ast.Subscript, around: Surroundings) -> None:
        name = text_of(target.slice)
        if name and last_word(target.value) == "modules":
            self._uses.added_modules.add((name, around.path))

    def _note_call_with_name(self, call: ast.Call, around: Surroundings) -> None:
        function = last_word(call.func)
        dotted_name = text_of(call.args[0])
        if dotted_name is not None:
            if self._world.imports.is_upstream(dotted_name) and all(map(str.isidentifier, dotted_name.split("."))):
                self._note_dotted_name(call, dotted_name, around)
            return
        name = text_of(next(iter(call.args[1:]), None))
        if name is None:
            return
        if function == "hasattr" or (function == "getattr" and len(call.args) > 2):
            self._uses.probes.add((around.scope, name))
        if function in ("hasattr", "getattr"):
            self._uses.readers[name].add(around.path)
        else:
            self._uses.writers[name].add(around.path)

        owner = self._evaluate(call.args[0], around.scope)
        if not isinstance(owner, Owner) or not comes_from_upstream(owner):
            return
        if function == "getattr":
            self._uses.attributes.append(AttributeUse(around, call, owner, name))
        elif path_of(call.func) == "setattr":
            replacement = self._unwrap(call.args[-1], around.scope)
            self._uses.patches.append(Patch(around, call, owner, name, replacement))
        elif function in ("setattr", "object"):
            self._note_mock(call, owner, name, around)

    def _note_dotted_name(self, call: ast.Call, dotted_name: str, around: Surroundings) -> None:
        """Note `import_module("package.module")`, or a test's `patch("package.module.name")`."""
        upstream = self._world.upstream
        if last_word(call.func) == "import_module":
            self._uses.imports.append(ImportUse(around, call, ModuleValue(upstream, dotted_name.replace(".", "/")), []))
            return
        if last_word(call.func) not in ("patch", "setattr"):
            return
        top, *names = dotted_name.split(".")
        owner: Value = ModuleValue(upstream, top)
        for position, name in enumerate(names, 1):
            if not isinstance(owner, Owner):
                return
            if position == len(names):
                self._note_mock(call, owner, name, around)
            elif not isinstance(self._world.members.find(owner, name), Member):
                self._uses.attributes.append(AttributeUse(around, call, owner, name))
            owner = self._world.evaluator.read_attribute(owner, name)

    def _note_mock(self, call: ast.Call, owner: Owner, name: str, around: Surroundings) -> None:
        may_create_target = any(keyword.arg in ("create", "raising") for keyword in call.keywords)
        if may_create_target:
            self._uses.probes.add((around.scope, name))
        else:
            self._uses.patches.append(Patch(around, call, owner, name, None, needs_target=True))

    def _unwrap(self, node: ast.AST | None, scope: Scope) -> Value:
        """Return the value that a patch puts in place."""
        if isinstance(node, ast.Call) and last_word(node) in ("staticmethod", "classmethod") and node.args:
            node = node.args[0]
        if isinstance(node, ast.Lambda):
            return Function(_as_definition(node), scope)
        if isinstance(node, ast.expr):
            return self._evaluate(node, scope)
        return None

    def _list_imported_files(self, statement: ImportNode | ast.Call, scope: Scope) -> Iterator[str]:
        """Yield the project's files that an import runs, or a call of `import_module`."""
        if isinstance(statement, ast.Call):
            names = statement.args[:1] if last_word(statement.func) == "import_module" else []
            modules = [self._world.imports.find_named_module(scope, name) for name in names]
        elif isinstance(statement, ast.Import):
            modules = [self._world.imports.find_module(scope, alias.name) for alias in statement.names]
        else:
            package = self._world.imports.module_of(scope, statement)
            if not isinstance(package, ModuleValue):
                return
            modules = [ModuleValue(package.tree, f"{package.stem}/{alias.name}") for alias in statement.names]
        for module in modules:
            if isinstance(module, ModuleValue) and not module.tree.is_upstream:
                stem = module.stem
                while stem:
                    path = module.tree.find_source_file(stem)
                    if path and path != scope.module.path:
                        yield path
                    stem = stem.rpartition("/")[0]


def _as_definition(function: ast.Lambda) -> ast.FunctionDef:
    """Write a lambda as a `def` in the same place."""
    result = ast.copy_location(ast.Return(function.body), function)
    definition = ast.FunctionDef(name="<lambda>", args=function.args, body=[result], decorator_list=[], returns=None)
    return ast.copy_location(definition, function)
