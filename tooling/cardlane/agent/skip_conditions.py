"""Read, in the source, the conditions under which a skip was made. None of the project's code is run for this."""

import ast
import contextlib
import functools
import inspect
import linecache
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple

from cardlane.agent.card_words import COUNT_SIGN
from cardlane.agent.skip_origins import Place

OTHER_DEVICES = re.compile(r"(?<![a-z])(cuda|xpu|mps|hpu|mlu|musa|rocm|tpu)", re.IGNORECASE)
LARGEST_HOST = 1024
DEEPEST_NAME = 3
# The calls that take a skip's condition, each with the truth that makes it skip.
_CONDITIONAL_SKIPS = {"skipif": True, "skipIf": True, "skipUnless": False}
# A job has an NPU, so such a check can't have made it skip.
_NPU_CHECK = re.compile(r"[\w.]*npu[\w.]*available(\(\))?|hasattr\(.*npu.*\)")
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
}


@dataclass(frozen=True)
class Condition:
    """What the condition of a skip has to do with the number of cards."""

    counts_cards: bool = False
    # It has no other part that could have made the test skip.
    only_counts_cards: bool = False
    # The fewest cards, from the lease's on, with which its comparisons don't skip. None if that can't be computed.
    enough_cards: int | None = None


def read_conditions(place: Place, cards: int) -> list[Condition]:
    """Return the conditions that led to a line, from the nearest one. `cards` is the size of the lease."""
    module = _parse(place.file)
    reader = _ConditionReader(module, place, cards)
    guards = reversed(list(_find_guards(module, place.line)))
    return [reader.read(test, skips_if=truth) for test, truth in guards]


@functools.cache
def _parse(file: str) -> ast.Module:
    return ast.parse("".join(linecache.getlines(file)))


def _contains(node: ast.AST, line: int) -> bool:
    first = min([getattr(part, "lineno", 1) for part in (node, *getattr(node, "decorator_list", ()))])
    return bool(first <= line <= getattr(node, "end_lineno", line))


def _find_guards(node: ast.AST, line: int) -> Iterator[tuple[ast.expr, bool]]:
    """Yield each condition on the way to a line, from the outermost one, with the truth that it must have had."""
    if isinstance(node, ast.If):
        for branch, truth in ((node.body, True), (node.orelse, False)):
            if any(_contains(statement, line) for statement in branch):
                yield node.test, truth
    if isinstance(node, ast.Call):
        name = ast.unparse(node.func).rpartition(".")[2]
        conditions = node.args[:1] + [keyword.value for keyword in node.keywords if keyword.arg == "condition"]
        # The function `pytest.xfail` takes a reason, where the mark of that name takes a condition.
        if ast.unparse(node.func).endswith("mark.xfail"):
            name = "skipif"
        if name in _CONDITIONAL_SKIPS and conditions:
            yield conditions[0], _CONDITIONAL_SKIPS[name]
            return

    earlier_exits: list[tuple[ast.expr, bool]] = []
    for child in ast.iter_child_nodes(node):
        if _contains(child, line):
            if isinstance(child, ast.stmt):
                yield from earlier_exits
            yield from _find_guards(child, line)
        elif isinstance(child, ast.If) and isinstance(child.body[-1], ast.Return | ast.Continue):
            earlier_exits.append((child.test, False))


def _split(test: ast.expr, *, truth: bool) -> Iterator[tuple[ast.expr, bool]]:
    """Yield the parts that `and`, `or` and `not` join, each with the truth that speaks for a skip."""
    if isinstance(test, ast.BoolOp):
        for operand in test.values:
            yield from _split(operand, truth=truth)
    elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _split(test.operand, truth=not truth)
    elif isinstance(test, ast.Constant) and isinstance(test.value, str):
        # pytest evaluates a text.
        yield from _split(ast.parse(test.value.strip(), mode="eval").body, truth=truth)
    else:
        yield test, truth


class _Part(NamedTuple):
    """A part of a condition that has no `and`, `or` or `not`."""

    counts_cards: bool
    # Gives its truth on a host with some cards, or None if that can't be computed.
    compare: Callable[[int], bool | None]
    skips_if: bool


