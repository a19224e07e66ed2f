"""Models of the built-in and standard functions whose results can be computed.

Each model gets the location of the call, and then the call's own arguments. It may raise `TypeError` and the like for
arguments that it can't use, and the result is then unknown.
"""

import functools
import itertools
import math
import posixpath
from collections.abc import Callable
from typing import Any

from cardlane.checks.interpreter.objects import FAKE_ROOT, FilePath, Instance
from cardlane.checks.interpreter.operators import as_text, entries_of, items_of, leading_items, make_path, unknown_from
from cardlane.checks.values import (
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
    name_of,
    split_words,
    with_location_of,
)

LONGEST_RANGE = 64
TYPES = {"str": str, "int": int, "list": list, "tuple": list, "dict": dict}


def call(name: str, args: list[Any], keywords: dict[Any, Any], location: Location) -> Any:
    """Return the result of one of the `FUNCTIONS`."""
    known_keywords = {key: value for key, value in keywords.items() if key is not REST}
    result = FUNCTIONS[name](location, *args, **known_keywords)
    if name == "dict":
        # `dict(**unknown)` may have further keys.
        return result | keywords
    return result


def _str(location: Location, value: Any) -> Any:
    # A list or a dict stands for its own text, so that each value in it keeps its location.
    if isinstance(value, list | dict):
        return value
    if isinstance(value, str) or is_known_scalar(value):
        return with_location_of(value, as_text(value))
    return UNKNOWN


def _int(location: Location, value: Any) -> Any:
    number = as_integer(value)
    if number is None:
        return unknown_from(value)
    return with_location_of(value, number)


def _len(location: Location, value: Any) -> Any:
    if is_complete(value):
        return located(len(value), location, is_written=False)
    return unknown_from(value)


def _list(location: Location, values: Any = ()) -> list[Any]:
    if values == ():
        return []
    return items_of(values)


def _dict(location: Location, values: Any = None, /, **keywords: Any) -> dict[Any, Any]:
    if values is None:
        return keywords
    return entries_of(values) | keywords


def _range(location: Location, *bounds: Any) -> list[Any]:
    """Return the numbers of a short range. Of a long range, or one whose end is unknown, give only the first."""
    if all(isinstance(bound, int) for bound in bounds):
        numbers = range(*bounds)[: LONGEST_RANGE + 1]
        if len(numbers) <= LONGEST_RANGE:
            return [located(number, location, is_written=False) for number in numbers]
    start = 0
    if len(bounds) > 1:
        start = bounds[0]
    if isinstance(start, int):
        return [located(start, location, is_written=False), REST]
    return [REST]


def _enumerate(location: Location, values: Any, start: Any = 0) -> list[Any]:
    def number(items: list[Any]) -> list[Any]:
        return [[located(index, location, is_written=False), item] for index, item in enumerate(items, start)]

    items = items_of(values)
    if is_complete(items):
        return number(items)
    # The first index is known even if no item is.
    return [*number(leading_items(items) or [UNKNOWN]), REST]


def _make_rows(combine: Callable[..., Any], location: Location, *columns: Any, strict: Any = False) -> Any:
    """Apply `zip` or `itertools.product`."""
    if not all(map(is_complete, columns)) or math.prod(map(len, columns)) > LONGEST_VALUE:
        return UNKNOWN
    return [list(row) for row in combine(*columns)]


def _reduce_numbers(reduce: Callable[..., Any], location: Location, *args: Any) -> Any:
    """Apply `min`, `max` or `sum`."""
    numbers = list(args)
    if len(args) == 1:
        numbers = items_of(args[0])
    if all(isinstance(number, int) for number in numbers):
        return reduce(numbers)
    return unknown_from(*args)


def _all(location: Location, values: Any) -> Any:
    if is_complete(values) and all(isinstance(value, bool) for value in values):
        return all(values)
    return UNKNOWN


def _map(location: Location, function: Any, values: Any) -> Any:
    """Apply `map(str, values)`. With any other function, the result is unknown."""
    if name_of(function) != "str":
        return UNKNOWN
    texts = []
    for value in items_of(values):
        if value is REST:
            texts.append(REST)
        else:
            texts.append(_str(location, value))
    return texts


def _isinstance(location: Location, value: Any, types: Any) -> Any:
    if not isinstance(types, list):
        types = [types]
    names = [name_of(entry) for entry in types]
    if isinstance(value, Opaque | FilePath) or not all(name in TYPES for name in names):
        return UNKNOWN
    return any(isinstance(value, TYPES[name]) for name in names)


def _copy(location: Location, value: Any) -> Any:
    return deep_copy(value, {})


def _keep_data(location: Location, value: Any, /, **options: Any) -> Any:
    """Let data stand for its JSON or its command line, so that each value in it keeps its location."""
    return value


def _shlex_split(location: Location, command: Any) -> Any:
    if isinstance(command, str):
        return split_words(command)
    return UNKNOWN


def _normalize_path(location: Location, path: Any) -> Any:
    if isinstance(path, str):
        return with_location_of(path, posixpath.normpath(path))
    return UNKNOWN


def _dirname(location: Location, path: Any) -> Any:
    if is_known_text(path):
        return located(posixpath.dirname(path), location)
    return UNKNOWN


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "all": _all,
    "dict": _dict,
    "enumerate": _enumerate,
    "int": _int,
    "isinstance": _isinstance,
    "len": _len,
    "list": _list,
    "map": _map,
    "max": functools.partial(_reduce_numbers, max),
    "min": functools.partial(_reduce_numbers, min),
    "range": _range,
    "str": _str,
    "sum": functools.partial(_reduce_numbers, sum),
    "tuple": lambda location, values: items_of(values),
    "zip": functools.partial(_make_rows, zip),
    "cardlane.testing.engine_settings": lambda location, /, **settings: {REST: UNKNOWN, **settings},
    "copy.copy": _copy,
    "copy.deepcopy": _copy,
    "itertools.product": functools.partial(_make_rows, itertools.product),
    "json.dumps": _keep_data,
    "os.environ.copy": lambda location: {REST: UNKNOWN},
    "os.fspath": _str,
    "os.getcwd": lambda location: located(FAKE_ROOT, location),
    "os.path.abspath": _normalize_path,
    "os.path.dirname": _dirname,
    "os.path.join": lambda location, *parts: located(make_path(parts, location), location),
    "os.path.normpath": _normalize_path,
    "os.path.realpath": _normalize_path,
    "pathlib.Path": lambda location, *parts: make_path(parts, location),
    "shlex.join": _keep_data,
    "shlex.split": _shlex_split,
    "types.SimpleNamespace": lambda location, /, **attributes: Instance([], attributes),
}
