"""The kinds of use that a project makes of upstream."""

import ast
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from cardlane.upgrade.analysis.model.classes import Class
from cardlane.upgrade.analysis.model.scopes import Scope
from cardlane.upgrade.analysis.model.signatures import Arguments
from cardlane.upgrade.analysis.model.trees import Place
from cardlane.upgrade.analysis.model.values import ClassValue, Function, Instance, ModuleValue, Owner, Value


class Surroundings(NamedTuple):
    """What holds for all code of one block."""

    scope: Scope
    # The file's path, and then the names of the classes and functions around the block.
    holders: tuple[str, ...]
    # The names of the errors that are handled.
    caught: frozenset[str] = frozenset()
    is_for_types: bool = False
    # The block runs because of upstream's version.
    is_guarded: bool = False
    # We can't tell whether the block runs with this version, so nothing in it is judged.
    is_undecided: bool = False

    @property
    def path(self) -> str:
        return self.holders[0]


@dataclass(slots=True)
class Use:
    surroundings: Surroundings
    node: ast.stmt | ast.expr | ast.alias

    @property
    def path(self) -> str:
        return self.surroundings.path


@dataclass(slots=True)
class ImportUse(Use):
    module: ModuleValue
    # The names after `from module import`.
    aliases: list[ast.alias]


@dataclass(slots=True)
class AttributeUse(Use):
    owner: Owner
    name: str
    # None if we don't see what is done with the attribute.
    is_called: bool | None = None


@dataclass(slots=True)
class CallUse(Use):
    callee: Function | ClassValue
    call: ast.Call
    arguments: Arguments
    # The targets to which the result is unpacked.
    targets: list[ast.expr] | None = None


@dataclass(slots=True)
class Patch(Use):
    """An assignment to an attribute of something of upstream."""

    owner: Owner
    name: str
    replacement: Value
    # As with `mock.patch`. A plain assignment raises nothing.
    needs_target: bool = False


@dataclass(slots=True)
class OperatorUse(Use):
    """A use of `torch.ops.namespace.name`."""

    namespace: str
    name: str


@dataclass(slots=True)
class Subclass(Use):
    cls: Class


@dataclass(slots=True)
class Uses:
    """All that the walk of the project has found."""

    test_files: set[str]
    imports: list[ImportUse] = field(default_factory=list)
    attributes: list[AttributeUse] = field(default_factory=list)
    calls: list[CallUse] = field(default_factory=list)
    patches: list[Patch] = field(default_factory=list)
    operators: list[OperatorUse] = field(default_factory=list)
    subclasses: list[Subclass] = field(default_factory=list)
    # The statements of which this version skips a part.
    guards: set[Place] = field(default_factory=set)
    # The modules that the project puts into `sys.modules`, each with the file that does so.
    added_modules: set[tuple[str, str]] = field(default_factory=set)
    # By name, the files that read an attribute of anything, and those that assign to one of an unknown object.
    readers: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    writers: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    # The attributes for which a scope asks with `hasattr`, or with `getattr` and a default.
    probes: set[tuple[Scope, str]] = field(default_factory=set)
    # By holders, the names and the project's files that their code needs.
    needs: dict[tuple[str, ...], set[str]] = field(default_factory=lambda: defaultdict(set))
    # The same for all code that this version skips.
    skipped_needs: set[str] = field(default_factory=set)
    # And for all code behind a guard that we can't work out.
    undecided_needs: set[str] = field(default_factory=set)

    def list_patches_and_guards(self, names: Collection[str]) -> set[Place]:
        """Return the lines that can change the meaning of a use elsewhere, for uses of these names."""
        patches = [patch for patch in self.patches if patch.path not in self.test_files]
        patches = [patch for patch in patches if patch.name in names or not isinstance(patch.owner, Instance)]
        return self.guards | {Place(patch.path, patch.node.lineno) for patch in patches}

    def is_visible(self, path: str, reader: str) -> bool:
        """Tell whether what a file does to upstream holds in another file. A test's changes are its own."""
        if path == reader or path not in self.test_files:
            return True
        return path.endswith("conftest.py") and reader in self.test_files

    def list_imported_with(self, path: str) -> set[str]:
        """Return a file, and the project's files that have run by the time it is imported."""
        files = {path}
        pending = [path]
        while pending:
            imported = {name for name in self.needs.get((pending.pop(),), ()) if name.endswith(".py")} - files
            files |= imported
            pending += imported
        return files

    def is_needed_by_function(self, name: str) -> bool:
        """Tell whether a function other than a test's has this name, as a variable or as an attribute."""
        in_functions = (holders for holders, names in self.needs.items() if len(holders) > 1 and name in names)
        return any(holders[0] not in self.test_files for holders in in_functions)

    def is_read_by_product(self, name: str) -> bool:
        """Tell whether code other than a test reads an attribute with this name."""
        return bool(self.readers.get(name, set()) - self.test_files)
