"""Follow each case of a test on one host: its decorators and marks, and then its fixtures and its body."""

import ast
import dataclasses
import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from cardlane.checks.declared.collection import FoundTest
from cardlane.checks.declared.host import Host, HostInterpreter, Marker, Notes
from cardlane.checks.interpreter import parametrize
from cardlane.checks.interpreter.case_runner import CLASS_SET_UP, MODULE_SET_UP, CaseRunner, CollectedTest
from cardlane.checks.interpreter.fixtures import Fixture, fixture_closure, requested_names
from cardlane.checks.interpreter.objects import Class, FilePath, Function, Instance, Scope
from cardlane.checks.interpreter.operators import items_of
from cardlane.checks.interpreter.trace import Call, CallResult, Trace
from cardlane.checks.python.modules import Module
from cardlane.checks.values import REST, UNKNOWN, Location, is_complete, is_known_text, name_of

# A test with more cases is sized as a whole, from a sample of them.
MOST_CASES = 512
# pytest writes such an id as it is, and it can't be taken for another part of a node id.
_PLAIN_ID = re.compile(r"[\w.,=+/@ -]+", re.ASCII)
# Decorators that replace a test with tests of other names.
_RENAMING = re.compile(r"parameterized|parametrize|\bddt\b")
# With one of these hooks, a test may have parameters or ids that its marks don't show.
_ID_HOOKS = ("pytest_generate_tests", "pytest_make_parametrize_id")
# Decorators are applied to this in place of the test, so that a wrapper can be followed without the test's body.
_EMPTY_TEST = ast.parse("def test(*args, **kwargs): pass").body[0]


@dataclass(frozen=True)
class CaseReading:
    """What one case of a test declares on one host."""

    # pytest's id for the case, if that is certain.
    id: str | None
    # Of each marker, the use that counts.
    markers: list[Marker]
    # The numbers of places that skip the case, and of those that may. Fewer is better.
    skips: tuple[int, int]


@dataclass(frozen=True)
class TestReading:
    cases: list[CaseReading]
    # Whether pytest collects the test under other names.
    is_renamed: bool = False


@dataclass
class _Level:
    """The decorators and marks of the test itself, of one of its classes, or of its module."""

    notes: Notes
    # The values of the decorators, and the functions in which they have wrapped the test.
    decorators: list[Any]
    wrappers: list[Function]


