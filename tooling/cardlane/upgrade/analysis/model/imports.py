"""Find the module behind an import."""

import ast
from typing import TYPE_CHECKING

from cardlane.checks.files import folders_above, join_path
from cardlane.upgrade.analysis.model.members import MISSING
from cardlane.upgrade.analysis.model.scopes import Scope, text_of
from cardlane.upgrade.analysis.model.trees import stem_of
from cardlane.upgrade.analysis.model.values import ModuleValue, Outside, Value

if TYPE_CHECKING:
    from cardlane.upgrade.analysis.model.world import World


class Imports:
    """Resolves the imports of the project and of upstream."""

    def __init__(self, world: "World") -> None:
        self._world = world

    def is_upstream(self, dotted_name: str) -> bool:
        return dotted_name.partition(".")[0] in self._world.source.import_names

    def find_module(self, scope: Scope, dotted_name: str, level: int = 0) -> ModuleValue | Outside | None:
        """Return the module that a name stands for. A module of upstream is returned even if it doesn't exist."""
        relative_path = dotted_name.replace(".", "/")
        if level:
            packages = list(folders_above(scope.module.path))
            if level > len(packages):
                return None
            return ModuleValue(scope.tree, join_path(packages[level - 1], relative_path))
        if self.is_upstream(dotted_name):
            return ModuleValue(self._world.upstream, relative_path)
        if not scope.tree.is_upstream:
            target = scope.tree.modules.locate(dotted_name, scope.module.path)
            if target:
                return ModuleValue(scope.tree, "/".join([stem_of(target.path), *target.attributes]))
        return Outside(dotted_name)

    def find_named_module(self, scope: Scope, name: ast.expr) -> ModuleValue | Outside | None:
        """Return the module that a text names, as in `import_module("a.b")` or `sys.modules["a.b"]`."""
        text = text_of(name) or ""
        dotted_name = text.lstrip(".")
        if not all(map(str.isidentifier, dotted_name.split("."))):
            return None
        return self.find_module(scope, dotted_name, level=len(text) - len(dotted_name))

    def module_of(self, scope: Scope, statement: ast.ImportFrom) -> ModuleValue | Outside | None:
        return self.find_module(scope, statement.module or "", statement.level)

    def value_of(self, scope: Scope, statement: ast.Import | ast.ImportFrom, alias: ast.alias) -> Value:
        """Return what an import binds to one of its names."""
        if isinstance(statement, ast.Import):
            if alias.asname:
                return self.find_module(scope, alias.name)
            return self.find_module(scope, alias.name.partition(".")[0])
        module = self.module_of(scope, statement)
        if isinstance(module, ModuleValue) and module.stem == stem_of(scope.module.path):
            # A package that imports its own submodule has no other value for that name yet.
            submodule = ModuleValue(module.tree, f"{module.stem}/{alias.name}")
            if module.tree.has_module(submodule.stem):
                return submodule
        return self._world.evaluator.read_attribute(module, alias.name)

    def works(self, scope: Scope, statement: ast.Import | ast.ImportFrom) -> bool | None:
        """Tell whether an import from upstream succeeds. For any other import, return None."""
        if isinstance(statement, ast.Import):
            modules = [self.find_module(scope, alias.name) for alias in statement.names]
        else:
            modules = [self.module_of(scope, statement)]
        for module in modules:
            if not isinstance(module, ModuleValue) or not module.tree.is_upstream:
                return None
            if not module.tree.has_module(module.stem):
                return False
            if isinstance(statement, ast.ImportFrom):
                names = [alias.name for alias in statement.names if alias.name != "*"]
                members = [self._world.members.find(module, name) for name in names]
                if MISSING in members:
                    return False
                if None in members:
                    return None
        return True
