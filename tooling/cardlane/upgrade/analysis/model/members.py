"""Look up the attributes of modules, classes and instances."""

import ast
import enum
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from cardlane.checks.python.modules import FunctionNode
from cardlane.upgrade.analysis.model.bindings import bindings_of
from cardlane.upgrade.analysis.model.classes import Class
from cardlane.upgrade.analysis.model.lazy_names import read_lazy_names
from cardlane.upgrade.analysis.model.scopes import Binding, Scope
from cardlane.upgrade.analysis.model.trees import Place
from cardlane.upgrade.analysis.model.values import ModuleValue, Outside, Owner, Super

if TYPE_CHECKING:
    from cardlane.upgrade.analysis.model.world import World

# With one of these, a module can get names that no statement of it shows.
_MAKES_NAMES = re.compile(
    r"""
    globals\(\) (\[.*\]\ *=[^=] | \.update | \.setdefault)
    | =\ *globals\(\)$
    | modules\[__name__\] (\.\w+)? (\ *=[^=] | \.update)
    | ^exec\(
    """,
    re.MULTILINE | re.VERBOSE,
)
_SIGNS_OF_MORE_NAMES = (b"import *", b"\ndef __getattr__", b"globals()", b"modules[__name__]", b"\nexec(")


class Missing(enum.Enum):
    """The answer for an attribute that isn't there. The answer `None` means that we can't tell."""

    MISSING = enum.auto()


MISSING = Missing.MISSING


class Member(NamedTuple):
    """An attribute that exists."""

    place: Place
    is_upstream: bool
    bindings: Sequence[Binding] = ()
    # The module or the class whose body binds the name.
    scope: Scope | None = None
    submodule: ModuleValue | None = None


