"""Python's operators and conversions, for values that may be unknown."""

import ast
import operator
import posixpath
from collections.abc import Callable, Sequence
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
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.Is: operator.eq,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
OPPOSITES: dict[type, type] = {ast.NotEq: ast.Eq, ast.IsNot: ast.Is, ast.NotIn: ast.In}


def truth_of(value: Any) -> bool | None:
    """Return `bool(value)`, or None if that is unknown."""
    if isinstance(value, Opaque):
        return None
    # A text, a list or a dict that has only unknown parts may be empty.
    if isinstance(value, str) and value and not value.strip(HOLE):
        return None
    if isinstance(value, list | dict) and value and all(item is REST for item in value):
        return None
    return bool(value)


def depends_on_card_count(value: Any) -> bool:
    """Tell whether an unknown value comes from the number of cards that the test has."""
    return isinstance(value, Opaque) and ("device_count" in value.name or "leased_cards" in value.name)


def unknown_from(*operands: Any) -> Opaque:
    """Return the unknown result of an operation. If an operand depends on the number of cards, the result does too."""
    return next(filter(depends_on_card_count, operands), UNKNOWN)


def check_size(value: Any) -> Any:
    """Return the value, or raise `LimitError` if it is too long."""
    if isinstance(value, str | list | dict) and len(value) > LONGEST_VALUE:
        raise LimitError
    return value


def as_text(value: Any) -> str:
    """Return `str(value)`, or a `HOLE` if that is unknown."""
    if isinstance(value, str) or is_known_scalar(value):
        return str(value)
    return HOLE


def items_of(value: Any) -> list[Any]:
    """Return `list(value)`."""
    if isinstance(value, list | dict):
        return list(value)
    return [REST]


def leading_items(items: list[Any]) -> list[Any]:
    """Return the items before the first `REST`. Only their positions are known."""
    if REST in items:
        return items[: items.index(REST)]
    return items


def entries_of(value: Any) -> dict[Any, Any]:
    """Return the value as a dict. A dict isn't copied."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in value):
        return {key_of(key): item for key, item in value}
    return {REST: UNKNOWN}


def key_of(value: Any) -> Any:
    """Return the value as a key of a dict. All unknown keys are `REST`."""
    if is_known_scalar(value):
        return value
    return REST


def make_path(parts: Sequence[Any], location: Location) -> FilePath:
    """Return `Path(*parts)`, with `..` resolved."""
    text = posixpath.join(".", *map(as_text, parts))
    path = FilePath(check_size(posixpath.normpath(text)))
    path.place = location
    return path


def apply_binary(kind: type, left: Any, right: Any, location: Location) -> Any:
    """Apply a binary operator. `kind` is its class, such as `ast.Add`."""
    if isinstance(left, int) and isinstance(right, int):
        return _calculate(kind, left, right, location)
    if kind is ast.Add:
        return _concatenate(left, right, location)
    if kind is ast.Div and (isinstance(left, FilePath) or isinstance(right, FilePath)):
        return make_path([left, right], location)
    if kind is ast.BitOr and (isinstance(left, dict) or isinstance(right, dict)):
        return entries_of(left) | entries_of(right)
    if kind is ast.Mult and isinstance(left, list) and isinstance(right, int):
        return _repeat(left, right)
    if kind is ast.Mod and isinstance(left, str):
        return _format_with_percent(left, right, location)
    return unknown_from(left, right)


def compare(kind: type, left: Any, right: Any) -> Any:
    """Apply a comparison. `kind` is its class, such as `ast.Eq`."""
    if kind in OPPOSITES:
        result = compare(OPPOSITES[kind], left, right)
        if isinstance(result, bool):
            return not result
        return result
    if kind is ast.In:
        return _contains(right, left)
    if is_known_scalar(left) and is_known_scalar(right):
        try:
            return COMPARISONS[kind](left, right)
        except TypeError:
            return UNKNOWN
    compares_with_none = kind in (ast.Is, ast.Eq) and right is None
    if compares_with_none and isinstance(left, str | list | dict | Instance | Function | Class):
        return False
    return unknown_from(left, right)


def get_item(container: Any, key: Any) -> Any:
    """Return `container[key]`."""
    if isinstance(container, dict) and is_known_scalar(key):
        return container.get(key, UNKNOWN)
    if not isinstance(container, list):
        return UNKNOWN
    if isinstance(key, slice) and is_complete(container):
        return container[key]
    if isinstance(key, int) and (key >= 0 or is_complete(container)):
        items = leading_items(container)
        if -len(items) <= key < len(items):
            return items[key]
    return UNKNOWN


def merge(one: Any, other: Any) -> Any:
    """Return what is certain about a value that is one of these two."""
    if one is other:
        return one
    if is_known_scalar(one) and is_known_scalar(other) and one == other:
        return one
    if not isinstance(one, list) or not isinstance(other, list):
        return UNKNOWN
    common_start = []
    for item, other_item in zip(one, other, strict=False):
        if item is not other_item:
            break
        common_start.append(item)
    return [*common_start, REST]


def _calculate(kind: type, left: int, right: int, location: Location) -> Any:
    if kind not in ARITHMETIC or max(abs(left), abs(right)) > LARGEST_NUMBER:
        return UNKNOWN
    if right == 0 and kind in (ast.FloorDiv, ast.Mod):
        return UNKNOWN
    return located(ARITHMETIC[kind](left, right), location, is_written=False)


def _concatenate(left: Any, right: Any, location: Location) -> Any:
    if isinstance(left, list) or isinstance(right, list):
        return check_size(items_of(left) + items_of(right))
    if isinstance(left, str) or isinstance(right, str):
        return located(check_size(as_text(left) + as_text(right)), location)
    return unknown_from(left, right)


def _repeat(items: list[Any], times: int) -> list[Any]:
    if abs(times) > LONGEST_VALUE or len(items) * abs(times) > LONGEST_VALUE:
        return [REST]
    return items * times


def _format_with_percent(template: str, values: Any, location: Location) -> Any:
    """Fill in `%s` and `%d`. With any other field, the result is unknown."""
    if not isinstance(values, list):
        values = [values]
    text = template
    for value in values:
        text = check_size(text.replace("%d", "%s").replace("%s", as_text(value), 1))
    if "%" in text:
        return UNKNOWN
    return located(text, location)


def _contains(container: Any, wanted: Any) -> Any:
    if not is_known_scalar(wanted):
        return UNKNOWN
    if isinstance(container, str) and isinstance(wanted, str):
        is_all_known = HOLE not in container
    elif isinstance(container, list | dict):
        # An unknown word of a command line is a value, and hardly ever an option.
        is_option = isinstance(wanted, str) and wanted.startswith("-")
        is_all_known = (is_option and is_complete(container)) or all(map(is_known_scalar, container))
    else:
        return UNKNOWN
    if wanted in container:
        return True
    if is_all_known:
        return False
    return UNKNOWN
