"""The built-in and standard functions whose results can be worked out."""

import itertools
import math
import posixpath
import re
from collections.abc import Callable
from typing import Any

from cardlane.checks.interpreter.objects import FAKE_ROOT, FilePath, Instance
from cardlane.checks.interpreter.operators import (
    as_text,
    bounded,
    entries_of,
    file_path,
    items_of,
    key_of,
    unknown_from,
)
from cardlane.checks.values import (
    HOLE,
    LONGEST_VALUE,
    REST,
    UNKNOWN,
    Location,
    Opaque,
    as_integer,
    deep_copy,
    is_complete,
    is_known_scalar,
    is_known_text,
    located,
    with_location_of,
)

LONGEST_RANGE = 64
TYPES = {"str": str, "int": int, "list": list, "tuple": list, "dict": dict}
TEXT_METHODS = ("lower", "upper", "strip", "lstrip", "rstrip", "startswith", "endswith", "removeprefix", "removesuffix")
_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")


def words_of(command: str) -> list[Any]:
    return [with_location_of(command, word.strip("'\"")) for word in _WORD.findall(command)]


def _text(place: Location, value: Any) -> Any:
    if isinstance(value, list | dict):
        return value
    return with_location_of(value, as_text(value)) if isinstance(value, str) or is_known_scalar(value) else UNKNOWN


def _range(place: Location, *bounds: Any) -> list[Any]:
    """The first number of a range is often known where its end isn't."""
    if all(isinstance(bound, int) for bound in bounds):
        numbers = list(range(*bounds)[: LONGEST_RANGE + 1])
        rest = [REST] if len(numbers) > LONGEST_RANGE else []
    else:
        numbers, rest = [0] if len(bounds) == 1 else [it for it in bounds[:1] if isinstance(it, int)], [REST]
    return [*(located(number, place, is_written=False) for number in numbers[: 1 if rest else None]), *rest]


def _enumerate(place: Location, values: Any, start: Any = 0) -> list[Any]:
    items = items_of(values)
    known = items if is_complete(items) else items[: items.index(REST)] or [UNKNOWN]
    pairs = [[located(at, place, is_written=False), value] for at, value in enumerate(known, start)]
    return pairs if is_complete(items) else [*pairs, REST]


def _rows(make: Callable[..., Any]) -> Callable[..., Any]:
    def rows(place: Location, *columns: Any, strict: Any = False) -> Any:
        if not all(map(is_complete, columns)) or math.prod(map(len, columns)) > LONGEST_VALUE:
            return UNKNOWN
        return [list(row) for row in make(*columns)]

    return rows


def _of_numbers(pick: Callable[..., Any]) -> Callable[..., Any]:
    def picked(place: Location, *values: Any) -> Any:
        numbers = items_of(values[0]) if len(values) == 1 else values
        return pick(numbers) if all(isinstance(number, int) for number in numbers) else unknown_from(*values)

    return picked


def _all(place: Location, values: Any) -> Any:
    return all(values) if is_complete(values) and all(isinstance(value, bool) for value in values) else UNKNOWN


def _isinstance(place: Location, value: Any, kinds: Any) -> Any:
    names = [getattr(kind, "name", "") for kind in (kinds if isinstance(kinds, list) else [kinds])]
    if isinstance(value, Opaque | FilePath) or not TYPES.keys() >= set(names):
        return UNKNOWN
    return isinstance(value, tuple(TYPES[name] for name in names))


def _same_path(place: Location, path: Any) -> Any:
    return with_location_of(path, posixpath.normpath(path)) if isinstance(path, str) else UNKNOWN


