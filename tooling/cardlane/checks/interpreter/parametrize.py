"""Find the cases that `parametrize` and a fixture's `params` make of a test.

Each of them is an axis, which is a list of rows. A case takes one row from each axis.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cardlane.checks.interpreter.operators import items_of
from cardlane.checks.interpreter.trace import Call, CallResult
from cardlane.checks.values import UNKNOWN, is_complete, is_known_scalar, is_known_text

MOST_CASES = 64
# A value under the name of a fixture with this ending is that fixture's `request.param`.
PARAM_SUFFIX = ".param"


@dataclass(frozen=True)
class Row:
    """One set of parameters."""

    values: dict[str, Any]
    marks: list[Call]
    # pytest's id for the row, if that id is known.
    id: str | None


Axis = list[Row]
Case = tuple[Row, ...]


def marks_in(value: Any) -> list[Call]:
    """Return the calls such as `pytest.mark.cards(2)` that a value is, or that a list contains."""
    if not isinstance(value, list):
        value = [value]
    return [item.call for item in value if isinstance(item, CallResult) and ".mark." in item.name]


def axis_of_mark(mark: Call) -> Axis:
    """Return the rows of a `parametrize` mark. It has none if its names are unknown."""
    argnames = mark.argument(0, "argnames")
    if is_known_text(argnames):
        names = argnames.replace(",", " ").split()
    else:
        names = items_of(argnames)
    if not all(map(is_known_text, names)):
        return []

    indirect = mark.keywords.get("indirect")
    for index, name in enumerate(names):
        if indirect is True or name in items_of(indirect):
            names[index] = name + PARAM_SUFFIX
    is_single = is_known_text(argnames) and len(names) == 1
    entries = items_of(mark.argument(1, "argvalues"))
    return [_make_row(names, entry, is_single=is_single, has_ids="ids" in mark.keywords) for entry in entries]


def axis_of_fixture(name: str, params: Any) -> Axis:
    """Return the rows of a fixture's `params`."""
    return [_make_row([name + PARAM_SUFFIX], entry, is_single=True, has_ids=True) for entry in items_of(params)]


def combine_axes(axes: list[Axis]) -> Iterator[Case]:
    """Return all cases, or some of them if there are too many."""
    if math.prod(map(len, axes)) > MOST_CASES:
        return itertools.islice(_sample_cases(axes), MOST_CASES)
    # The tracer may stop after two cases. The first and the last case differ most, so they come first.
    first, *others = itertools.product(*axes)
    return iter([first, *reversed(others)])


def id_of_case(case: Case) -> str | None:
    """Return what pytest puts in brackets after the name of the test, if that is known."""
    ids = [row.id for row in case if row.id is not None]
    if not case or len(ids) < len(case):
        return None
    return "-".join(ids)


def _make_row(names: list[str], entry: Any, *, is_single: bool, has_ids: bool) -> Row:
    """Make a row from one entry of `argvalues`. With a single name, the entry is a value and not a list of values."""
    marks = []
    row_id = None
    if isinstance(entry, CallResult) and entry.call.short_name == "param":
        values = entry.call.args
        marks = marks_in(entry.call.keywords.get("marks"))
        row_id = entry.call.keywords.get("id")
    elif is_single:
        values = [entry]
    else:
        values = entry

    if not is_complete(values) or len(values) != len(names):
        values = [UNKNOWN] * len(names)
    if row_id is None and not has_ids and all(map(is_known_scalar, values)):
        row_id = "-".join(map(str, values))
    if not is_known_text(row_id):
        row_id = None
    return Row(dict(zip(names, values, strict=True)), marks, row_id)


def _sample_cases(axes: list[Axis]) -> Iterator[Case]:
    """Yield each row together with the last rows of the other axes, and together with their first rows."""
    last_rows = [axis[-1] for axis in axes]
    first_rows = [axis[0] for axis in axes]
    for index, axis in enumerate(axes):
        for row in reversed(axis):
            for others in (last_rows, first_rows):
                yield (*others[:index], row, *others[index + 1 :])
