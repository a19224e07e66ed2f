"""The modules' own names, each read once and shared by all traces."""

import contextlib
from collections.abc import Iterator
from typing import Any

from cardlane.checks.code.interpreter import Interpreter
from cardlane.checks.code.modules import Module, Modules
from cardlane.checks.code.objects import ROOT, HaltError, Imported, Result, Scope, TooMuchError, Trace
from cardlane.checks.documents import SUFFIXES, Documents
from cardlane.checks.layout import Layout
from cardlane.checks.tree import folders_above, joined
from cardlane.checks.values import UNKNOWN, Place, copied, is_text


class World:
    def __init__(self, layout: Layout, modules: Modules, documents: Documents) -> None:
        self.layout, self.modules, self.documents = layout, modules, documents
        self._imported: dict[str, tuple[Scope, Trace]] = {}
        self._followed: dict[Imported, tuple[Scope, list[str]] | None] = {}

    def is_helper(self, path: str) -> bool:
        """The product's packages aren't: tests replace their parts with mocks."""
        packages = (joined(folder, "__init__.py") for folder in folders_above(path))
        return self.layout.serves_tests(path) or self.layout.tree.files.isdisjoint(packages)

    def imported(self, module: Module) -> tuple[Scope, Trace]:
        if module.path not in self._imported:
            with self.reading(Place(module.path, 1)) as interpreter:
                scope = interpreter.own_scope = Scope(module)
                self._imported[module.path] = scope, interpreter.recorder.trace
                interpreter.recorder.trace.is_import = True
                for statement in module.syntax.body:
                    # Each statement has the limit to itself, and none keeps the later ones from being read.
                    interpreter.steps = 0
                    with self._stopping(interpreter, module.place(statement)):
                        interpreter.run([statement], scope)
        return self._imported[module.path]

    @contextlib.contextmanager
    def reading(self, place: Place) -> Iterator[Interpreter]:
        interpreter = Interpreter(place.path, self._follow, self._load)
        interpreter.recorder.site = place
        with self._stopping(interpreter, place):
            yield interpreter

    @contextlib.contextmanager
    def _stopping(self, interpreter: Interpreter, place: Place) -> Iterator[None]:
        try:
            yield
        except HaltError:
            interpreter.recorder.trace.is_complete = False
        except (TooMuchError, RecursionError):
            interpreter.recorder.trace.is_complete = False
            self.layout.tree.note(place, "what this does past the limits on steps, nesting and the size of a value")

    def _follow(self, name: Imported) -> tuple[Scope, list[str]] | None:
        if name not in self._followed:
            path, rest = self.modules.locate(name.dotted, name.importer) or ("", [])
            is_wanted = rest and (rest[0].isupper() or self.is_helper(path))
            module = self.modules.get(path) if is_wanted else None
            self._followed[name] = (self.imported(module)[0], rest) if module else None
        return self._followed[name]

    def _load(self, source: Any) -> Any:
        """The data in an open file, or in the text read from one."""
        if isinstance(source, Result) and source.call.verb in ("open", "read_text", "read_bytes"):
            source = source.call.argument(0, "file")
            path = joined(".", source.removeprefix(f"{ROOT}/")) if is_text(source) else ""
            if path.endswith(SUFFIXES) and self.layout.tree.has_file(path) and (found := self.documents.load(path)):
                return copied(found[0], {})
        return UNKNOWN
