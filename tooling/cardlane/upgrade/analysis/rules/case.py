"""What the rules share: the world, the project's uses, and what its patches and subclasses change."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping

from cardlane.upgrade.analysis.model.classes import Class
from cardlane.upgrade.analysis.model.members import MISSING
from cardlane.upgrade.analysis.model.scopes import Scope
from cardlane.upgrade.analysis.model.values import ClassValue, Function, Instance, ModuleValue, Owner, Value
from cardlane.upgrade.analysis.model.world import World
from cardlane.upgrade.analysis.rules.verdict import Key, Verdict
from cardlane.upgrade.analysis.uses.model import Patch, Use, Uses


class Case:
    """The project against one version."""

    def __init__(self, world: World, uses: Uses, questions: Mapping[Key, Verdict] | None = None) -> None:
        """`questions` are the uses that fail with a newer version. With them, a rule may leave out the others."""
        self._questions = questions
        self.world = world
        self.uses = uses
        self._patches_by_name: dict[str, list[Patch]] = defaultdict(list)
        for patch in uses.patches:
            self._patches_by_name[patch.name].append(patch)

    @property
    def is_reported(self) -> bool:
        """Tell whether the faults of this version may become findings."""
        return self._questions is None

    def wants_proof(self, key: Key) -> bool:
        """Tell whether it matters if a fault is an error or a warning."""
        return self._questions is None or any(fault.is_error for fault in self._questions[key].faults)

    def is_asked_about(self, key: Key) -> bool:
        return self._questions is None or key in self._questions

    def patches_of(self, owner: Owner, name: str, reader: str = "") -> Iterator[Patch]:
        """Yield the patches that set an attribute, as the file `reader` sees them."""
        for patch in self._patches_by_name.get(name, ()):
            if not self.uses.is_visible(patch.path, reader):
                continue
            if isinstance(owner, ModuleValue) or isinstance(patch.owner, ModuleValue):
                if owner == patch.owner:
                    yield patch
            elif patch.owner.cls in owner.cls.order:
                yield patch
            elif isinstance(patch.owner, Instance) and owner.cls in patch.owner.cls.order:
                # The same object may be known by its base class elsewhere.
                yield patch

    def is_added(self, owner: Owner, name: str, use: Use) -> bool:
        """Tell whether a patch has given upstream an attribute by the time of a use."""
        for patch in self.patches_of(owner, name, use.path):
            if not patch.needs_target and not self._comes_later(patch, use) and not self.is_never_reached(patch):
                return True
        return False

    def _comes_later(self, patch: Patch, use: Use) -> bool:
        if patch.surroundings.scope is use.surroundings.scope:
            return patch.node.lineno >= use.node.lineno
        if use.surroundings.scope.parent or not patch.surroundings.scope.is_function:
            return False
        # The use runs when its module is imported, and a function runs only after the imports of its own module.
        if patch.path == use.path:
            return patch.node.lineno >= use.node.lineno
        return use.path in self.uses.list_imported_with(patch.path)

    def is_never_reached(self, patch: Patch) -> bool:
        """Tell whether the patch's own module fails first, as it saves the original."""
        line = self._failing_reads.get((patch.path, patch.name))
        return line is not None and line <= patch.node.lineno

    @functools.cached_property
    def _failing_reads(self) -> dict[tuple[str, str], int]:
        """The first line on which a module reads a patched name that upstream lacks."""
        lines = {}
        for use in reversed(self.uses.attributes):
            around = use.surroundings
            if use.name not in self._patches_by_name or around.scope.parent or around.caught or around.is_undecided:
                continue
            is_probed = (around.scope, use.name) in self.uses.probes
            if not is_probed and self.world.members.find(use.owner, use.name) is MISSING:
                lines[use.path, use.name] = use.node.lineno
        return lines

    def target_of(self, patch: Patch) -> Value:
        """Return what a patch replaces."""
        return self.world.evaluator.read_attribute(patch.owner, patch.name)

    @functools.cached_property
    def patches_by_target(self) -> dict[Scope, list[Patch]]:
        """For each function or class of upstream, the patches that replace it in some module or class."""
        patches = defaultdict(list)
        for patch in self.uses.patches:
            if isinstance(patch.owner, Instance):
                continue
            scope = self.scope_of(self.target_of(patch))
            # A patch that puts the original back replaces nothing.
            if scope and scope is not self.scope_of(patch.replacement):
                patches[scope].append(patch)
        return dict(patches)

    def product_patches_of(self, target: Scope) -> list[Patch]:
        """Return the patches of a function or a class, without those of tests."""
        return [patch for patch in self.patches_by_target.get(target, []) if patch.path not in self.uses.test_files]

    @functools.cached_property
    def subclasses(self) -> dict[Class, list[Class]]:
        """For each class, the project's classes that inherit from it, without those of tests."""
        subclasses = defaultdict(list)
        for use in self.uses.subclasses:
            if use.path not in self.uses.test_files:
                for ancestor in use.cls.order[1:]:
                    subclasses[ancestor].append(use.cls)
        return dict(subclasses)

    def scope_of(self, value: Value) -> Scope | None:
        """Return the scope of a function or a class."""
        if isinstance(value, Function):
            return self.world.scope_of(value.node, value.parent)
        if isinstance(value, ClassValue):
            return value.cls.scope
        return None


def name_attribute(owner: Owner, name: str) -> str:
    """Return upstream's dotted name for an attribute."""
    if isinstance(owner, ModuleValue):
        return f"{owner.name}.{name}"
    cls = owner.cls.first_upstream or owner.cls
    return f"{cls.scope.name}.{name}"
