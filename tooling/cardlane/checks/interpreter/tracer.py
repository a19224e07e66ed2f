"""Choose what to trace in a module, and make a trace of each case of its tests."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from cardlane.checks.interpreter import parametrize
from cardlane.checks.interpreter.case_runner import CaseRunner, CollectedTest
from cardlane.checks.interpreter.fixtures import Fixture, FixtureFinder, fixture_closure, requested_names
from cardlane.checks.interpreter.module_cache import ModuleCache
from cardlane.checks.interpreter.objects import Class, Function, Scope
from cardlane.checks.interpreter.prefilter import MODULE_ITSELF, Prefilter
from cardlane.checks.interpreter.trace import Trace
from cardlane.checks.python.collection import Test
from cardlane.checks.python.modules import FunctionNode, Module, first_line
from cardlane.checks.values import REST, is_known_text
from cardlane.devices.visibility import VISIBLE_DEVICES
from cardlane.vllm_ascend_project.conventions import RUNNER_CLASS_SUFFIX

# If this many cases of a test start, set and open nothing, its other cases are taken to do the same.
TRIAL_CASES_IN_A_LANE = 2
TRIAL_CASES_ELSEWHERE = 1
_STARTS_SOMETHING = re.compile(
    r"subprocess|init_(process|dist)"
    rf"|(Process|spawn|_ranks|_parallel|LLM|{RUNNER_CLASS_SUFFIX}|[sS]erver|bind|cards)$"
)


class Tracer:
    def __init__(self, module_cache: ModuleCache) -> None:
        self._module_cache = module_cache
        self._layout = module_cache.layout
        self._fixture_finder = FixtureFinder(module_cache)

    def trace_module(self, module: Module, tests: list[Test]) -> Iterator[Trace]:
        """Trace what may matter to a rule: the module's import, its tests, and the helpers that they don't call."""
        prefilter = self._module_cache.prefilter_for(module)
        own_names = prefilter.relevant_names(module)
        conftests = self._module_cache.modules.conftests(module.path)
        names = set(own_names)
        if tests:
            names |= self._relevant_fixtures(module, conftests, prefilter)
        if not names:
            return

        if own_names and self._layout.is_test_file(module.path):
            yield self._module_cache.import_module(module).trace

        called: set[str] = set()
        for test in _select_tests(module, tests, names, prefilter):
            for trace in self._trace_test(module, test, conftests):
                called.update(call.name for call in trace.calls)
                yield trace

        for node in module.syntax.body:
            if isinstance(node, FunctionNode) and node.name in own_names and node.name not in called:
                yield self._trace_helper(module, node)

    def _relevant_fixtures(self, module: Module, conftests: list[Module], prefilter: Prefilter) -> set[str]:
        """Return the fixtures of the conftests and of the module's classes that may matter to a rule."""
        names = set()
        for conftest in conftests:
            names |= prefilter.relevant_names(conftest) & self._fixture_finder.function_names_in(conftest)
        own_names = prefilter.relevant_names(module)
        if own_names:
            # The prefilter knows a member of a class as `.name`, but a test requests a fixture without the dot.
            names |= {name for name in self._fixture_finder.function_names_in(module) if f".{name}" in own_names}
        return names

    def _trace_helper(self, module: Module, node: FunctionNode) -> Trace:
        """Trace a function alone, with unknown arguments."""
        location = module.location_of(node)
        with self._module_cache.new_interpreter(location) as interpreter:
            function = Function(node, self._module_cache.import_module(module).scope)
            interpreter.call_function(function, [REST], {}, location)
        return interpreter.recorder.trace

    def _trace_test(self, module: Module, test: Test, conftests: list[Module]) -> Iterator[Trace]:
        collected = self._collect(module, test, conftests)
        if collected is None:
            return
        axes, parametrizes_fixtures = _find_axes(collected)
        trial_cases = TRIAL_CASES_ELSEWHERE
        if module.path in self._layout.jobs:
            trial_cases = TRIAL_CASES_IN_A_LANE
        first = first_line(test.function)
        last = test.function.end_lineno or first

        has_effects = False
        for index, case in enumerate(parametrize.combine_axes(axes)):
            if index >= trial_cases and not has_effects:
                return
            with self._module_cache.new_interpreter(module.location_of(test.function)) as interpreter:
                runner = CaseRunner(interpreter, collected, case)
                runner.run()
            trace = interpreter.recorder.trace
            trace.test = test.name
            trace.lines = range(first, last + 1)
            # Fixtures without parameters do the same in every case, so their calls are no reason to go on.
            first_call = runner.first_call_of_body
            if parametrizes_fixtures:
                first_call = 0
            has_effects = has_effects or _has_effects(trace, first_call)
            yield trace

    def _collect(self, module: Module, test: Test, conftests: list[Module]) -> CollectedTest | None:
        """Find the class, the decorators and the fixtures of a test. Return None if its class can't be found."""
        module_scope = self._module_cache.import_module(module).scope
        # The scopes of the test's classes and their bases from the nearest one, and then the module's scope.
        scopes = [module_scope]
        owner = None
        for node in test.classes:
            owner = scopes[0].names.get(node.name)
            if not isinstance(owner, Class):
                return None
            scopes = [base.scope for base in owner.lineage()] + scopes

        conftest_scopes = [self._module_cache.import_module(conftest).scope for conftest in conftests]
        fixtures = self._fixture_finder.visible_from(scopes + conftest_scopes)
        decorators, decorator_trace = self._evaluate_decorators(module, test, scopes)
        function = Function(test.function, module_scope, owner=owner)
        return CollectedTest(function, decorators, decorator_trace, fixtures, _implicit_fixtures(fixtures, decorators))

    def _evaluate_decorators(self, module: Module, test: Test, scopes: list[Scope]) -> tuple[list[Any], Trace]:
        """Return the decorators and the marks of a test from the nearest one, and the trace of their evaluation."""
        decorators: list[Any] = []
        with self._module_cache.new_interpreter(module.location_of(test.function)) as interpreter:
            for node in (test.function, *reversed(test.classes)):
                decorators += interpreter.evaluate_all(reversed(node.decorator_list), scopes[0])
            for scope in scopes:
                marks = scope.names.get("pytestmark", [])
                if not isinstance(marks, list):
                    marks = [marks]
                decorators += marks
        return decorators, interpreter.recorder.trace


