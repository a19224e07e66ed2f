"""Follow test code on an imagined host with a given number of cards, and note its card markers and its skips.

On that host every kind of accelerator is available, and every way to count them gives the same number. A skip doesn't
stop the code here: a skip for another cause must not hide one for cards that comes later.
"""

import ast
import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cardlane.agent.card_words import COUNT_SIGN, find_marked_size
from cardlane.checks.declared.signs import SizeFilter
from cardlane.checks.documents import Documents
from cardlane.checks.interpreter.calls import HALTING_CALLS, Interpreter
from cardlane.checks.interpreter.fixtures import FixtureFinder
from cardlane.checks.interpreter.module_cache import ModuleCache
from cardlane.checks.interpreter.objects import Function, HaltError, LimitError, Scope
from cardlane.checks.interpreter.operators import truth_of
from cardlane.checks.interpreter.recorder import OS_ENVIRON
from cardlane.checks.interpreter.statements import Jump
from cardlane.checks.interpreter.trace import Call, CallResult
from cardlane.checks.layout import Layout
from cardlane.checks.python.modules import PARSE_ERRORS, FunctionNode, Module, Modules, last_name
from cardlane.checks.values import UNKNOWN, Location, Number, Opaque, as_integer, is_known_text
from cardlane.devices.visibility import VISIBLE_DEVICES

# The marks that skip, each with the truth of its condition that makes it skip.
CONDITIONAL_SKIPS = {"skipif": True, "skipIf": True, "skipUnless": False}
UNCONDITIONAL_SKIPS = ("pytest.mark.skip", "unittest.skip")
_DEVICE_CHECK = re.compile(r"(npu|ascend|cuda|gpu|accelerator)[\w.()]*available$|(^|\.)(is|has)_npu$", re.IGNORECASE)
_ENVIRON_READERS = (f"{OS_ENVIRON}.get", "os.getenv")
_LEASE_VARIABLES = (VISIBLE_DEVICES, "CARDLANE_CARDS")


class CardCount(Number):
    """The host's number of cards. Where code may get this or a fallback such as 0, it gets this."""


class Marker(NamedTuple):
    """One use of a marker that declares a size."""

    name: str
    # None if the marker has no number, or one that isn't known.
    cards: int | None
    location: Location


@dataclass
class Notes:
    """What some code declares on one host."""

    markers: list[Marker] = field(default_factory=list)
    # The places that end the test early, and those that may do so.
    skips: set[Location] = field(default_factory=set)
    possible_skips: set[Location] = field(default_factory=set)
    # The marks that were put on a test, from the nearest one.
    marks: list[Call] = field(default_factory=list)

    def add_skips_of(self, other: "Notes") -> None:
        self.skips |= other.skips
        self.possible_skips |= other.possible_skips


class Host(ModuleCache):
    """The project's modules as they are imported on a host with some cards. `env` has the variables that are known."""

    def __init__(
        self,
        layout: Layout,
        modules: Modules,
        size_filter: SizeFilter,
        markers: tuple[str, ...],
        env: Mapping[str, str],
        cards: int,
    ) -> None:
        super().__init__(layout, modules, Documents(layout.tree))
        self.markers = markers
        self.cards = cards
        self.env = {**env, **dict.fromkeys(_LEASE_VARIABLES, ",".join(map(str, range(cards))))}
        self.size_filter = size_filter
        self.fixture_finder = FixtureFinder(self)
        # By path, what the import of each module has noted.
        self._import_notes: dict[str, Notes] = {}

    @contextlib.contextmanager
    def new_interpreter(self, location: Location) -> Iterator["HostInterpreter"]:
        """Give a block a new interpreter. Each has its own limit on steps, so that a long file loses no test."""
        interpreter = HostInterpreter(location.path, self)
        with contextlib.suppress(HaltError, LimitError, RecursionError):
            yield interpreter
        if interpreter.import_scope:
            self._import_notes[location.path] = interpreter.notes

    def note_import(self, module: Module) -> Notes:
        """Import a module, and return the skips at its top level."""
        self.import_module(module)
        return self._import_notes.get(module.path, Notes())

    def is_worth_entering(self, module: Module, function: FunctionNode) -> bool:
        return self.size_filter.is_worth_entering(module, function)

    def _is_helper(self, path: str) -> bool:
        return self.size_filter.is_helper(path) or super()._is_helper(path)


