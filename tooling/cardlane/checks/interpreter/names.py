"""Find what names and attributes stand for, across the project's modules."""

import ast
import dataclasses
from typing import Any

from cardlane.checks.interpreter.methods import get_path_attribute
from cardlane.checks.interpreter.objects import FAKE_ROOT, Class, FilePath, Function, Imported, Instance, Scope
from cardlane.checks.interpreter.statements import StatementRunner
from cardlane.checks.interpreter.trace import CallResult
from cardlane.checks.python.modules import last_name
from cardlane.checks.values import UNKNOWN, Location, Opaque, deep_copy, located


class _UnresolvedImport(Opaque):
    """A name from outside the project, or a module or a package whose members may be inside the project."""

    def __init__(self, imported: Imported) -> None:
        super().__init__(imported.dotted_name)
        self.importer = imported.importer


class NameResolver(StatementRunner):
    def look_up(self, name: str, scope: Scope) -> Any:
        while name not in scope.names and scope.parent:
            scope = scope.parent
        if name not in scope.names:
            return self._look_up_undefined(name, scope)
        value = scope.names[name]
        if isinstance(value, Imported):
            return self._resolve_import(value)
        if scope.parent is None and scope is not self.import_scope:
            # All traces share the values of a module.
            return deep_copy(value, self.copies)
        return value

    def get_attribute(self, owner: Any, name: str, location: Location) -> Any:
        if isinstance(owner, _UnresolvedImport):
            return self._resolve_import(Imported(f"{owner.name}.{name}", owner.importer))
        if isinstance(owner, Opaque):
            if isinstance(owner, CallResult):
                self.recorder.record_use(owner, name)
            return Opaque(f"{owner.name}.{name}")
        if isinstance(owner, FilePath):
            return get_path_attribute(owner, name, location)
        if isinstance(owner, Instance):
            if name in owner.attributes:
                return owner.attributes[name]
            return self.get_class_attribute(owner, owner.classes, name, location)
        if isinstance(owner, Class):
            return self.get_class_attribute(owner, list(owner.lineage()), name, location)
        return UNKNOWN

    def get_class_attribute(
        self, receiver: Instance | Class, classes: list[Class], name: str, location: Location
    ) -> Any:
        """Take an attribute from the first class that has it. Bind a method to the receiver, and call a property."""
        for candidate in classes:
            if name in candidate.scope.names:
                return self._bind_member(receiver, candidate, name, location)
        return Opaque(f"self.{name}")

    def _bind_member(self, receiver: Instance | Class, owner: Class, name: str, location: Location) -> Any:
        member = owner.scope.names[name]
        if not isinstance(member, Function) or isinstance(member.node, ast.Lambda):
            return deep_copy(member, self.copies)
        module = owner.scope.module
        decorators = {last_name(module.dotted_name(decorator)) for decorator in member.node.decorator_list}
        if "staticmethod" in decorators:
            return member
        if isinstance(receiver, Class) and "classmethod" not in decorators:
            return member
        method = dataclasses.replace(member, args=(receiver,))
        if "property" in decorators or "cached_property" in decorators:
            return self.call_function(method, [], {}, location)
        return method

    def _look_up_undefined(self, name: str, module_scope: Scope) -> Any:
        """Look up a name that its module doesn't define. A built-in name is opaque."""
        module = module_scope.module
        if name == "__file__":
            return located(f"{FAKE_ROOT}/{module.path}", Location(module.path, 1))
        if name == "__name__":
            # All that matters is that it isn't "__main__".
            return module.path
        if "*" in module.imports:
            star_imports = [value for key, value in module_scope.names.items() if key.endswith("*")]
            for imported in star_imports:
                target = self.loader.follow_import(imported)
                if target is None:
                    continue
                other_scope, _ = target
                if name in other_scope.names:
                    return self.look_up(name, other_scope)
        return Opaque(name)

    def _resolve_import(self, imported: Imported) -> Any:
        self.count_step()
        target = self.loader.follow_import(imported)
        if target is None:
            return _UnresolvedImport(imported)
        scope, (name, *attributes) = target
        # A package may import a name from itself.
        definition = scope.names.get(name)
        if isinstance(definition, Imported) and definition == imported:
            return UNKNOWN
        value = self.look_up(name, scope)
        for attribute in attributes:
            value = self.get_attribute(value, attribute, Location(scope.module.path, 1))
        return value