def _select_tests(module: Module, tests: list[Test], names: set[str], prefilter: Prefilter) -> Iterator[Test]:
    """Yield the tests that may matter to a rule. `names` are the relevant names that a test can use."""
    own_names = prefilter.relevant_names(module)
    if "pytestmark" in own_names or ".pytestmark" in own_names:
        yield from tests
        return

    # No test names the set-up methods or the autouse fixtures. The first test of each class is traced for their sake.
    may_have_set_up = bool(own_names - {MODULE_ITSELF})
    seen_classes = set()
    for test in tests:
        is_first = test.classes not in seen_classes
        seen_classes.add(test.classes)
        if (is_first and may_have_set_up) or _is_relevant(module, test, names, prefilter):
            yield test


def _is_relevant(module: Module, test: Test, names: set[str], prefilter: Prefilter) -> bool:
    nodes: list[ast.stmt | ast.expr] = [test.function]
    for class_node in test.classes:
        nodes += class_node.decorator_list
    return any(prefilter.is_relevant(module, module.source(node), names) for node in nodes)


def _implicit_fixtures(fixtures: dict[str, Fixture], decorators: list[Any]) -> list[str]:
    names = [name for name, fixture in fixtures.items() if fixture.options.get("autouse") is True]
    for mark in parametrize.marks_in(decorators):
        if mark.short_name == "usefixtures":
            names += [name for name in mark.args if isinstance(name, str)]
    return names


def _find_axes(test: CollectedTest) -> tuple[list[parametrize.Axis], bool]:
    """Return the axes of a test, and whether any of them changes what a fixture does."""
    axes = []
    parametrized: set[str] = set()
    for mark in parametrize.marks_in(test.decorators):
        if mark.short_name != "parametrize":
            continue
        axis = parametrize.axis_of_mark(mark)
        if axis:
            axes.append(axis)
            parametrized.update(name.removesuffix(parametrize.PARAM_SUFFIX) for name in axis[0].values)

    requested_by_fixtures = set()
    for name in fixture_closure(test.implicit_fixtures + requested_names(test.function.node), test.fixtures):
        fixture = test.fixtures[name]
        requested_by_fixtures.update(fixture.requested_names)
        # A mark overrides the fixture's own `params`.
        if "params" in fixture.options and name not in parametrized:
            parametrized.add(name)
            axes.append(parametrize.axis_of_fixture(name, fixture.options["params"]))

    parametrizes_fixtures = any(name in test.fixtures or name in requested_by_fixtures for name in parametrized)
    return [axis for axis in axes if axis], parametrizes_fixtures


def _has_effects(trace: Trace, first_call: int) -> bool:
    """Tell whether a trace sets a variable that matters, or starts or opens anything from that call on."""
    if any(write.name == VISIBLE_DEVICES or not write.is_undone for write in trace.writes):
        return True
    calls = trace.calls[first_call:]
    names = {call.name for call in calls}
    if any(_STARTS_SOMETHING.search(name) for name in names):
        return True
    reads = (call for call in calls if call.short_name.startswith(("open", "read", "load")))
    return any(is_known_text(call.argument(0)) for call in reads)
