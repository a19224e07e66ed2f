"""The modules' own names, each read once and shared by all traces."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

from cardlane.checks.documents import SUFFIXES, Documents
from cardlane.checks.files import folders_above, joined
from cardlane.checks.interpreter.calls import Interpreter
from cardlane.checks.interpreter.expressions import MOST_STEPS
from cardlane.checks.interpreter.objects import FAKE_ROOT, CallResult, HaltError, Imported, LimitError, Scope, Trace
from cardlane.checks.interpreter.prefilter import LANE_SIGNS, Prefilter
from cardlane.checks.layout import Layout
from cardlane.checks.python.modules import FunctionNode, Module, Modules
from cardlane.checks.values import UNKNOWN, Location, deep_copy, is_known_text

MOST_STEPS_IN_A_FILE = 250_000


class ModuleCache:
    def __init__(self, layout: Layout, modules: Modules, documents: Documents) -> None:
        self.layout, self.modules, self.documents = layout, modules, documents
        launchers = layout.project.check.launchers
        self.in_lanes = Prefilter(modules, self.is_helper, (*launchers, *LANE_SIGNS))
        self.elsewhere = Prefilter(modules, self.is_helper, launchers)
        self._steps = Counter[str]()
        self._imported: dict[str, tuple[Scope, Trace]] = {}
        self._followed: dict[Imported, tuple[Scope, list[str]] | None] = {}

    def is_helper(self, path: str) -> bool:
        """The product's packages aren't: tests replace their parts with mocks."""
        packages = (joined(folder, "__init__.py") for folder in folders_above(path))
        return self.layout.serves_tests(path) or self.layout.tree.files.isdisjoint(packages)

    def is_worth_entering(self, module: Module, function: FunctionNode) -> bool:
        return self.in_lanes.is_worth_entering(module, function)

    def imported(self, module: Module) -> tuple[Scope, Trace]:
        if module.path not in self._imported:
            with self.reading(Location(module.path, 1)) as interpreter:
                scope = interpreter.own_scope = Scope(module)
                self._imported[module.path] = scope, interpreter.recorder.trace
                interpreter.recorder.trace.is_import = True
                for statement in module.syntax.body:
                    # Each statement has the limit to itself, and none keeps the later ones from being read.
                    with self._stopping(interpreter, module.location_of(statement)):
                        interpreter.run([statement], scope)
        return self._imported[module.path]

    @contextlib.contextmanager
    def reading(self, place: Location) -> Iterator[Interpreter]:
        interpreter = Interpreter(place.path, self)
        interpreter.recorder.site = place
        with self._stopping(interpreter, place):
            yield interpreter

    @contextlib.contextmanager
    def _stopping(self, interpreter: Interpreter, place: Location) -> Iterator[None]:
        is_spent = self._steps[place.path] > MOST_STEPS_IN_A_FILE
        interpreter.steps = MOST_STEPS if is_spent else 0
        try:
            yield
        except HaltError:
            interpreter.recorder.trace.is_complete = False
        except (LimitError, RecursionError):
            interpreter.recorder.trace.is_complete = False
            self.layout.tree.note(place, "what this does past the limits on steps, nesting and the size of a value")
        finally:
            self._steps[place.path] += 0 if is_spent else interpreter.steps

    def follow(self, name: Imported) -> tuple[Scope, list[str]] | None:
        if name not in self._followed:
            path, rest = self.modules.locate(name.dotted, name.importer) or ("", [])
            is_wanted = rest and (rest[0].isupper() or self.is_helper(path))
            module = self.modules.get(path) if is_wanted else None
            self._followed[name] = (self.imported(module)[0], rest) if module else None
        return self._followed[name]

    def load(self, source: Any) -> Any:
        if isinstance(source, CallResult) and source.call.short_name in ("open", "read_text", "read_bytes"):
            source = source.call.argument(0, "file")
            path = joined(".", source.removeprefix(f"{FAKE_ROOT}/")) if is_known_text(source) else ""
            if path.endswith(SUFFIXES) and self.layout.tree.has_file(path) and (found := self.documents.load(path)):
                return deep_copy(found[0], {})
        return UNKNOWN
