"""Expand the matrix of a GitHub job into its rows."""

import itertools
from typing import Any

from cardlane.checks.ci.cardlane_calls import make_row_text
from cardlane.checks.ci.expressions import Contexts, PlannedMatrix, expand_from_json
from cardlane.checks.documents import mapping, sequence
from cardlane.checks.values import HOLE

MOST_ROWS = 256

Row = dict[str, Any]


def expand_matrix(matrix: Any, contexts: Contexts) -> list[Row | None]:
    """Return the rows after `exclude` and `include`. A job with no known row gets one row of None."""
    written = expand_from_json(matrix, contexts)
    if isinstance(written, PlannedMatrix):
        written = {"include": written}
    axes = {key: _expand_axis(key, value, contexts) for key, value in mapping(written).items()}
    included = _read_rows(axes.pop("include", None))
    excluded = _read_rows(axes.pop("exclude", None))
    combinations = [row for row in _combine(axes) if not _is_excluded(row, excluded)]

    rows: list[Row | None] = [_extend(row, included) for row in combinations]
    for addition in included:
        if not any(_agrees(addition, row) for row in combinations):
            rows.append(addition)
    return rows[:MOST_ROWS] or [None]


def _expand_axis(key: str, value: Any, contexts: Contexts) -> Any:
    values = expand_from_json(value, contexts)
    if not isinstance(values, PlannedMatrix):
        return values
    if key == "include":
        return [{"lane": lane, "row": make_row_text(lane)} for lane in values.lanes]
    # A script has taken the lanes' names out of the plan.
    return values.lanes


def _read_rows(value: Any) -> list[Row]:
    return [mapping(row) for row in sequence(value)[:MOST_ROWS]]


def _combine(axes: dict[str, Any]) -> list[Row]:
    if not axes:
        return []
    choices = [sequence(values) or [HOLE] for values in axes.values()]
    combinations = itertools.islice(itertools.product(*choices), MOST_ROWS)
    return [dict(zip(axes, values, strict=True)) for values in combinations]


def _is_excluded(row: Row, excluded: list[Row]) -> bool:
    return any(_agrees(exclusion, row) and exclusion.keys() <= row.keys() for exclusion in excluded)


def _extend(row: Row, included: list[Row]) -> Row:
    extended = dict(row)
    for addition in included:
        if _agrees(addition, row):
            extended.update(addition)
    return extended


def _agrees(part: Row, row: Row) -> bool:
    """Tell whether the two have the same value for each key that they share."""
    return all(row[key] == value for key, value in part.items() if key in row)
