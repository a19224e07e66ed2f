"""Python's operators on values that may be unknown."""

import ast
import operator
import posixpath
from collections.abc import Callable
from typing import Any

from cardlane.checks.interpreter.objects import Class, FilePath, Function, Instance, LimitError
from cardlane.checks.values import (
    HOLE,
    LONGEST_VALUE,
    REST,
    UNKNOWN,
    Location,
    Opaque,
    is_complete,
    is_known_scalar,
    located,
)

LARGEST_NUMBER = 1 << 64
ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
ORDERS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.Is: operator.eq,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
OPPOSITES: dict[type, type] = {ast.NotEq: ast.Eq, ast.IsNot: ast.Is, ast.NotIn: ast.In}


def truth(value: Any) -> bool | None:
    if isinstance(value, str):
        return bool(value) if value.strip(HOLE) or not value else None
    if isinstance(value, list | dict):
        return any(item is not REST for item in value) or (None if value else False)
    return None if isinstance(value, Opaque) else bool(value)


def counts_cards(value: Any) -> bool:
    return isinstance(value, Opaque) and ("device_count" in value.name or "leased_cards" in value.name)


def unknown_from(*operands: Any) -> Opaque:
    """What depends on the number of cards stays marked so."""
    return next(filter(counts_cards, operands), UNKNOWN)


def bounded(value: Any) -> Any:
    if isinstance(value, str | list | dict) and len(value) > LONGEST_VALUE:
        raise LimitError
    return value


def as_text(value: Any) -> str:
    return str(value) if isinstance(value, str) or is_known_scalar(value) else HOLE


def items_of(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | dict) else [REST]


def entries_of(value: Any) -> dict[Any, Any]:
    if isinstance(value, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in value):
        return {key_of(key): item for key, item in value}
    return value if isinstance(value, dict) else {REST: UNKNOWN}


def key_of(value: Any) -> Any:
    return value if is_known_scalar(value) else REST


def file_path(parts: list[Any], place: Location) -> FilePath:
    path = FilePath(bounded(posixpath.normpath(posixpath.join(*map(as_text, parts or ["."])))))
    path.place = place
    return path


def combine(kind: type, left: Any, right: Any, place: Location) -> Any:
    if isinstance(left, int) and isinstance(right, int):
        if kind not in ARITHMETIC or max(abs(left), abs(right)) > LARGEST_NUMBER:
            return UNKNOWN
        if right == 0 and kind in (ast.FloorDiv, ast.Mod):
            return UNKNOWN
        return located(ARITHMETIC[kind](left, right), place, is_written=False)
    if kind is ast.Div and FilePath in (type(left), type(right)):
        return file_path([left, right], place)
    if kind is ast.Add and (isinstance(left, list) or isinstance(right, list)):
        return bounded(items_of(left) + items_of(right))
    if kind is ast.Add and (isinstance(left, str) or isinstance(right, str)):
        return located(bounded(as_text(left) + as_text(right)), place)
    if kind is ast.BitOr and (isinstance(left, dict) or isinstance(right, dict)):
        return entries_of(left) | entries_of(right)
    if kind is ast.Mult and isinstance(left, list) and isinstance(right, int):
        return left * right if len(left) * abs(right) <= LONGEST_VALUE and abs(right) <= LONGEST_VALUE else [REST]
    if kind is ast.Mod and isinstance(left, str):
        for value in right if isinstance(right, list) else [right]:
            left = bounded(left.replace("%d", "%s").replace("%s", as_text(value), 1))
        return UNKNOWN if "%" in left else located(left, place)
    return unknown_from(left, right)


def compare(kind: type, left: Any, right: Any) -> Any:
    if kind in OPPOSITES:
        result = compare(OPPOSITES[kind], left, right)
        return not result if isinstance(result, bool) else result
    if kind is ast.In:
        return _holds(right, left)
    if is_known_scalar(left) and is_known_scalar(right):
        try:
            return ORDERS[kind](left, right)
        except TypeError:
            return UNKNOWN
    if kind in (ast.Is, ast.Eq) and right is None and isinstance(left, str | list | dict | Instance | Function | Class):
        return False
    return unknown_from(left, right)


def item(container: Any, key: Any) -> Any:
    if isinstance(container, dict):
        return container.get(key, UNKNOWN) if is_known_scalar(key) else UNKNOWN
    if not isinstance(container, list) or not isinstance(key, int | slice):
        return UNKNOWN
    if isinstance(key, slice):
        return container[key] if is_complete(container) else UNKNOWN
    known = container if is_complete(container) else container[: container.index(REST)] if key >= 0 else []
    return known[key] if -len(known) <= key < len(known) else UNKNOWN


def either(one: Any, other: Any) -> Any:
    """What is sure where a value is one of two."""
    if one is other or (is_known_scalar(one) and is_known_scalar(other) and one == other):
        return one
    if isinstance(one, list) and isinstance(other, list):
        shared = next((at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] is not pair[1]), None)
        return [*one[: min(len(one), len(other)) if shared is None else shared], REST]
    return UNKNOWN


def _holds(container: Any, wanted: Any) -> Any:
    if not is_known_scalar(wanted):
        return UNKNOWN
    if isinstance(container, str) and isinstance(wanted, str):
        return wanted in container or (UNKNOWN if HOLE in container else False)
    if not isinstance(container, list | dict):
        return UNKNOWN
    # An unknown word of a command line is a value, hardly ever an option.
    is_option = isinstance(wanted, str) and wanted.startswith("-") and is_complete(container)
    return wanted in container or (False if is_option or all(map(is_known_scalar, container)) else UNKNOWN)
