"""The values that the checks read from code and from YAML.

A value is plain Python data, with these additions:

- `Text` and `Number` are a `str` and an `int` that know where they were written.
- `Opaque` is a value that isn't known. `UNKNOWN` is one about which nothing at all is known.
- `HOLE` is an unknown part of a text, and `REST` is an unknown part of a list or a dict.

Tuples and sets are lists here.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeGuard

HOLE = "\0"
# The limit on the characters of a text, and on the items of a list or a dict.
LONGEST_VALUE = 10_000
MOST_DIGITS = 9
_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")


class Location(NamedTuple):
    path: str
    line: int


class Located:
    """A value that knows where it was written, so that a finding can point there."""

    place: Location
    # False for a value that the code computes, such as the numbers of a `range`.
    is_written = True
    # The undecided branch that stored the value. Outside that branch, the value isn't certain.
    branch: object = None


class Text(Located, str):
    pass


class Number(Located, int):
    pass


class Opaque:
    """A value of which only the name is known, such as `os.environ` or `socket.socket().bind`."""

    def __init__(self, name: str) -> None:
        self.name = name


UNKNOWN = Opaque("?")
# As an item of a list or as a key of a dict, this stands for any number of further items.
REST = Opaque("?")


def located(value: Any, location: Location, *, is_written: bool = True) -> Any:
    """Return a text or an integer with a location. Return any other value as it is."""
    result: Text | Number
    if isinstance(value, str):
        result = Text(value)
    elif isinstance(value, int) and not isinstance(value, bool):
        result = Number(value)
    else:
        return value
    result.place = location
    result.is_written = is_written
    return result


def with_location_of(model: Any, value: Any) -> Any:
    """Return the value as if it were written where the model is."""
    if not isinstance(model, Located):
        return value
    result = located(value, model.place)
    if isinstance(result, Located):
        vars(result).update(vars(model))
    return result


def name_of(value: Any) -> str:
    """Return the name of an opaque value, or an empty text for any other value."""
    return getattr(value, "name", "")


def is_known_text(value: Any) -> TypeGuard[str]:
    """Tell whether the value is a text without an unknown part."""
    return isinstance(value, str) and HOLE not in value


def is_known_scalar(value: Any) -> bool:
    """Tell whether the value is None, a number, or a text without an unknown part."""
    return value is None or isinstance(value, int | float) or is_known_text(value)


def is_complete(value: Any) -> bool:
    """Tell whether the value is a list or a dict with no further items. The items themselves may be unknown."""
    return isinstance(value, list | dict) and REST not in value


def as_integer(value: Any) -> int | None:
    """Return the integer that a value is or spells, or else None."""
    if isinstance(value, str) and value.strip().isdecimal() and len(value) <= MOST_DIGITS:
        return int(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    return None


def split_words(command: str) -> list[Any]:
    """Split a command line at the spaces that aren't in quotes. Each word gets the location of the command line."""
    return [with_location_of(command, word.strip("'\"")) for word in _WORD.findall(command)]


def walk(value: Any) -> Iterator[Any]:
    """Yield the value and all values in it. A list or a dict comes once, even if it occurs many times."""
    pending = [value]
    seen = set()
    while pending:
        item = pending.pop()
        if isinstance(item, list | dict):
            if id(item) in seen:
                continue
            seen.add(id(item))
            if isinstance(item, dict):
                pending += reversed(item.values())
            else:
                pending += reversed(item)
        yield item


def deep_copy(value: Any, copies: dict[int, Any]) -> Any:
    """Copy lists and dicts at every depth, and share all else. `copies` has the earlier copies by the original's id."""
    if not isinstance(value, list | dict):
        return value
    if id(value) in copies:
        return copies[id(value)]
    # The copy is registered before it is filled, because a list may contain itself.
    copy: Any = type(value)()
    copies[id(value)] = copy
    if isinstance(value, list):
        for item in value:
            copy.append(deep_copy(item, copies))
    else:
        for key, item in value.items():
            copy[key] = deep_copy(item, copies)
    return copy
