"""Note the uses of upstream in single imports, attributes, calls and assignments."""

import ast
from collections.abc import Iterator, Sequence

from cardlane.upgrade.analysis.model.members import Member
from cardlane.upgrade.analysis.model.scopes import Binding, Scope, last_word, path_of, text_of
from cardlane.upgrade.analysis.model.values import ClassValue, Function, ModuleValue, Outside, Owner, Super, Value
from cardlane.upgrade.analysis.model.world import World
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

    def needs_of(self, around: Surroundings) -> set[str]:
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
        if around.holders[0] in self._uses.test_files:
            return
        for root in nodes:
            for node in ast.walk(root):
                if isinstance(node, ast.Name | ast.Attribute):
                    self._uses.skipped_needs.add(last_word(node))
                elif isinstance(node, ast.Import | ast.ImportFrom):
                    self._uses.skipped_needs.update(self._list_imported_files(node, around.scope))

    def note_attribute(self, node: ast.Attribute, around: Surroundings, *, is_handed_over: bool = False) -> None:
        self._uses.needs[around.holders].add(node.attr)
        owner = self._evaluate(node.value, around.scope)
        if not is_handed_over and not isinstance(owner, Super):
            self._uses.readers[node.attr].add(around.holders[0])
        if owner is None:
            return
        if isinstance(owner, Outside):
            namespace = owner.name.removeprefix(_OPERATORS)
            if namespace in self._world.source.import_names:
                self._uses.operators.append(OperatorUse(around, node, namespace, node.attr))
        elif isinstance(owner, Owner) and comes_from_upstream(owner):
            self._uses.attributes.append(AttributeUse(around, node, owner, node.attr))

    def note_call(self, call: ast.Call, around: Surroundings, unpacked_to: list[ast.expr] | None) -> None:
        callee = self._evaluate(call.func, around.scope)
        if isinstance(callee, Function):
            if callee.parent.tree.is_upstream:
                self._uses.calls.append(CallUse(around, call, callee, call, unpacked_to))
        elif isinstance(callee, ClassValue):
            if callee.cls.first_upstream:
                self._uses.calls.append(CallUse(around, call, callee, call, None))
        elif call.args and last_word(call.func) in _CALLS_WITH_NAMES:
            self._note_call_with_name(call, around)

    def note_assignment(self, target: ast.Attribute, binding: Binding, around: Surroundings) -> None:
        if path_of(target.value) == "self":
            if around.scope.enclosing_class is None:
                # This function becomes a method of some class.
                self._uses.writers[target.attr].add(around.holders[0])
            return
        owner = self._evaluate(target.value, around.scope)
        if not isinstance(owner, Owner):
            self._uses.writers[target.attr].add(around.holders[0])
        elif comes_from_upstream(owner):
            replacement = self._unwrap(binding.source, around.scope)
            self._uses.patches.append(Patch(around, target, owner, target.attr, replacement))

    def note_item_assignment(self, target: ast.Subscript, around: Surroundings) -> None:
        name = text_of(target.slice)
        if name and last_word(target.value) == "modules":
            self._uses.added_modules.add((name, around.holders[0]))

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
            self._uses.readers[name].add(around.holders[0])
        else:
            self._uses.writers[name].add(around.holders[0])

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
        if isinstance(node, ast.expr):
            return self._evaluate(node, scope)
        return None

    def _list_imported_files(self, statement: ast.Import | ast.ImportFrom, scope: Scope) -> Iterator[str]:
        """Yield the project's files that an import runs."""
        if isinstance(statement, ast.Import):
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
