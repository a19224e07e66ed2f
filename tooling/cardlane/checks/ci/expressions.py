"""Fill in the `${{ ... }}` expressions of a GitHub workflow, as far as their values can be known."""

import json
import re
from collections.abc import Iterable
from typing import Any

from cardlane.checks.ci.operators import evaluate_operators, is_truthy
from cardlane.checks.documents import mapping
from cardlane.checks.values import HOLE, Text, with_location_of

# An empty value, or one that a person types in. It names no test, yet doesn't make pytest take all tests.
BLANK = "\3"
# The limit on the characters that expressions add to one text.
LONGEST_ADDITION = 100_000

# The values that expressions can use, under the names of GitHub's contexts, such as `matrix` and `inputs`.
Contexts = dict[str, Any]

# If the contexts have this key, comparisons and functions are worked out too. `check` does without, for speed.
EXACT = "exact"

_EXPRESSION = re.compile(r"\$\{\{((?:(?!\$\{\{|\}\}).)*)\}\}", re.DOTALL)
_FROM_JSON = re.compile(r"fromJSON\((.*)\)", re.IGNORECASE)
_STRING = re.compile(r"'[^']*'")


class PlannedMatrix(str):
    """The output of a step that runs `cardlane plan`. Its lanes are known, and its text is not."""

    lanes: list[str]

    def __new__(cls, lanes: Iterable[str]) -> "PlannedMatrix":
        matrix = super().__new__(cls, HOLE)
        matrix.lanes = sorted(lanes)
        return matrix


def fill_text(text: Any, contexts: Contexts, origins: list[Text] | None = None) -> str:
    """Replace each expression with its value. The values that become a part of a longer text are added to `origins`."""
    if not isinstance(text, str):
        return HOLE
    if "${{" not in text:
        return text
    whole = _EXPRESSION.fullmatch(text.strip())
    if whole:
        return _evaluate(whole[1], contexts) or BLANK

    # Literal parts and expressions take turns in this list.
    parts = _EXPRESSION.split(text)
    values = [_evaluate(expression, contexts) or BLANK for expression in parts[1::2]]
    parts[1::2] = values
    if origins is not None:
        origins.extend(value for value in values if isinstance(value, Text))
    if sum(map(len, parts)) > len(text) + LONGEST_ADDITION:
        return HOLE
    filled: str = with_location_of(text, "".join(parts))
    return filled


def fill_table(table: Any, contexts: Contexts) -> dict[str, Any]:
    """Fill in each value of a table such as `env` or `with`."""
    return {key: fill_text(value, contexts) for key, value in mapping(table).items()}


def expand_from_json(value: Any, contexts: Contexts) -> Any:
    """Replace a call of `fromJSON` with its data, or with None if that is unknown. Return any other value as it is.

    A `PlannedMatrix` stays one, because the place where it is used says which shape it has.
    """
    if not isinstance(value, Text):
        return value
    call = _FROM_JSON.search(value)
    if not call:
        return value
    argument = _evaluate(call[1], contexts)
    if isinstance(argument, PlannedMatrix):
        return argument
    try:
        return json.loads(argument, parse_int=str)
    except (ValueError, RecursionError):
        return None


def is_false(condition: str, contexts: Contexts) -> bool:
    """Tell whether the value of an `if` is known to be false."""
    whole = _EXPRESSION.fullmatch(condition.strip())
    if whole:
        condition = whole[1]
    return is_truthy(_evaluate_exactly(condition, contexts)) is False


def _evaluate_exactly(expression: str, contexts: Contexts) -> str:
    def look_up(name: str) -> str:
        value = _evaluate_operand(name, contexts)
        if not isinstance(value, str):
            return HOLE
        if value == BLANK:
            return ""
        return value

    return evaluate_operators(expression, look_up)


def _evaluate(expression: str, contexts: Contexts) -> str:
    """Evaluate names and strings, with `||` between them. Anything else gives a `HOLE`, unless `EXACT` is set."""
    if EXACT in contexts:
        return _evaluate_exactly(expression, contexts)
    for operand in expression.split("||"):
        value = _evaluate_operand(operand.strip(), contexts)
        if not isinstance(value, str):
            return HOLE
        if value not in ("", BLANK):
            return value
    return ""


def _evaluate_operand(operand: str, contexts: Contexts) -> Any:
    if _STRING.fullmatch(operand):
        return operand[1:-1]
    # These two contexts are known in full, so a name that they lack is empty and not unknown.
    is_fully_known = operand.startswith(("matrix.", "inputs."))
    value: Any = contexts
    for key in operand.split("."):
        if not isinstance(value, dict):
            return None
        if key in value:
            value = value[key]
        elif is_fully_known and key.isidentifier():
            value = ""
        else:
            return None
    return value
