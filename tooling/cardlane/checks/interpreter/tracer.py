"""Trace each test as pytest would run it: marks, parameters, fixtures, set-up, body and tear-down."""

import ast
import dataclasses
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cardlane.checks.interpreter import parametrize
from cardlane.checks.interpreter.calls import Interpreter
from cardlane.checks.interpreter.module_cache import ModuleCache
from cardlane.checks.interpreter.objects import CallResult, Class, Function, Instance, Scope, Trace
from cardlane.checks.interpreter.operators import as_text, counts_cards
from cardlane.checks.interpreter.prefilter import ITSELF
from cardlane.checks.python.collection import Test, is_fixture
from cardlane.checks.python.modules import FunctionNode, Module, first_line, last_name
from cardlane.checks.values import REST, UNKNOWN, Opaque, deep_copy

SET_UP = ("setUpClass", "setup_class", "setUp", "asyncSetUp", "setup_method")
TEAR_DOWN = ("teardown_method", "asyncTearDown", "tearDown", "teardown_class", "tearDownClass")
MODULE_SET_UP = ("setUpModule", "setup_module", "setup_function")
MODULE_TEAR_DOWN = ("teardown_function", "teardown_module", "tearDownModule")
# A lane's test whose first and last case start, set and open nothing is taken to do so in none.
QUIET_CASES = 2
_OWN_PROCESS = re.compile(r"fork|spawn|new_process|subprocess|isolate")


@dataclass(frozen=True)
class _Fixture:
    function: Function
    options: dict[str, Any]


class Tracer:
    def __init__(self, world: ModuleCache) -> None:
        self.world = world
        self._fixtures: dict[Scope, dict[str, _Fixture]] = {}
        self._fixture_names = functools.cache(_fixture_names)

    def trace(self, module: Module, tests: list[Test]) -> Iterator[Trace]:
        relevance = self.world.in_lanes if module.path in self.world.layout.jobs else self.world.elsewhere
        own, conftests = relevance.names(module), self.world.modules.conftests(module.path)
        names = own.union(*(relevance.names(it) & self._fixture_names(it) for it in conftests if tests))
        names |= (
            {name.removeprefix(".") for name in own & {f".{it}" for it in self._fixture_names(module)}}
            if own
            else set()
        )
        entered: set[str] = set()
        if not names:
            return
        if self.world.layout.is_test_file(module.path) and own:
            yield self.world.imported(module)[1]
        # The first test of a class stands for all in meeting the set-up and the fixtures that are used unasked.
        firsts = set({test.classes: test for test in reversed(tests) if own - {ITSELF}}.values())
        for test in tests:
            parts: list[ast.stmt | ast.expr] = [test.function, *(it for c in test.classes for it in c.decorator_list)]
            is_shared = "pytestmark" in own or ".pytestmark" in own or test in firsts
            if is_shared or any(relevance.matters(module, module.source(part), names) for part in parts):
                traces = list(self._cases(module, test, conftests))
                entered.update(call.name for trace in traces for call in trace.calls)
                yield from traces
        for node in module.syntax.body:
            if isinstance(node, FunctionNode) and node.name in own and node.name not in entered:
                with self.world.reading(module.location_of(node)) as interpreter:
                    function = Function(node, self.world.imported(module)[0])
                    interpreter.enter(function, [REST], {}, module.location_of(node))
                yield interpreter.recorder.trace

    def _cases(self, module: Module, test: Test, conftests: list[Module]) -> Iterator[Trace]:
        scopes, owner = [self.world.imported(module)[0]], None
        for node in test.classes:
            if not isinstance(owner := scopes[0].names.get(node.name), Class):
                return
            scopes[:0] = [it.scope for it in owner.lineage()]
        fixtures: dict[str, _Fixture] = {}
        for scope in (*scopes, *(self.world.imported(conftest)[0] for conftest in conftests)):
            fixtures = self._fixtures_in(scope) | fixtures
        place, axes = module.location_of(test.function), []
        decorators: list[Any] = []
        with self.world.reading(place) as opening:
            for holder in (test.function, *reversed(test.classes)):
                decorators += opening.values(reversed(holder.decorator_list), scopes[0])
            decorators += [mark for scope in scopes for mark in _listed(scope.names.get("pytestmark", []))]
        marks = parametrize.marks_in(decorators)
        wanted = [name for name, it in fixtures.items() if it.options.get("autouse") is True]
        wanted += [
            name for mark in marks if mark.short_name == "usefixtures" for name in mark.args if isinstance(name, str)
        ]
        axes += [parametrize.parametrized(mark) for mark in marks if mark.short_name == "parametrize"]
        given = {name.removesuffix(".param") for axis in axes for row in axis[:1] for name in row.values}
        needed = _needed([*wanted, *_parameters(test.function)], fixtures)
        used = {parameter for name in needed for parameter in _parameters(fixtures[name].function.node)}
        for name in needed:
            if name not in given and "params" in (options := fixtures[name].options):
                given.add(name)
                axes.append(parametrize.rows([f"{name}.param"], options["params"], is_single=True, has_ids=True))
        is_eventful, steers_fixtures = False, any(name in fixtures or name in used for name in given)
        for count, rows in enumerate(parametrize.combinations([axis for axis in axes if axis])):
            if count >= (QUIET_CASES if module.path in self.world.layout.jobs else 1) and not is_eventful:
                return
            with self.world.reading(place) as interpreter:
                run = _Run(interpreter, fixtures, {name: it for row in rows for name, it in row.values.items()})
                run.prepare(opening.recorder.trace, decorators, rows)
                run.test(Function(test.function, scopes[-1], owner=owner), wanted)
            is_eventful = is_eventful or interpreter.recorder.is_eventful(0 if steers_fixtures else run.first_own_call)
            first = first_line(test.function)
            span = range(first, (test.function.end_lineno or first) + 1)
            yield dataclasses.replace(interpreter.recorder.trace, test=test.name, span=span)

    def _fixtures_in(self, scope: Scope) -> dict[str, _Fixture]:
        if scope not in self._fixtures:
            found = self._fixtures[scope] = {}
            for name, it in scope.names.items():
                if (
                    isinstance(it, Function)
                    and isinstance(it.node, FunctionNode)
                    and is_fixture(it.scope.module, it.node)
                ):
                    options: dict[str, Any] = {}
                    with self.world.reading(scope.module.location_of(it.node)) as interpreter:
                        for value in interpreter.values(it.node.decorator_list, it.scope):
                            options |= value.call.keywords if isinstance(value, CallResult) else {}
                    found[as_text(options.get("name", name))] = _Fixture(it, options)
        return self._fixtures[scope]