class HostInterpreter(Interpreter):
    """An interpreter that knows the number of cards, and fills `notes`."""

    def __init__(self, file: str, host: Host) -> None:
        super().__init__(file, host)
        self.notes = Notes()
        self._host = host
        # The variables that have been given the number of cards.
        self._counts: list[tuple[Scope, str, CardCount]] = []

    def decorate(self, decorator: Any, target: Any, location: Location) -> Any:
        """Apply a decorator or a mark to a test, and return the result."""
        return self._call(decorator, [target], {}, location)

    def evaluate_BoolOp(self, node: ast.BoolOp, scope: Scope) -> Any:
        """Let one operand decide, also after an unknown one, as in `not has_model() or device_count() < 2`."""
        stops_at = isinstance(node.op, ast.Or)
        is_known = True
        for operand in node.values:
            value = self.evaluate(operand, scope)
            truth = truth_of(value)
            if truth is None:
                is_known = False
            elif truth == stops_at:
                # After an unknown operand the truth is certain, and the value isn't.
                if is_known or isinstance(value, bool | CardCount):
                    return value
                return UNKNOWN
        if is_known or isinstance(value, CardCount):
            return value
        return UNKNOWN

    def evaluate_Compare(self, node: ast.Compare, scope: Scope) -> Any:
        """Take a chain such as `2 <= count < 8` link by link."""
        if len(node.ops) == 1:
            return super().evaluate_Compare(node, scope)
        lefts = [node.left, *node.comparators]
        links = zip(lefts, node.ops, node.comparators, strict=False)
        comparisons: list[ast.expr] = [ast.Compare(left, [operator], [right]) for left, operator, right in links]
        return self.evaluate_BoolOp(ast.BoolOp(ast.And(), comparisons), scope)

    def evaluate_IfExp(self, node: ast.IfExp, scope: Scope) -> Any:
        value = super().evaluate_IfExp(node, scope)
        if value is UNKNOWN and truth_of(self.evaluate(node.test, scope)) is None:
            return _prefer_count(self.evaluate_all([node.body, node.orelse], scope), value)
        return value

    def evaluate_Subscript(self, node: ast.Subscript, scope: Scope) -> Any:
        if scope.module.dotted_name(node.value) == OS_ENVIRON:
            return self._read_variable([self.evaluate(node.slice, scope)])
        return super().evaluate_Subscript(node, scope)

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        super().assign(target, value, scope)
        if isinstance(target, ast.Name) and isinstance(value, CardCount):
            self._counts.append((scope, target.id, value))

    def run_If(self, node: ast.If, scope: Scope) -> Jump:
        first_count = len(self._counts)
        jump = super().run_If(node, scope)
        for owner, name, count in self._counts[first_count:]:
            if owner.names.get(name) is UNKNOWN:
                owner.names[name] = count
        return jump

    def run_Assert(self, node: ast.Assert, scope: Scope) -> None:
        if truth_of(self.evaluate(node.test, scope)) is False:
            self._note_skip(scope.module.location_of(node))

    def run_Raise(self, node: ast.Raise, scope: Scope) -> None:
        # Most of what is raised guards against bad input. It tells of a size only where it is certain.
        if not self.recorder.context.branches or "skip" in scope.module.source(node).lower():
            self._note_skip(scope.module.location_of(node))

    def call_function(self, function: Function, args: list[Any], keywords: dict[str, Any], location: Location) -> Any:
        if self._is_marker(function):
            self._note_own_decorator(function, args, keywords, location)
        result = super().call_function(function, args, keywords, location)
        if isinstance(result, Opaque):
            return self._ask_host(getattr(function.node, "name", ""), location, result)
        return result

    def _run_undecided(self, branches: list[list[ast.stmt]], scope: Scope, *, counts_cards: bool = False) -> Jump:
        # The plain interpreter never enters a branch that ends in `raise`.
        for branch in branches:
            if branch and isinstance(branch[-1], ast.Raise):
                with self.nested_context(branches=(object(),)):
                    self.run_Raise(branch[-1], scope)
        return super()._run_undecided(branches, scope)

    def _collect_result(self, function: Function, scope: Scope) -> Any:
        return _prefer_count(scope.results, super()._collect_result(function, scope))

    def _call(self, callee: Any, args: list[Any], keywords: dict[Any, Any], location: Location) -> Any:
        decorates = len(args) == 1 and not keywords and isinstance(args[0], Function)
        if decorates and isinstance(callee, Opaque) and self._note_mark(callee, location):
            return args[0]
        return super()._call(callee, args, keywords, location)

    def _call_by_name(self, name: str, args: list[Any], keywords: dict[Any, Any], location: Location) -> Any:
        if name in HALTING_CALLS or name == "exit" or last_name(name) == "skipTest":
            self._note_skip(location)
            return UNKNOWN
        if name in _ENVIRON_READERS and args:
            return self._read_variable([*args, *keywords.values()])
        if name == "hasattr" and args[1:] == ["npu"]:
            return True
        if name == "int" and len(args) == 1 and isinstance(args[0], CardCount):
            return args[0]
        result = super()._call_by_name(name, args, keywords, location)
        if isinstance(result, CallResult):
            return self._ask_host(name, location, result)
        return result

    def _get_marker(self, name: Any) -> Any:
        """Answer `get_closest_marker`. All marks of the test are known here, so one that isn't found is absent."""
        marker = super()._get_marker(name)
        if marker is UNKNOWN and is_known_text(name):
            return None
        return marker

    def _ask_host(self, function_name: str, location: Location, fallback: Any) -> Any:
        """Return what a function says about the host, going by its name, or else the fallback."""
        short_name = last_name(function_name)
        if _DEVICE_CHECK.search(function_name):
            return True
        if not COUNT_SIGN.search(short_name) or short_name in self.recorder.trace.patched:
            return fallback
        if short_name == "leased_cards":
            return list(range(self._host.cards))
        count = CardCount(self._host.cards)
        count.place = location
        return count

    def _read_variable(self, args: list[Any]) -> Any:
        """Return a variable that the host has. Any other may be set from outside, so only a default size counts."""
        name, *defaults = args
        if is_known_text(name) and name in self._host.env:
            return self._host.env[name]
        if defaults and as_integer(defaults[0]):
            return defaults[0]
        return UNKNOWN

    def _is_marker(self, function: Function) -> bool:
        return getattr(function.node, "name", "") in self._host.markers

    def _note_own_decorator(self, function: Function, args: list[Any], keywords: Any, location: Location) -> None:
        cards = find_marked_size(args, keywords)
        if cards is None:
            cards = find_marked_size([], self._bind_arguments(function, args, keywords))
        self.notes.markers.append(Marker(getattr(function.node, "name", ""), cards, location))

    def _note_mark(self, mark: Opaque, location: Location) -> bool:
        """Note a mark that is put on a test. Return False if the value is no mark."""
        if not isinstance(mark, CallResult):
            # A bare mark is one without arguments.
            mark = CallResult(self.recorder.record_call(mark.name, [], {}, location))
        call = mark.call
        if call.short_name in self._host.markers:
            self.notes.markers.append(Marker(call.short_name, find_marked_size(call.args, call.keywords), location))
        elif call.name in UNCONDITIONAL_SKIPS:
            self._note_skip(location)
        elif call.short_name in CONDITIONAL_SKIPS:
            self._note_conditional_skip(call)
        elif ".mark." not in call.name:
            return False
        self.notes.marks.append(call)
        return True

    def _note_conditional_skip(self, mark: Call) -> None:
        condition = mark.argument(0, "condition")
        if is_known_text(condition) and mark.short_name == "skipif":
            condition = self._evaluate_text(condition, mark.location)
        truth = truth_of(condition)
        if truth is None:
            self.notes.possible_skips.add(mark.location)
        elif truth == CONDITIONAL_SKIPS[mark.short_name]:
            self._note_skip(mark.location)

    def _evaluate_text(self, condition: str, location: Location) -> Any:
        """Evaluate a condition that pytest gets as a text, with the names of the module in which it is written."""
        module = self._host.modules.get(location.path)
        if module is None:
            return UNKNOWN
        try:
            expression = ast.parse(condition.strip(), mode="eval").body
        except PARSE_ERRORS:
            return UNKNOWN
        return self.evaluate(expression, self._host.import_module(module).scope)

    def _note_skip(self, location: Location) -> None:
        context = self.recorder.context
        if context.is_optional:
            # The test expects this code to fail.
            return
        if context.branches:
            self.notes.possible_skips.add(location)
        else:
            self.notes.skips.add(location)


def _prefer_count(values: list[Any], fallback: Any) -> Any:
    return next((value for value in values if isinstance(value, CardCount)), fallback)
