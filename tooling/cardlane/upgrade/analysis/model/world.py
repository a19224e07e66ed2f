"""The project together with one version of upstream."""

import ast

from cardlane.checks.python.modules import FunctionOrClassNode
from cardlane.upgrade.analysis.model.classes import Class
from cardlane.upgrade.analysis.model.evaluator import Evaluator
from cardlane.upgrade.analysis.model.imports import Imports
from cardlane.upgrade.analysis.model.members import Members
from cardlane.upgrade.analysis.model.names import Names
from cardlane.upgrade.analysis.model.scopes import Scope
from cardlane.upgrade.analysis.model.trees import Tree
from cardlane.upgrade.analysis.model.values import ModuleValue
from cardlane.upgrade.source import Source


class World:
    """Makes each scope and each class once, and joins the parts that infer values."""

    def __init__(self, project: Tree, upstream: Tree, source: Source) -> None:
        self.project = project
        self.source = source
        self.upstream = upstream
        self.imports = Imports(self)
        self.members = Members(self)
        self.names = Names(self)
        self.evaluator = Evaluator(self)
        self._scopes: dict[ast.AST, Scope] = {}

    def scope_of_file(self, tree: Tree, path: str) -> Scope | None:
        """Return the scope of a file, or None if the file can't be parsed."""
        module = tree.modules.get(path)
        if module is None:
            return None
        if module.syntax not in self._scopes:
            self._scopes[module.syntax] = Scope(tree, module, module.syntax, None)
        return self._scopes[module.syntax]

    def scope_of_module(self, module: ModuleValue) -> Scope | None:
        path = module.tree.find_source_file(module.stem)
        if path is None:
            return None
        return self.scope_of_file(module.tree, path)

    def scope_of(self, node: FunctionOrClassNode, parent: Scope) -> Scope:
        if node not in self._scopes:
            scope = Scope(parent.tree, parent.module, node, parent)
            if isinstance(node, ast.ClassDef):
                scope.cls = Class(self, scope, node)
            self._scopes[node] = scope
        return self._scopes[node]

    def class_of(self, node: ast.ClassDef, parent: Scope) -> Class:
        cls = self.scope_of(node, parent).cls
        assert cls is not None
        return cls
