"""Values read from code or YAML. Texts and numbers remember where they were written, and the rest may be unknown."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeGuard

# Stands in a text for a part that can't be known.
HOLE = "\0"
LONGEST_VALUE = 10_000


class Location(NamedTuple):
    path: str
    line: int


class Located:
    place: Location
    # False for what the code works out, such as the ids of a `range`.
    is_written = True
    # The undecided branch that stored it, outside which it may not hold.
    branch: object = None


class Text(Located, str):
    pass


class Number(Located, int):
    pass


class Opaque:
    """Known only by the way to it, such as `os.environ` or `socket.socket().bind`."""

    def __init__(self, name: str) -> None:
        self.name = name


UNKNOWN = Opaque("?")
# In a list or among a dict's keys: any number of further items.
REST = Opaque("?")


def located(value: Any, place: Location, *, is_written: bool = True) -> Any:
    result: Text | Number
    if isinstance(value, str):
        result = Text(value)
    elif isinstance(value, int) and not isinstance(value, bool):
        result = Number(value)
    else:
        return value
    result.place, result.is_written = place, is_written
    return result


def with_location_of(model: Any, value: Any) -> Any:
    """The value, as if it were written where the model is."""
    if isinstance(model, Located) and isinstance(value := located(value, model.place), Located):
        vars(value).update(vars(model))
    return value


def is_known_text(value: Any) -> TypeGuard[str]:
    return isinstance(value, str) and HOLE not in value


def is_known_scalar(value: Any) -> bool:
    return value is None or isinstance(value, int | float) or is_known_text(value)


def is_complete(value: Any) -> bool:
    """A list or dict, all of whose items or keys are known to be there."""
    return isinstance(value, list | dict) and REST not in value


def as_integer(value: Any) -> int | None:
    if isinstance(value, str):
        return int(value) if value.strip().isdecimal() and len(value) < 10 else None
    return value if isinstance(value, int) and not isinstance(value, bool) else None


def walk(value: Any) -> Iterator[Any]:
    """The value and all that it holds. A list or dict comes once, however often it is held."""
    pending, seen = [value], set()
    while pending:
        if isinstance(item := pending.pop(), list | dict):
            if id(item) in seen:
                continue
            seen.add(id(item))
            pending += reversed(item.values() if isinstance(item, dict) else item)
        yield item


def deep_copy(value: Any, copies: dict[int, Any]) -> Any:
    """A deep copy of lists and dicts, which shares everything else."""
    if not isinstance(value, list | dict):
        return value
    if id(value) not in copies:
        copy: Any = type(value)()
        copies[id(value)] = copy
        if isinstance(value, list):
            copy += (deep_copy(item, copies) for item in value)
        else:
            copy.update((key, deep_copy(item, copies)) for key, item in value.items())
    return copies[id(value)]
