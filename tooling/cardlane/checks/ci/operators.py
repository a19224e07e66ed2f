"""Work out the operators and functions of a GitHub expression. Each value is a text; an unknown one is a `HOLE`."""

import re
from collections.abc import Callable

from cardlane.checks.values import HOLE

MOST_TOKENS = 300

_TOKEN = re.compile(r"'(?:[^']|'')*'|[\w.*-]+|&&|\|\||[=!<>]=|\S")
_LITERAL = re.compile(r"true|false|-?[0-9.]+")
_FALSE_VALUES = ("", "false", "0")
_TEXT_TESTS: dict[str, Callable[[str, str], bool]] = {
    "contains": str.__contains__,
    "startswith": str.startswith,
    "endswith": str.endswith,
}


def evaluate_operators(expression: str, look_up: Callable[[str], str]) -> str:
    """Return the value of an expression. `look_up` gives the value of a name such as `matrix.os`."""
    tokens = _TOKEN.findall(expression)
    if len(tokens) > MOST_TOKENS:
        return HOLE
    try:
        return _Evaluator(tokens, look_up).evaluate()
    except RecursionError:
        return HOLE


def is_truthy(value: str) -> bool | None:
    """Tell whether a value counts as true. The answer is None for an unknown value."""
    if HOLE in value:
        return None
    return value.lower() not in _FALSE_VALUES


class _Evaluator:
    def __init__(self, tokens: list[str], look_up: Callable[[str], str]) -> None:
        # The next token is the last one.
        self._tokens = tokens[::-1]
        self._look_up = look_up

    def evaluate(self) -> str:
        value = self._read_or()
        if self._tokens:
            return HOLE
        return value

    def _take(self, token: str) -> bool:
        if self._tokens[-1:] != [token]:
            return False
        self._tokens.pop()
        return True

    def _read_or(self) -> str:
        value = self._read_and()
        while self._take("||"):
            right = self._read_and()
            if is_truthy(value) is False:
                value = right
        return value

    def _read_and(self) -> str:
        value = self._read_comparison()
        while self._take("&&"):
            right = self._read_comparison()
            if is_truthy(value) or is_truthy(right) is False:
                value = right
        return value

    def _read_comparison(self) -> str:
        left = self._read_operand()
        for operator in ("==", "!=", "<", "<=", ">", ">="):
            if self._take(operator):
                return _compare(left, operator, self._read_operand())
        return left

    def _read_operand(self) -> str:
        if not self._tokens:
            return HOLE
        token = self._tokens.pop()
        if token == "!":
            truth = is_truthy(self._read_operand())
            if truth is None:
                return HOLE
            return _spell(not truth)
        if token == "(":
            value = self._read_or()
            self._take(")")
            return value
        if token.startswith("'"):
            return token[1:-1].replace("''", "'")
        if token == "null":
            return ""
        if _LITERAL.fullmatch(token):
            return token
        if self._take("("):
            return _call(token.lower(), self._read_arguments())
        return self._look_up(token)

    def _read_arguments(self) -> list[str]:
        arguments = []
        while self._tokens and not self._take(")"):
            arguments.append(self._read_or())
            self._take(",")
        return arguments


def _compare(left: str, operator: str, right: str) -> str:
    if HOLE in left + right or operator not in ("==", "!="):
        return HOLE
    is_equal = left.lower() == right.lower()
    return _spell(is_equal == (operator == "=="))


def _call(function: str, arguments: list[str]) -> str:
    if function == "format" and arguments:
        values = {f"{{{index}}}": value for index, value in enumerate(arguments[1:])}
        return re.sub(r"\{[0-9]+\}", lambda field: values.get(field[0], HOLE), arguments[0])
    if function in _TEXT_TESTS and len(arguments) == 2 and HOLE not in "".join(arguments):
        return _spell(_TEXT_TESTS[function](arguments[0].lower(), arguments[1].lower()))
    return HOLE


def _spell(truth: bool) -> str:
    return str(truth).lower()