class CaseReader:
    """Reads the tests of one module on one host."""

    def __init__(self, host: Host, module: Module) -> None:
        self._host = host
        self._module = module
        self._conftests = host.modules.conftests(module.path)
        self.scope = host.import_module(module).scope
        self._empty_test = Function(_EMPTY_TEST, self.scope)  # type: ignore[arg-type]
        self._module_level = self._read_level([], [self.scope])
        for imported in (module, *self._conftests):
            self._module_level.notes.add_skips_of(host.note_import(imported))
        self._has_id_hooks = any(hook in source.text for source in (module, *self._conftests) for hook in _ID_HOOKS)

    def read_module(self) -> TestReading:
        """Read what the module declares for any test in it."""
        return TestReading([_sum_up(None, [self._module_level.notes])])

    def read_script(self) -> TestReading:
        """Read what the module declares when Python runs it as the main program."""
        scope = Scope(self._module, names={"__name__": "__main__"})
        notes = Notes()
        for statement in self._module.syntax.body:
            with self._host.new_interpreter(self._module.location_of(statement)) as interpreter:
                interpreter.notes = notes
                interpreter.run_block([statement], scope)
        return TestReading([_sum_up(None, [notes])])

    def read_test(self, test: FoundTest) -> TestReading:
        function = test.function
        levels = [self._read_level([(function.node, test.scope)], [])]
        scopes = []
        for owner in test.classes:
            lineage = list(owner.lineage())
            class_scopes = [base.scope for base in lineage]
            levels.append(self._read_level([(base.node, base.scope) for base in lineage], class_scopes))
            scopes += class_scopes
        levels.append(self._module_level)
        scopes.append(self.scope)
        scopes += [self._host.import_module(conftest).scope for conftest in self._conftests]

        fixtures = self._host.fixture_finder.visible_from(scopes)
        marks = [mark for level in levels for mark in level.notes.marks]
        implicit_fixtures = _list_implicit_fixtures(fixtures, marks)
        collected = CollectedTest(
            function, list(map(CallResult, marks)), Trace(self._module.path), fixtures, implicit_fixtures
        )

        axes, has_certain_ids = _find_axes(collected, marks)
        # pytest's releases disagree on the order of the marks that a class inherits.
        inherits_axes = any(sum(map(_is_parametrize, level.notes.marks)) > 1 for level in levels[1:-1])
        if inherits_axes or self._has_id_hooks or math.prod(map(len, axes)) > MOST_CASES:
            has_certain_ids = False
        follows_body = self._may_count_cards(collected, scopes)
        cases = []
        for case in _list_cases(axes):
            case_id = None
            if has_certain_ids:
                case_id = parametrize.id_of_case(case)
            notes = self._follow_marks(collected, case, levels)
            if follows_body:
                self._follow_body(collected, case, levels, notes)
            cases.append(_sum_up(case_id, [notes, *(level.notes for level in levels[1:])]))
        decorators = [decorator for level in levels for decorator in level.decorators]
        return TestReading(cases, is_renamed=any(map(_renames, decorators)))

    def _read_level(self, definitions: list[tuple[Any, Scope]], scopes: list[Scope]) -> _Level:
        """Apply the decorators of some definitions, and the `pytestmark` of some scopes."""
        level = _Level(Notes(), [], [])
        for definition, scope in definitions:
            for node in reversed(definition.decorator_list):
                location = scope.module.location_of(node)
                with self._host.new_interpreter(location) as interpreter:
                    interpreter.notes = level.notes
                    self._apply(interpreter, interpreter.evaluate(node, scope), location, level)
        for scope in scopes:
            marks = scope.names.get("pytestmark", [])
            if not isinstance(marks, list):
                marks = [marks]
            for mark in marks:
                location = getattr(getattr(mark, "call", None), "location", Location(scope.module.path, 1))
                with self._host.new_interpreter(location) as interpreter:
                    interpreter.notes = level.notes
                    self._apply(interpreter, mark, location, level)
        return level

    def _apply(self, interpreter: HostInterpreter, decorator: Any, location: Location, level: _Level) -> None:
        level.decorators.append(decorator)
        result = interpreter.decorate(decorator, self._empty_test, location)
        if isinstance(result, Function) and result is not self._empty_test:
            level.wrappers.append(result)

    def _may_count_cards(self, test: CollectedTest, scopes: list[Scope]) -> bool:
        """Tell from the text whether a test, its fixtures or its set-up may look at the number of cards."""

        def list_fixtures(names: list[str]) -> list[Function]:
            return [test.fixtures[name].function for name in fixture_closure(names, test.fixtures)]

        set_up = [scope.names.get(name) for scope in scopes for name in (*MODULE_SET_UP, *CLASS_SET_UP)]
        functions = [test.function, *list_fixtures(requested_names(test.function.node))]
        functions += [function for function in set_up if isinstance(function, Function)]
        class_modules = [scope.module for scope in scopes if scope.parent]
        # No test sees what such a fixture has counted, so each stands alone.
        groups = [functions, *(list_fixtures([name]) for name in test.implicit_fixtures)]
        size_filter = self._host.size_filter
        return any(size_filter.may_stop_for_cards(self._module, group, class_modules) for group in groups)

    def _follow_marks(self, test: CollectedTest, case: parametrize.Case, levels: list[_Level]) -> Notes:
        """Return the notes of the test's own level, with the marks of one case and with the skips of all wrappers."""
        location = test.function.scope.module.location_of(test.function.node)
        own_notes = Notes(markers=list(levels[0].notes.markers))
        own_notes.add_skips_of(levels[0].notes)
        values = {name: value for row in case for name, value in row.values.items()}
        with self._host.new_interpreter(location) as interpreter:
            interpreter.notes = own_notes
            for row in case:
                for mark in row.marks:
                    interpreter.decorate(CallResult(mark), self._empty_test, mark.location)
            for level in levels:
                for wrapper in level.wrappers:
                    interpreter.call_function(wrapper, _bind_self(test.function.owner), dict(values), location)
        return own_notes

    def _follow_body(self, test: CollectedTest, case: parametrize.Case, levels: list[_Level], notes: Notes) -> None:
        with self._host.new_interpreter(test.function.scope.module.location_of(test.function.node)) as interpreter:
            interpreter.notes = notes
            interpreter.recorder.trace.patched = _list_patched(levels)
            CaseRunner(interpreter, test, case).run()