class _ConditionReader:
    """Reads expressions with the variables of one place."""

    def __init__(self, module: ast.Module, place: Place, cards: int) -> None:
        self._place = place
        self._cards = cards
        self._assigned: dict[str, list[ast.expr]] = {}
        self._note_assignments(module)

    def read(self, test: ast.expr, *, skips_if: bool) -> Condition:
        parts = list(self._list_parts(test, DEEPEST_NAME, truth=skips_if))
        counting = [part for part in parts if part.counts_cards]
        if not counting:
            return Condition()
        only_counts = len(counting) == len(parts)
        if any(part.compare(self._cards) is None for part in counting):
            return Condition(True, only_counts)
        for cards in range(self._cards, LARGEST_HOST + 1):
            if all(part.compare(cards) != part.skips_if for part in counting):
                return Condition(True, only_counts, cards)
        # More cards are no help, as for a test that needs exactly one.
        return Condition(True, only_counts, self._cards)

    def _list_parts(self, test: ast.expr, depth: int, *, truth: bool) -> Iterator[_Part]:
        """Yield the parts of a condition. A flag or a helper that counts cards gives the parts that it stands for."""
        for part, skips_if in _split(test, truth=truth):
            if _NPU_CHECK.fullmatch(ast.unparse(part)):
                continue
            inner_parts = []
            if depth and (definition := self._find_definition(part)):
                reader, expression = definition
                inner_parts = list(reader._list_parts(expression, depth - 1, truth=skips_if))
            if any(inner.counts_cards for inner in inner_parts):
                yield from inner_parts
            else:
                yield _Part(self._counts_cards(part, DEEPEST_NAME), functools.partial(self._compare, part), skips_if)

    def _find_definition(self, part: ast.expr) -> tuple["_ConditionReader", ast.expr] | None:
        """Return the only value of a variable, or the only result of a helper, with a reader for its names."""
        values = self._assigned.get(ast.unparse(part), [])
        if len(values) == 1:
            return self, values[0]
        if not isinstance(part, ast.Call):
            return None
        helper = self._look_up(part.func)
        if not isinstance(helper, FunctionType):
            return None
        result = _find_only_result(helper)
        given = [*part.args, *(keyword.value for keyword in part.keywords)]
        if result is None or any(self._counts_cards(argument, DEEPEST_NAME) for argument in given):
            return None

        local_names = self._bind_arguments(helper, part)
        place = Place(helper.__code__.co_filename, result.lineno, local_names, helper.__globals__)
        return _ConditionReader(_parse(place.file), place, self._cards), result

    def _bind_arguments(self, helper: FunctionType, call: ast.Call) -> dict[str, Any]:
        """Return the value that each parameter of a helper has in this call."""
        parameters = inspect.signature(helper).parameters
        values = {name: parameter.default for name, parameter in parameters.items()}
        for name, argument in zip(parameters, call.args, strict=False):
            values[name] = self._compute(argument, self._cards)
        for keyword in call.keywords:
            values[str(keyword.arg)] = self._compute(keyword.value, self._cards)
        return values

    def _note_assignments(self, node: ast.AST) -> None:
        """Note what the module and the functions around the place assign to each name."""
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef) and not _contains(child, self._place.line):
                continue
            if isinstance(child, ast.Assign | ast.AnnAssign | ast.NamedExpr) and child.value:
                for target in getattr(child, "targets", None) or [getattr(child, "target", child)]:
                    self._assigned.setdefault(ast.unparse(target), []).append(child.value)
            self._note_assignments(child)

    def _counts_cards(self, expression: ast.expr, depth: int) -> bool:
        """Tell whether an expression depends on the number of cards, also through variables and functions."""
        if _has_count(ast.unparse(expression)):
            return True
        if depth == 0:
            return False
        for node in ast.walk(expression):
            if not isinstance(node, ast.Name | ast.Attribute) or OTHER_DEVICES.search(ast.unparse(node)):
                continue
            if any(self._counts_cards(value, depth - 1) for value in self._assigned.get(ast.unparse(node), ())):
                return True
            if _function_counts_cards(self._look_up(node), depth):
                return True
        return False

    def _compare(self, part: ast.expr, cards: int) -> bool | None:
        """Return the result of a comparison on a host with some cards, or None if that can't be computed."""
        if not isinstance(part, ast.Compare) or len(part.ops) > 1 or type(part.ops[0]) not in _OPERATORS:
            return None
        left = self._compute(part.left, cards)
        right = self._compute(part.comparators[0], cards)
        if left is None or right is None:
            return None
        return bool(_OPERATORS[type(part.ops[0])](left, right))

    def _compute(self, node: ast.expr, cards: int) -> int | None:
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            left = self._compute(node.left, cards)
            right = self._compute(node.right, cards)
            if left is None or right is None:
                return None
            return _OPERATORS[type(node.op)](left, right)
        value = self._look_up(node)
        counts_cards = self._counts_cards(node, DEEPEST_NAME)
        if type(value) is not int:
            # The variables of a helper that has returned have no value.
            sources = self._assigned.get(ast.unparse(node), [node])
            if counts_cards and len(sources) == 1 and isinstance(sources[0], ast.Call):
                return cards
            return None
        if not counts_cards:
            return value
        # A variable that has another value than the lease's size was only computed from the count.
        if value == self._cards:
            return cards
        return None

    def _look_up(self, node: ast.expr) -> Any:
        """Return the value of a constant, a variable or a plain attribute, or else None."""
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name):
            return self._place.local_names.get(node.id, self._place.global_names.get(node.id))
        if isinstance(node, ast.Attribute):
            return inspect.getattr_static(self._look_up(node.value), node.attr, None)
        if isinstance(node, ast.Subscript):
            container = self._look_up(node.value)
            key = self._look_up(node.slice)
            if type(container) is dict and isinstance(key, str):
                return container.get(key)
            if type(container) in (tuple, list) and type(key) is int and key < len(container):
                return container[key]
        return None


def _find_only_result(function: FunctionType) -> ast.expr | None:
    """Return the expression that a function returns, if it has one `return`, at its end."""
    code = function.__code__
    for node in ast.walk(_parse(code.co_filename)):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name and _contains(node, code.co_firstlineno):
            returns = [inner for inner in ast.walk(node) if isinstance(inner, ast.Return)]
            if returns == node.body[-1:]:
                return returns[0].value
    return None


def _has_count(source: str) -> bool:
    """Tell whether some code counts cards, and not only another kind of device."""
    for match in re.finditer(r"[\w.]+", source):
        if COUNT_SIGN.search(match[0]) and not OTHER_DEVICES.search(match[0]):
            return True
    return False


def _function_counts_cards(function: Any, depth: int) -> bool:
    if depth == 0 or not isinstance(function, FunctionType):
        return False
    # Much of torch counts the cards only to check an index.
    if str(function.__module__).partition(".")[0] in ("torch", "torch_npu"):
        return False
    # A function that was generated has no source.
    with contextlib.suppress(OSError):
        if _has_count(inspect.getsource(function)):
            return True
    callees = [function.__globals__.get(name) for name in function.__code__.co_names]
    return any(_function_counts_cards(callee, depth - 1) for callee in callees)
