"""The cases that `parametrize` and a fixture's `params` make of a test."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cardlane.checks.interpreter.objects import Call, CallResult
from cardlane.checks.interpreter.operators import items_of
from cardlane.checks.values import REST, UNKNOWN, is_complete, is_known_scalar, is_known_text

MOST_CASES = 64


@dataclass(frozen=True)
class Row:
    values: dict[str, Any]
    marks: list[Call]
    label: str | None


def marks_in(value: Any) -> list[Call]:
    found = value if isinstance(value, list) else [value]
    return [it.call for it in found if isinstance(it, CallResult) and ".mark." in it.name]


def parametrized(mark: Call) -> list[Row]:
    """An indirect parameter's name ends in `.param`: its value is for the fixture."""
    given, indirect = mark.argument(0, "argnames"), mark.keywords.get("indirect")
    names = given.replace(",", " ").split() if is_known_text(given) else items_of(given)
    if not all(map(is_known_text, names)):
        return []
    names = [f"{it}.param" if indirect is True or it in items_of(indirect) else it for it in names]
    is_single = is_known_text(given) and len(names) == 1
    return rows(names, mark.argument(1, "argvalues"), is_single=is_single, has_ids="ids" in mark.keywords)


def rows(names: list[str], values: Any, *, is_single: bool, has_ids: bool) -> list[Row]:
    found = []
    for value in items_of(values):
        marks, label, row = [], None, [UNKNOWN if value is REST else value] if is_single else value
        if isinstance(value, CallResult) and value.call.short_name == "param":
            row, marks = value.call.args, marks_in(value.call.keywords.get("marks"))
            label = value.call.keywords.get("id")
        row = row if is_complete(row) and len(row) == len(names) else [UNKNOWN] * len(names)
        if label is None and not has_ids and all(map(is_known_scalar, row)):
            label = "-".join(map(str, row))
        found.append(Row(dict(zip(names, row, strict=True)), marks, label if is_known_text(label) else None))
    return found


def combinations(axes: list[list[Row]]) -> Iterator[tuple[Row, ...]]:
    """All of them or, past the limit, each row beside the other axes' first rows and beside their last."""
    if math.prod(map(len, axes)) <= MOST_CASES:
        first, *others = itertools.product(*axes)
        return iter([first, *reversed(others)])
    some = (
        (*(other[end] for other in axes[:at]), row, *(other[end] for other in axes[at + 1 :]))
        for at, axis in enumerate(axes)
        for row in reversed(axis)
        for end in (-1, 0)
    )
    return itertools.islice(some, MOST_CASES)
