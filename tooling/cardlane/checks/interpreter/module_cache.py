"""Import each module once for all traces, make the interpreters, and stop them at the limits."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from cardlane.checks.documents import SUFFIXES, Documents
from cardlane.checks.files import folders_above, join_path
from cardlane.checks.interpreter.base import MOST_STEPS
from cardlane.checks.interpreter.calls import Interpreter
from cardlane.checks.interpreter.objects import FAKE_ROOT, HaltError, Imported, LimitError, Scope
from cardlane.checks.interpreter.prefilter import LANE_SIGNS, Prefilter
from cardlane.checks.interpreter.trace import CallResult, Trace
from cardlane.checks.layout import Layout
from cardlane.checks.python.modules import FunctionNode, Module, Modules
from cardlane.checks.values import UNKNOWN, Location, deep_copy, is_known_text

MOST_STEPS_IN_A_FILE = 250_000
FILE_READERS = ("open", "read_text", "read_bytes")


class ImportedModule(NamedTuple):
    """The names that a module defines, and what its import does."""

    scope: Scope
    trace: Trace


class ModuleCache:
    """What all interpreters of one check share. It is their `Loader`."""

    def __init__(self, layout: Layout, modules: Modules, documents: Documents) -> None:
        self.layout = layout
        self.modules = modules
        self._documents = documents
        self._project_files = layout.tree
        launchers = layout.project.check.launchers
        self._lane_prefilter = Prefilter(modules, self._is_helper, (*launchers, *LANE_SIGNS))
        self._other_prefilter = Prefilter(modules, self._is_helper, launchers)
        self._steps_by_file = Counter[str]()
        self._imported: dict[str, ImportedModule] = {}
        self._import_targets: dict[Imported, tuple[Scope, list[str]] | None] = {}

    def prefilter_for(self, module: Module) -> Prefilter:
        if module.path in self.layout.jobs:
            return self._lane_prefilter
        return self._other_prefilter

    def import_module(self, module: Module) -> ImportedModule:
        """Run the top level of a module, unless that has been done."""
        if module.path in self._imported:
            return self._imported[module.path]
        scope = Scope(module)
        if self.layout.is_lane_script(module.path):
            scope.names["__name__"] = "__main__"
        with self.new_interpreter(Location(module.path, 1)) as interpreter:
            interpreter.import_scope = scope
            interpreter.recorder.trace.is_import = True
            # As in Python, a circular import finds the module while it is still being filled.
            self._imported[module.path] = ImportedModule(scope, interpreter.recorder.trace)
            for statement in module.syntax.body:
                # Each statement has the limit to itself, and none keeps the later ones from running.
                with self._within_limits(interpreter, module.location_of(statement)):
                    interpreter.run_block([statement], scope)
        return self._imported[module.path]

    @contextlib.contextmanager
    def new_interpreter(self, location: Location) -> Iterator[Interpreter]:
        """Give a block a new interpreter. The block ends quietly if the code halts, or reaches a limit."""
        interpreter = Interpreter(location.path, self)
        interpreter.recorder.test_line = location
        with self._within_limits(interpreter, location):
            yield interpreter

    def follow_import(self, imported: Imported) -> tuple[Scope, list[str]] | None:
        if imported not in self._import_targets:
            self._import_targets[imported] = self._find_import_target(imported)
        return self._import_targets[imported]

    def load_data(self, source: Any) -> Any:
        if not isinstance(source, CallResult) or source.call.short_name not in FILE_READERS:
            return UNKNOWN
        file = source.call.argument(0, "file")
        if not is_known_text(file):
            return UNKNOWN
        path = join_path(".", file.removeprefix(f"{FAKE_ROOT}/"))
        if not path.endswith(SUFFIXES) or not self._project_files.has_file(path):
            return UNKNOWN
        documents = self._documents.load(path)
        if not documents:
            return UNKNOWN
        return deep_copy(documents[0], {})

    def is_worth_entering(self, module: Module, function: FunctionNode) -> bool:
        return self._lane_prefilter.is_worth_entering(module, function)

    def _is_helper(self, path: str) -> bool:
        """Tell whether calls into a file are followed. Those into the product's packages aren't: tests mock them."""
        if self.layout.serves_tests(path):
            return True
        package_files = (join_path(folder, "__init__.py") for folder in folders_above(path))
        return self._project_files.files.isdisjoint(package_files)

    def _find_import_target(self, imported: Imported) -> tuple[Scope, list[str]] | None:
        target = self.modules.locate(imported.dotted_name, imported.importer)
        if target is None or not target.attributes:
            return None
        # From the product's packages, only constants are taken.
        is_constant = target.attributes[0].isupper()
        if not is_constant and not self._is_helper(target.path):
            return None
        module = self.modules.get(target.path)
        if module is None:
            return None
        return self.import_module(module).scope, target.attributes

    @contextlib.contextmanager
    def _within_limits(self, interpreter: Interpreter, location: Location) -> Iterator[None]:
        file_has_steps = self._steps_by_file[location.path] <= MOST_STEPS_IN_A_FILE
        if file_has_steps:
            interpreter.steps = 0
        else:
            # The very first step is then too many.
            interpreter.steps = MOST_STEPS
        try:
            yield
        except HaltError:
            interpreter.recorder.trace.is_complete = False
        except (LimitError, RecursionError):
            interpreter.recorder.trace.is_complete = False
            what = "what this code does past the limits on steps, nesting and the size of a value"
            self._project_files.note(location, what)
        finally:
            if file_has_steps:
                self._steps_by_file[location.path] += interpreter.steps