class _Run:
    def __init__(self, interpreter: Interpreter, fixtures: dict[str, _Fixture], parameters: dict[str, Any]) -> None:
        self.interpreter, self.fixtures, self.recorder = interpreter, fixtures, interpreter.recorder
        self.values, self.place = deep_copy(parameters, {}), interpreter.recorder.site
        self.instance, self.first_own_call = Instance([]), 0

    def prepare(self, opening: Trace, decorators: list[Any], rows: tuple[parametrize.Row, ...]) -> None:
        trace = self.recorder.trace
        trace.calls += opening.calls
        trace.writes += opening.writes
        trace.patched |= opening.patched
        trace.marks = [*(mark for row in rows for mark in row.marks), *parametrize.marks_in(decorators)]
        trace.counts_cards = any(counts_cards(mark.argument(0, "condition")) for mark in trace.marks)
        labels = [row.label for row in rows if row.label is not None]
        trace.case = "-".join(labels) if rows and len(labels) == len(rows) else None
        for decorator in decorators:
            self.interpreter.take_effect(decorator)
            if isinstance(decorator, Function):
                # One of the project's own may restore the environment, or move the test into a child.
                source = decorator.scope.module.source(decorator.node)
                is_wrapped = "environ" in source or "os.fork" in source
            else:
                is_wrapped = bool(_OWN_PROCESS.search(last_name(getattr(decorator, "name", ""))))
            if is_wrapped or any(
                _OWN_PROCESS.search(call.name) for call in opening.calls if call.parameters is not None
            ):
                trace.restores_environ = True

    def test(self, function: Function, wanted: list[str]) -> None:
        assert isinstance(function.node, FunctionNode)
        if function.owner:
            self.instance.owners = list(function.owner.lineage())
            function = dataclasses.replace(function, args=(self.instance,))
        around = Instance([], {**function.scope.names})
        self.interpreter.call_if_there(around, MODULE_SET_UP, self.place)
        self.interpreter.call_if_there(self.instance, SET_UP, self.place)
        for name in (*wanted, *_parameters(function.node)[len(function.args) :]):
            self.value(name)
        self.first_own_call = len(self.recorder.trace.calls)
        self._enter(function, UNKNOWN)
        with self.interpreter.context(is_cleanup=True):
            self.interpreter.call_if_there(self.instance, TEAR_DOWN, self.place)
            self.interpreter.call_if_there(around, MODULE_TEAR_DOWN, self.place)

    def value(self, name: str) -> Any:
        if name not in self.values:
            self.values[name] = Opaque(name)
            if fixture := self.fixtures.get(name):
                function, first = fixture.function, len(self.recorder.trace.writes)
                function = dataclasses.replace(function, args=(self.instance,)) if function.owner else function
                self.values[name] = self._enter(function, self.values.get(f"{name}.param", UNKNOWN))
                if fixture.options.get("scope") == "session":
                    writes = self.recorder.trace.writes
                    writes[first:] = (dataclasses.replace(write, is_undone=True) for write in writes[first:])
        return self.values[name]

    def _enter(self, function: Function, parameter: Any) -> Any:
        request = Instance([], {"param": parameter, "node": Opaque("request.node")})
        names = _parameters(function.node)[len(function.args) :]
        keywords = {name: request if name == "request" else self.value(name) for name in names}
        return self.interpreter.enter(function, [], keywords, self.place)


def _fixture_names(module: Module) -> set[str]:
    members = (it for node in module.syntax.body for it in (node.body if isinstance(node, ast.ClassDef) else [node]))
    return {node.name for node in members if isinstance(node, FunctionNode) and is_fixture(module, node)}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _parameters(node: FunctionNode | ast.Lambda) -> list[str]:
    """pytest fills only those without a default."""
    return [it.arg for it in node.args.args[: len(node.args.args) - len(node.args.defaults)]]


def _needed(names: list[str], fixtures: dict[str, _Fixture]) -> list[str]:
    needed = [name for name in dict.fromkeys(names) if name in fixtures]
    for name in needed:
        needed += [it for it in _parameters(fixtures[name].function.node) if it in fixtures and it not in needed]
    return needed
