"""The kinds of value that an expression can have. `None` stands for a value that isn't known."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from packaging.version import Version

from cardlane.checks.python.modules import FunctionNode

if TYPE_CHECKING:
    from cardlane.upgrade.analysis.model.classes import Class
    from cardlane.upgrade.analysis.model.scopes import Scope
    from cardlane.upgrade.analysis.model.trees import Tree


@dataclass(frozen=True)
class ModuleValue:
    """A module or a package, of the project or of upstream."""

    tree: "Tree"
    # Its path, without `.py` or `/__init__.py`.
    stem: str

    @property
    def name(self) -> str:
        return self.stem.replace("/", ".")


@dataclass(frozen=True)
class ClassValue:
    """A class itself."""

    cls: "Class"
    # False if it may be a subclass, as with `type[Base]`.
    is_exact: bool = True


@dataclass(frozen=True)
class Instance:
    """An instance of a class, or of a subclass."""

    cls: "Class"


@dataclass(frozen=True)
class Super:
    """What `super()` gives in a method of a class."""

    cls: "Class"


@dataclass(frozen=True)
class Function:
    """A function or a method."""

    node: FunctionNode
    # The scope that has the `def`.
    parent: "Scope"
    # What the method was taken from.
    receiver: ClassValue | Instance | Super | None = None
    # True after `kernel[grid]`. Such a call takes options that the function doesn't list.
    is_launch: bool = False


@dataclass(frozen=True)
class Outside:
    """Something of a third package, or a builtin."""

    name: str


@dataclass(frozen=True)
class Container:
    """A list, a set or a mapping whose items are all alike."""

    item: "Value"
    is_mapping: bool = False


@dataclass(frozen=True)
class Tuple:
    """A tuple of a known length."""

    items: tuple["Value", ...]


@dataclass(frozen=True)
class Literal:
    """A text, a number or `None`, as it is written in the code."""

    value: object


@dataclass(frozen=True)
class InstalledVersion:
    """Upstream's version, as text or parsed. It is None for a version that is newer than every release."""

    version: Version | None


@dataclass(frozen=True)
class Guard:
    """A value that depends on upstream's version. Its truth is None if we can't tell it."""

    truth: bool | None


@dataclass(frozen=True)
class Absent:
    """The `None` that stands in for something which this version lacks, as after an import that has failed."""


Value = (
    ModuleValue
    | ClassValue
    | Instance
    | Super
    | Function
    | Outside
    | Container
    | Tuple
    | Literal
    | InstalledVersion
    | Guard
    | Absent
    | None
)
# The values whose attributes can be looked up.
Owner = ModuleValue | ClassValue | Instance | Super

NONE = Literal(None)
ABSENT = Absent()
UNDECIDED = Guard(None)


def merge(values: Iterable[Value]) -> Value:
    """Return the one value that all alternatives have. Code tests for `None` before a use, so `None` doesn't count."""
    distinct = set(values)
    if len(distinct) > 1:
        distinct -= {NONE, ABSENT}
    if len(distinct) == 1:
        return distinct.pop()
    if any(isinstance(value, Guard | InstalledVersion) for value in distinct):
        return UNDECIDED
    return None


def as_guarded(value: Value) -> Value:
    """Return a constant as it counts when the version has chosen it, such as `HAS_FEATURE = True` after an import."""
    if isinstance(value, Literal) and isinstance(value.value, bool):
        return Guard(value.value)
    if value == NONE:
        return ABSENT
    return value


def item_of(value: Value) -> Value:
    """Return what a loop over a value gives."""
    if isinstance(value, Guard | InstalledVersion):
        return UNDECIDED
    if isinstance(value, Container) and not value.is_mapping:
        return value.item
    if isinstance(value, Tuple):
        return merge(value.items)
    return None


def item_at(value: Value, position: int) -> Value:
    """Return the item at one position of a sequence."""
    if isinstance(value, Tuple):
        if -len(value.items) <= position < len(value.items):
            return value.items[position]
        return None
    return item_of(value)