def _map(place: Location, function: Any, values: Any) -> Any:
    is_str = getattr(function, "name", "") == "str"
    return [value if value is REST else _text(place, value) for value in items_of(values)] if is_str else UNKNOWN


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "str": _text,
    "os.fspath": _text,
    # The data itself stands for its JSON, so that each value keeps its line.
    "json.dumps": lambda place, value, **_: value,
    "int": lambda place, value: (
        unknown_from(value) if (it := as_integer(value)) is None else with_location_of(value, it)
    ),
    "len": lambda place, value: (
        located(len(value), place, is_written=False) if is_complete(value) else unknown_from(value)
    ),
    "list": lambda place, values=(): [] if values == () else items_of(values),
    "tuple": lambda place, values: items_of(values),
    "dict": lambda place, values=None, /, **more: ({} if values is None else entries_of(values)) | more,
    "range": _range,
    "enumerate": _enumerate,
    "zip": _rows(zip),
    "itertools.product": _rows(itertools.product),
    "min": _of_numbers(min),
    "max": _of_numbers(max),
    "sum": _of_numbers(sum),
    "all": _all,
    "map": _map,
    "isinstance": _isinstance,
    "copy.copy": lambda place, value: deep_copy(value, {}),
    "copy.deepcopy": lambda place, value: deep_copy(value, {}),
    "types.SimpleNamespace": lambda place, **attributes: Instance([], attributes),
    "shlex.split": lambda place, command: words_of(command) if isinstance(command, str) else UNKNOWN,
    "shlex.join": lambda place, words: words,
    "os.environ.copy": lambda place: {REST: UNKNOWN},
    "cardlane.testing.engine_settings": lambda place, **yours: {REST: UNKNOWN, **yours},
    "pathlib.Path": lambda place, *parts: file_path(list(parts), place),
    "os.path.join": lambda place, *parts: located(file_path(list(parts), place), place),
    "os.path.dirname": lambda place, path: located(posixpath.dirname(path), place) if is_known_text(path) else UNKNOWN,
    "os.path.abspath": _same_path,
    "os.path.realpath": _same_path,
    "os.path.normpath": _same_path,
    "os.getcwd": lambda place: located(FAKE_ROOT, place),
}


def path_attribute(path: FilePath, name: str, place: Location) -> Any:
    if name == "parent":
        return file_path([path, ".."], place) if HOLE not in path else UNKNOWN
    if name == "parents":
        return (
            [file_path([path, "../" * up], place) for up in range(1, path.count("/"))]
            if is_known_text(path)
            else UNKNOWN
        )
    return located(posixpath.basename(path), place) if name == "name" else UNKNOWN


def path_method(path: FilePath, name: str, args: list[Any], place: Location) -> Any:
    """None for a method that touches the disk."""
    if name in ("resolve", "absolute", "expanduser", "as_posix"):
        return path
    if name in ("joinpath", "with_name"):
        return file_path([path, ".." if name == "with_name" else ".", *args], place)
    return None


def text_method(text: str, name: str, args: list[Any], keywords: dict[str, Any], place: Location) -> Any:
    if name == "join" and args:
        parts = items_of(args[0])
        if len(parts) * len(text) > LONGEST_VALUE:
            return UNKNOWN
        is_written = bool(parts) and getattr(parts[0], "is_written", False)
        return located(bounded(text.join(map(as_text, parts))), place, is_written=is_written)
    if name == "format":
        pending = iter(args)
        filled = re.sub(
            r"\{(\w*)\}",
            lambda it: as_text(
                keywords.get(it[1]) if it[1] in keywords else UNKNOWN if it[1] else next(pending, UNKNOWN)
            ),
            text,
        )
        return located(bounded(filled), place)
    if name == "split" and all(map(is_known_text, args)) and (HOLE not in text or not args):
        return [with_location_of(text, part) for part in text.split(*args)]
    if name in TEXT_METHODS and all(map(is_known_text, (text, *args))):
        return with_location_of(text, getattr(text, name)(*args))
    return UNKNOWN


def list_method(values: list[Any], name: str, args: list[Any]) -> Any:
    if name in ("append", "add", "extend"):
        values += items_of(args[0]) if name == "extend" else args[:1]
        bounded(values)
    elif name == "insert" and isinstance(args[0], int):
        values.insert(*args)
    elif name == "copy":
        return list(values)
    elif name == "index":
        return values.index(args[0]) if is_known_scalar(args[0]) and is_complete(values) else UNKNOWN
    elif name != "count":
        values[:] = [REST]
    return UNKNOWN


def dict_method(entries: dict[Any, Any], name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    if name in ("get", "pop", "setdefault"):
        key, default = key_of(args[0]), args[1] if args[1:] else None
        found = UNKNOWN if key is REST else entries.get(key, default if is_complete(entries) else UNKNOWN)
        if name == "pop":
            entries.pop(key, None)
        elif name == "setdefault":
            entries[key] = found
        return found
    if name == "update":
        entries.update((entries_of(args[0]) if args else {}) | keywords)
    elif name in ("items", "keys", "values"):
        rows = {"items": map(list, entries.items()), "keys": entries, "values": entries.values()}[name]
        return [REST if key is REST else row for key, row in zip(entries, rows, strict=True)]
    elif name == "clear":
        entries.clear()
    return dict(entries) if name == "copy" else UNKNOWN
