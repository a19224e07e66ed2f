"""Work out the conditions that depend on upstream's version."""

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from cardlane.checks.python.modules import last_name
from cardlane.upgrade.analysis.model.scopes import last_word, text_of
from cardlane.upgrade.analysis.model.values import (
    ABSENT,
    NONE,
    UNDECIDED,
    ClassValue,
    Function,
    Guard,
    InstalledVersion,
    Literal,
    ModuleValue,
    Outside,
    Tuple,
    Value,
)
from cardlane.upgrade.source import Source
from cardlane.vllm_ascend_project.conventions import VERSION_GUARD_SUFFIX

VERSION_ATTRIBUTES = ("__version__", "__version_tuple__", "__version_info__", "VERSION")
_NEWER_THAN_ALL = Version("9999!0")
_READS_A_VERSION = (
    *("importlib.metadata.version", "importlib_metadata.version"),
    *("importlib.metadata.distribution", "importlib_metadata.distribution", "pkg_resources.get_distribution"),
)
_PARSES_A_VERSION = ("Version", "parse", "parse_version", "LooseVersion", "str")
_LOOKS_AT_CODE = ("inspect.signature", "inspect.getfullargspec", "dataclasses.fields", "importlib.util.find_spec")
_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def depends_on_version(values: Sequence[Value]) -> bool:
    return any(isinstance(value, Guard | InstalledVersion) for value in values)


def names_the_package(source: Source, text: str) -> bool:
    """Tell whether a text is the name of upstream, for pip or for `import`."""
    return canonicalize_name(text) in map(canonicalize_name, (source.package, *source.import_names))


def is_guard_function(source: Source, name: str) -> bool:
    """Tell whether a function is named as one that compares upstream's version with its argument."""
    prefix = name.removesuffix(VERSION_GUARD_SUFFIX)
    return prefix != name and names_the_package(source, prefix.lstrip("_"))


def is_about_version(source: Source, call: ast.Call) -> bool:
    """Tell whether a call reads as a question about upstream's version, such as `compare_versions("up", "<", "2")`."""
    name = last_word(call.func).lower()
    if "version" not in name:
        return False
    if any(f"_{package.lower()}_" in f"_{name}_" for package in source.import_names):
        return True
    return any(names_the_package(source, text_of(argument) or "") for argument in call.args)


def is_code_of_upstream(value: Value) -> bool:
    """Tell whether a value is surely one of upstream's modules, classes or functions."""
    if isinstance(value, ModuleValue):
        return value.tree.is_upstream
    if isinstance(value, ClassValue):
        return value.is_exact and value.cls.is_upstream
    return isinstance(value, Function) and value.parent.tree.is_upstream


def is_present(value: Value) -> Value:
    """Tell whether a value isn't `None`, if the version decides that."""
    if value == ABSENT:
        return Guard(False)
    if is_code_of_upstream(value):
        return Guard(True)
    if depends_on_version([value]):
        return UNDECIDED
    return None


def as_condition(value: Value) -> Value:
    """Return a value as `if` sees it."""
    if isinstance(value, Guard):
        return value
    return is_present(value)


def may_call_for_version(callee: Outside) -> bool:
    """Tell whether `call_outside` has an answer for some arguments."""
    name = callee.name
    return name in _READS_A_VERSION or name in _LOOKS_AT_CODE or last_name(name) in _PARSES_A_VERSION


def call_outside(source: Source, callee: Outside, argument: Value) -> Value:
    """Return the result of a library's function that reads or parses a version, or that looks at code."""
    if callee.name in _LOOKS_AT_CODE:
        if isinstance(argument, Literal) and not names_the_package(source, str(argument.value).partition(".")[0]):
            return None
        return UNDECIDED
    if callee.name in _READS_A_VERSION:
        if isinstance(argument, Literal) and names_the_package(source, str(argument.value)):
            return InstalledVersion(source.version)
        return None
    if isinstance(argument, InstalledVersion | Literal | Guard):
        return argument
    return None


def compare(left: Value, comparison: ast.cmpop, right: Value) -> Value:
    """Compare two values, if upstream's version decides one of them."""
    if right == NONE and isinstance(comparison, ast.IsNot | ast.NotEq):
        return is_present(left)
    if right == NONE and isinstance(comparison, ast.Is | ast.Eq):
        return negate(is_present(left))
    if not depends_on_version([left, right]):
        return None
    if isinstance(comparison, ast.In | ast.NotIn) and isinstance(left, InstalledVersion) and isinstance(right, Tuple):
        is_among = combine(ast.Or(), [compare(left, ast.Eq(), item) for item in right.items])
        if isinstance(comparison, ast.NotIn):
            return negate(is_among)
        return is_among
    left_version = _read_version(left)
    right_version = _read_version(right)
    if left_version is None or right_version is None or type(comparison) not in _COMPARISONS:
        return UNDECIDED
    return Guard(_COMPARISONS[type(comparison)](left_version, right_version))


def starts_with(installed: InstalledVersion, prefix: Value) -> Guard:
    if not isinstance(prefix, Literal):
        return UNDECIDED
    return Guard(str(installed.version).startswith(str(prefix.value)))


def negate(value: Value) -> Value:
    if isinstance(value, Guard) and value.truth is not None:
        return Guard(not value.truth)
    if depends_on_version([value]):
        return UNDECIDED
    return None


def combine(connective: ast.boolop, values: Sequence[Value]) -> Value:
    """Return the truth of `and` or `or`, as far as the version decides it."""
    deciding = Guard(isinstance(connective, ast.Or))
    if deciding in values:
        return deciding
    rest = [value for value in values if value != negate(deciding)]
    if not rest:
        return negate(deciding)
    if depends_on_version(rest):
        return UNDECIDED
    return None


def _read_version(value: Value) -> Version | None:
    if isinstance(value, InstalledVersion):
        return value.version or _NEWER_THAN_ALL
    parts: Sequence[Value] = [value]
    if isinstance(value, Tuple):
        parts = value.items
    texts = [str(part.value) for part in parts if isinstance(part, Literal)]
    if len(texts) < len(parts):
        return None
    try:
        return Version(".".join(texts))
    except InvalidVersion:
        return None