class Members:
    """Finds attributes. It doesn't know the project's patches."""

    def __init__(self, world: "World") -> None:
        self._world = world
        self._found: dict[tuple[Owner, str], Member | Missing | None] = {}
        self._star_imports: dict[Scope, list[ModuleValue | Outside | None]] = {}
        self._plain_files: dict[ModuleValue, str | None] = {}
        self._makes_names: dict[Scope, bool] = {}

    def find(self, owner: Owner, name: str) -> Member | Missing | None:
        key = (owner, name)
        if key in self._found:
            return self._found[key]
        if isinstance(owner, ModuleValue):
            member = self._find_in_module(owner, name, set())
        else:
            member = self._find_in_class(owner.cls, name, is_super=isinstance(owner, Super))
        if member is not None:
            self._found[key] = member
        return member

    def _find_in_module(self, module: ModuleValue, name: str, visited: set[ModuleValue]) -> Member | Missing | None:
        tree = module.tree
        scope = self._world.scope_of_module(module)
        bindings = []
        if scope:
            bindings = bindings_of(self._world, scope).get(name, [])
            if any(not binding.is_declaration and not binding.is_for_types for binding in bindings):
                return _member_of(scope, bindings)
        submodule = ModuleValue(tree, f"{module.stem}/{name}")
        if tree.has_module(submodule.stem):
            path = tree.find_source_file(submodule.stem) or submodule.stem
            return Member(Place(path, 1), tree.is_upstream, submodule=submodule)
        if scope is None:
            is_plain_folder = module.stem in tree.files.folders and not tree.find_source_file(module.stem)
            if is_plain_folder and not _is_special(name):
                return MISSING
            return None
        if _is_special(name) or not scope.is_complete:
            return None
        if bindings and self.makes_names(scope):
            # Such a module tells type checkers which names it will make.
            return _member_of(scope, bindings)
        visited.add(module)
        member = self._find_through_star_imports(scope, name, visited)
        if member is MISSING:
            member = self._find_lazy_name(scope, name, bindings)
        if member is MISSING and (tree.is_compiled(module.stem) or self._may_get_name_at_run_time(scope, name)):
            return None
        return member

    def makes_names(self, scope: Scope) -> bool:
        """Tell whether a module can get names that no statement of it shows."""
        if scope not in self._makes_names:
            text = scope.module.text
            is_set_from_outside = "modules[__name__]" in text and "setattr(" in text
            self._makes_names[scope] = is_set_from_outside or _MAKES_NAMES.search(text) is not None
        return self._makes_names[scope]

    def _may_get_name_at_run_time(self, scope: Scope, name: str) -> bool:
        text = scope.module.text
        if self.makes_names(scope):
            return name in text or not is_lazy_package(self._world, scope)
        return name in text and bool(re.search(rf"^\s*global\b.*\b{name}\b|\b{name} *:=", text, re.MULTILINE))

    def _find_through_star_imports(self, scope: Scope, name: str, visited: set[ModuleValue]) -> Member | Missing | None:
        answer: Missing | None = MISSING
        for module in self._list_star_imports(scope):
            if not isinstance(module, ModuleValue):
                answer = None
            elif module not in visited and self._may_provide(module, name):
                member = self._find_in_module(module, name, visited)
                if isinstance(member, Member):
                    return member
                if member is None:
                    answer = None
        return answer

    def _list_star_imports(self, scope: Scope) -> list[ModuleValue | Outside | None]:
        """Return the modules after `from ... import *`, the last one first."""
        if scope not in self._star_imports:
            modules = []
            for binding in reversed(bindings_of(self._world, scope).get("*", [])):
                assert isinstance(binding.node, ast.ImportFrom)
                modules.append(self._world.imports.module_of(scope, binding.node))
            self._star_imports[scope] = modules
        return self._star_imports[scope]

    def _may_provide(self, module: ModuleValue, name: str) -> bool:
        """Tell from its text whether a module may have a name. A package may star-import a thousand modules."""
        tree = module.tree
        if module not in self._plain_files:
            path = f"{module.stem}.py"
            content = tree.files.content(path) if path in tree.files.files else None
            is_plain = content is not None and not any(sign in content for sign in _SIGNS_OF_MORE_NAMES)
            self._plain_files[module] = path if is_plain else None
        plain_file = self._plain_files[module]
        return plain_file is None or tree.has_word(plain_file, name)

    def _find_lazy_name(self, scope: Scope, name: str, stubs: Sequence[Binding]) -> Member | Missing | None:
        """Ask the module's `__getattr__`. A stub for type checkers gives the type, but doesn't make the name exist."""
        providers = bindings_of(self._world, scope).get("__getattr__")
        if not providers:
            # Another module may assign to a name that is only declared.
            if any(not stub.is_for_types for stub in stubs):
                return _member_of(scope, stubs)
            return MISSING
        function = providers[-1].node
        if not isinstance(function, FunctionNode):
            return None
        lazy_names = read_lazy_names(scope.module, function)
        if lazy_names is None:
            return None
        if name in lazy_names.lines:
            return Member(Place(scope.module.path, lazy_names.lines[name]), scope.tree.is_upstream, stubs)
        project = self._world.project
        for table in lazy_names.tables:
            may_extend_table = set(project.files_with(table))
            if any(place.path in may_extend_table for place in project.search(name, rf"""["']{name}["']""")):
                return None
        return MISSING

    def _find_in_class(self, start: Class, name: str, *, is_super: bool) -> Member | Missing | None:
        order = start.order
        if is_super:
            order = order[1:]
        for cls in order:
            bindings = cls.bindings.get(name, [])
            if any(isinstance(binding.node, FunctionNode) for binding in bindings):
                return _member_of(cls.scope, bindings)
            assigned = cls.assignments_to(name)
            if assigned and not is_super:
                return Member([*bindings, *assigned][0].place, cls.is_upstream, [*bindings, *assigned])
            if bindings:
                return _member_of(cls.scope, bindings)
        if start.has_unknown_base or _is_special(name):
            return None
        if any("__getattr__" in cls.bindings or "__getattribute__" in cls.bindings for cls in order):
            return None
        if any(not cls.scope.is_complete or "__slots__" in cls.bindings for cls in order):
            return None
        return MISSING


def _member_of(scope: Scope, bindings: Sequence[Binding]) -> Member:
    return Member(bindings[-1].place, scope.tree.is_upstream, bindings, scope)


def _is_special(name: str) -> bool:
    """Tell whether Python itself may provide a name, or changes its spelling inside a class."""
    return name.startswith("__")


def is_lazy_package(world: "World", scope: Scope) -> bool:
    """Tell whether a package replaces itself with one that imports on demand, and lists its names for type checkers."""
    if not scope.module.path.endswith("__init__.py") or "modules[__name__] = " not in scope.module.text:
        return False
    return any(binding.is_for_types for bindings in bindings_of(world, scope).values() for binding in bindings)