def _sum_up(case_id: str | None, levels: list[Notes]) -> CaseReading:
    """Join the notes of a case. The nearest level that has a marker hides that marker in the levels around it."""
    total = Notes()
    for notes in levels:
        total.add_skips_of(notes)
        hidden = {marker.name for marker in total.markers}
        total.markers += [marker for marker in notes.markers if marker.name not in hidden]
    return CaseReading(case_id, total.markers, (len(total.skips), len(total.possible_skips)))


def _bind_self(owner: Class | None) -> list[Any]:
    if owner is None:
        return [REST]
    return [Instance(list(owner.lineage())), REST]


def _list_patched(levels: list[_Level]) -> set[str]:
    """Return the last part of each name that a decorator replaces with a mock."""
    names: set[str] = set()
    for level in levels:
        for decorator in level.decorators:
            if isinstance(decorator, CallResult) and "patch" in decorator.name:
                names.update(text.rpartition(".")[2] for text in decorator.call.args if is_known_text(text))
    return names


def _renames(decorator: Any) -> bool:
    name = name_of(decorator)
    return ".mark." not in name and _RENAMING.search(name) is not None


def _is_parametrize(mark: Call) -> bool:
    return mark.short_name == "parametrize"


def _list_implicit_fixtures(fixtures: dict[str, Fixture], marks: list[Call]) -> list[str]:
    named = [name for mark in marks if mark.short_name == "usefixtures" for name in mark.args if is_known_text(name)]
    return [name for name, fixture in fixtures.items() if fixture.options.get("autouse") is True] + named


def _find_axes(test: CollectedTest, marks: list[Call]) -> tuple[list[parametrize.Axis], bool]:
    """Return the axes of a test, and whether the ids of its cases can be made from them."""
    axes = [_read_axis(mark) for mark in marks if _is_parametrize(mark)]
    taken = {name.removesuffix(parametrize.PARAM_SUFFIX) for axis in axes if axis for name in axis[0].values}
    fixture_axes = []
    for name in fixture_closure(test.implicit_fixtures + requested_names(test.function.node), test.fixtures):
        options = test.fixtures[name].options
        # A mark overrides the fixture's own `params`.
        if "params" in options and name not in taken:
            rows = parametrize.axis_of_fixture(name, options["params"])
            fixture_axes.append(_name_rows(rows, options.get("ids")))

    all_axes = [*fixture_axes, *axes]
    # The order of several fixtures in an id depends on their scopes.
    has_certain_ids = all(all_axes) and len(fixture_axes) <= 1
    return [axis for axis in all_axes if axis], has_certain_ids


def _read_axis(mark: Call) -> parametrize.Axis:
    return _name_rows(parametrize.axis_of_mark(mark), mark.argument(3, "ids"))


def _name_rows(rows: parametrize.Axis, ids: Any) -> parametrize.Axis:
    """Give each row the id that pytest gives it, or None."""
    named = []
    for index, row in enumerate(rows):
        row_id = row.id
        if row_id is None and ids is None:
            row_id = _join_values(row.values.values())
        elif row_id is None and is_complete(ids) and len(ids) == len(rows):
            row_id = _join_values([items_of(ids)[index] or UNKNOWN])
        has_path = any(isinstance(value, FilePath) for value in row.values.values())
        if has_path or not _PLAIN_ID.fullmatch(row_id or ""):
            row_id = None
        named.append(dataclasses.replace(row, id=row_id))
    return named


def _join_values(values: Iterable[Any]) -> str | None:
    parts = list(values)
    if all(isinstance(part, str | int | float | None) for part in parts):
        return "-".join(map(str, parts))
    return None


def _list_cases(axes: list[parametrize.Axis]) -> Iterable[parametrize.Case]:
    if math.prod(map(len, axes)) <= MOST_CASES:
        return itertools.product(*axes)
    # Each row takes part, since any of them may have a marker.
    last_rows = [axis[-1] for axis in axes]
    return [(*last_rows[:index], row, *last_rows[index + 1 :]) for index, axis in enumerate(axes) for row in axis]
