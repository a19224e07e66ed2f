"""Models of the methods of paths, texts, lists and dicts.

As in library.py, a model may raise `TypeError` and the like for arguments that it can't use.
"""

import posixpath
import re
from typing import Any

from cardlane.checks.interpreter.objects import FilePath
from cardlane.checks.interpreter.operators import as_text, check_size, entries_of, items_of, key_of, make_path
from cardlane.checks.values import (
    HOLE,
    LONGEST_VALUE,
    REST,
    UNKNOWN,
    Located,
    Location,
    is_complete,
    is_known_scalar,
    is_known_text,
    located,
    with_location_of,
)

# Python's own method computes the result of these.
TEXT_METHODS = ("lower", "upper", "strip", "lstrip", "rstrip", "startswith", "endswith", "removeprefix", "removesuffix")


def get_path_attribute(path: FilePath, name: str, location: Location) -> Any:
    if name == "name":
        return located(posixpath.basename(path), location)
    if HOLE in path:
        return UNKNOWN
    if name == "parent":
        return make_path([path, ".."], location)
    if name == "parents":
        return [make_path([path, "../" * levels], location) for levels in range(1, path.count("/"))]
    return UNKNOWN


def call_path_method(path: FilePath, name: str, args: list[Any], location: Location) -> FilePath | None:
    """Return the path that a method gives, or None for any other method, such as one that reads the file."""
    if name in ("resolve", "absolute", "expanduser", "as_posix"):
        return path
    if name == "joinpath":
        return make_path([path, *args], location)
    if name == "with_name":
        return make_path([path, "..", *args], location)
    return None


def call_text_method(text: str, name: str, args: list[Any], keywords: dict[str, Any], location: Location) -> Any:
    if name == "join" and args:
        return _join(text, items_of(args[0]), location)
    if name == "format":
        return _format(text, args, keywords, location)
    if not all(map(is_known_text, args)):
        return UNKNOWN
    # An unknown part of a command line is taken to have no spaces. It may well contain any other separator.
    if name == "split" and (is_known_text(text) or not args):
        return [with_location_of(text, part) for part in text.split(*args)]
    if name in TEXT_METHODS and is_known_text(text):
        method = getattr(text, name)
        return with_location_of(text, method(*args))
    return UNKNOWN


def call_list_method(items: list[Any], name: str, args: list[Any]) -> Any:
    """Call a method of a list or a set."""
    if name == "copy":
        return list(items)
    if name == "index":
        if is_known_scalar(args[0]) and is_complete(items):
            return items.index(args[0])
    elif name in ("append", "add"):
        items.extend(args[:1])
        check_size(items)
    elif name == "extend":
        items.extend(items_of(args[0]))
        check_size(items)
    elif name == "insert" and isinstance(args[0], int):
        items.insert(*args)
    elif name != "count":
        # Any other method may change the list in any way.
        items[:] = [REST]
    return UNKNOWN


def call_dict_method(entries: dict[Any, Any], name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    if name in ("get", "pop", "setdefault"):
        key = key_of(args[0])
        value = _get(entries, key, *args[1:2])
        if name == "pop":
            entries.pop(key, None)
        elif name == "setdefault":
            entries[key] = value
        return value
    if name in ("items", "keys", "values"):
        return [_view_entry(name, key, value) for key, value in entries.items()]
    if name == "copy":
        return dict(entries)
    if name == "update":
        if args:
            entries.update(entries_of(args[0]))
        entries.update(keywords)
    elif name == "clear":
        entries.clear()
    return UNKNOWN


def _join(separator: str, parts: list[Any], location: Location) -> Any:
    if len(parts) * len(separator) > LONGEST_VALUE:
        return UNKNOWN
    text = check_size(separator.join(map(as_text, parts)))
    is_written = bool(parts) and isinstance(parts[0], Located) and parts[0].is_written
    return located(text, location, is_written=is_written)


def _format(template: str, args: list[Any], keywords: dict[str, Any], location: Location) -> Any:
    """Fill in the fields `{}` and `{name}`."""
    unused_args = iter(args)

    def fill(field: re.Match[str]) -> str:
        name = field[1]
        if name:
            return as_text(keywords.get(name, UNKNOWN))
        return as_text(next(unused_args, UNKNOWN))

    text = re.sub(r"\{(\w*)\}", fill, template)
    return located(check_size(text), location)


def _get(entries: dict[Any, Any], key: Any, default: Any = None) -> Any:
    if key is REST:
        return UNKNOWN
    if is_complete(entries):
        return entries.get(key, default)
    return entries.get(key, UNKNOWN)


def _view_entry(view: str, key: Any, value: Any) -> Any:
    """Return what `items()`, `keys()` or `values()` gives for one entry."""
    if key is REST or view == "keys":
        return key
    if view == "values":
        return value
    return [key, value]
