"""Run one case of a test as pytest would: decorators, set-up, fixtures, body and tear-down."""

import dataclasses
import re
from dataclasses import dataclass
from typing import Any

from cardlane.checks.interpreter.calls import Interpreter
from cardlane.checks.interpreter.fixtures import Fixture, requested_names
from cardlane.checks.interpreter.objects import Function, Instance
from cardlane.checks.interpreter.operators import depends_on_card_count
from cardlane.checks.interpreter.parametrize import PARAM_SUFFIX, Case, id_of_case, marks_in
from cardlane.checks.interpreter.trace import Trace
from cardlane.checks.python.modules import last_name
from cardlane.checks.values import UNKNOWN, Opaque, deep_copy, name_of
from cardlane.vllm_ascend_project.conventions import OWN_PROCESS_DECORATOR_WORD

MODULE_SET_UP = ("setUpModule", "setup_module", "setup_function")
CLASS_SET_UP = ("setUpClass", "setup_class", "setUp", "asyncSetUp", "setup_method")
CLASS_TEAR_DOWN = ("teardown_method", "asyncTearDown", "tearDown", "teardown_class", "tearDownClass")
MODULE_TEAR_DOWN = ("teardown_function", "teardown_module", "tearDownModule")
# A decorator with such a name gives the test a process of its own.
_OWN_PROCESS = re.compile(rf"fork|spawn|subprocess|isolate|{OWN_PROCESS_DECORATOR_WORD}")


@dataclass(frozen=True)
class CollectedTest:
    """What all cases of a test share."""

    function: Function
    # The values of the decorators of the test and its classes, and of each `pytestmark`.
    decorators: list[Any]
    # What the evaluation of the decorators did.
    decorator_trace: Trace
    # All fixtures that the test can see.
    fixtures: dict[str, Fixture]
    # The fixtures that it gets without a parameter: by `autouse` or by `usefixtures`.
    implicit_fixtures: list[str]


class CaseRunner:
    """Runs one case in a new interpreter, whose trace is the result."""

    def __init__(self, interpreter: Interpreter, test: CollectedTest, case: Case) -> None:
        self._interpreter = interpreter
        self._test = test
        self._case = case
        self._trace = interpreter.recorder.trace
        self._location = interpreter.recorder.test_line
        # The values of the parameters, and of the fixtures that are set up.
        self._values: dict[str, Any] = {}
        # `self`, for the test and for the fixtures of its class.
        self._instance = Instance([])
        # The number of calls in the trace before the test's body started.
        self.first_call_of_body = 0

    def run(self) -> None:
        for row in self._case:
            self._values.update(row.values)
        self._values = deep_copy(self._values, {})
        self._apply_marks()
        self._apply_decorators()

        function = self._test.function
        if function.owner:
            self._instance.classes = list(function.owner.lineage())
        module = Instance([], dict(function.scope.names))

        self._interpreter.call_hooks(module, MODULE_SET_UP, self._location)
        self._interpreter.call_hooks(self._instance, CLASS_SET_UP, self._location)
        function = self._bind_to_instance(function)
        for name in (*self._test.implicit_fixtures, *_unbound_names(function)):
            self._get_value(name)

        self.first_call_of_body = len(self._trace.calls)
        self._call_with_fixtures(function, UNKNOWN)

        with self._interpreter.nested_context(is_cleanup=True):
            self._interpreter.call_hooks(self._instance, CLASS_TEAR_DOWN, self._location)
            self._interpreter.call_hooks(module, MODULE_TEAR_DOWN, self._location)

    def _apply_marks(self) -> None:
        trace = self._trace
        for row in self._case:
            trace.marks += row.marks
        trace.marks += marks_in(self._test.decorators)
        trace.counts_cards = any(depends_on_card_count(mark.argument(0, "condition")) for mark in trace.marks)
        trace.case_id = id_of_case(self._case)

    def _apply_decorators(self) -> None:
        decorator_trace = self._test.decorator_trace
        self._trace.calls += decorator_trace.calls
        self._trace.writes += decorator_trace.writes
        self._trace.patched |= decorator_trace.patched
        # One of the project's functions may have made a decorator, as in `@run_in_subprocess()`.
        is_isolated = any(_OWN_PROCESS.search(call.name) for call in decorator_trace.calls if not call.is_external)
        for decorator in self._test.decorators:
            self._interpreter.apply_manager(decorator)
            if is_isolated or _protects_environment(decorator):
                self._trace.restores_environ = True

    def _get_value(self, name: str) -> Any:
        """Return the value of a parameter or a fixture. A fixture is set up when it is first asked for."""
        if name not in self._values:
            # This is the value of a plugin's fixture, and of a fixture that requests its own name.
            self._values[name] = Opaque(name)
            if name in self._test.fixtures:
                self._set_up_fixture(name, self._test.fixtures[name])
        return self._values[name]

    def _set_up_fixture(self, name: str, fixture: Fixture) -> None:
        writes = self._trace.writes
        first_write = len(writes)
        param = self._values.get(name + PARAM_SUFFIX, UNKNOWN)
        self._values[name] = self._call_with_fixtures(self._bind_to_instance(fixture.function), param)
        if fixture.options.get("scope") == "session":
            # Such a fixture sets the environment for all tests on purpose.
            writes[first_write:] = [dataclasses.replace(write, is_undone=True) for write in writes[first_write:]]

    def _bind_to_instance(self, function: Function) -> Function:
        if function.owner:
            return dataclasses.replace(function, args=(self._instance,))
        return function

    def _call_with_fixtures(self, function: Function, param: Any) -> Any:
        """Call the test or a fixture. `param` is the value of its `request.param`."""
        keywords = {}
        for name in _unbound_names(function):
            if name == "request":
                keywords[name] = Instance([], {"param": param, "node": Opaque("request.node")})
            else:
                keywords[name] = self._get_value(name)
        return self._interpreter.call_function(function, [], keywords, self._location)


def _unbound_names(function: Function) -> list[str]:
    """Return the names that a function requests from pytest, without `self`."""
    return requested_names(function.node)[len(function.args) :]


def _protects_environment(decorator: Any) -> bool:
    """Guess whether a decorator restores the environment, or moves the test into a child process."""
    if isinstance(decorator, Function):
        source = decorator.scope.module.source(decorator.node)
        return "environ" in source or "os.fork" in source
    return _OWN_PROCESS.search(last_name(name_of(decorator))) is not None
