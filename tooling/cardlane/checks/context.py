"""What the rules share. Each part is read when the first rule asks for it."""

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from cardlane.checks.documents import Documents
from cardlane.checks.files import ProjectFiles, folders_above, joined
from cardlane.checks.layout import Layout
from cardlane.checks.python.collection import Collector, Test
from cardlane.checks.python.modules import Module, Modules
from cardlane.config import Project
from cardlane.lanes.patterns import covers_file

if TYPE_CHECKING:
    from cardlane.checks.analysis.launches import Launch
    from cardlane.checks.ci.walker import Reader
    from cardlane.checks.interpreter.module_cache import ModuleCache
    from cardlane.checks.interpreter.objects import Trace


class CheckContext:
    def __init__(self, project: Project, paths: Sequence[str]) -> None:
        self.project, self.paths, self.project_files = project, set(paths), ProjectFiles(project.root)
        self.layout, self.documents = Layout(project, self.project_files), Documents(self.project_files)
        self.modules = Modules(self.project_files, [joined(".", path) for path in self.layout.setting("pythonpath")])
        patterns = self.layout.setting("python_functions", "test"), self.layout.setting("python_classes", "Test")
        self.collector = Collector(*patterns)
        self.chosen_files = sorted(filter(self.covers, self.project_files.files))
        self._launches: dict[Trace, list[Launch]] = {}
        # Told even without --verbose.
        self.cautions: list[str] = []

    def covers(self, path: str) -> bool:
        return "." in self.paths or path in self.paths or not self.paths.isdisjoint(folders_above(path))

    def is_turned_off(self, rule: str, path: str) -> bool:
        return any(rule in rules and covers_file(pattern, path) for pattern, rules in self.project.check.ignore.items())

    @functools.cached_property
    def tests(self) -> dict[Module, list[Test]]:
        """By each chosen module that holds or serves tests."""
        paths = (path for path in self.chosen_files if path.endswith(".py") and self.layout.serves_tests(path))
        modules = filter(None, map(self.modules.get, paths))
        return {it: self.collector.tests(it) if self.layout.is_test_file(it.path) else [] for it in modules}

    @functools.cached_property
    def module_cache(self) -> "ModuleCache":
        from cardlane.checks.interpreter.module_cache import ModuleCache

        return ModuleCache(self.layout, self.modules, self.documents)

    @functools.cached_property
    def traces(self) -> list["Trace"]:
        """Each case of a test, each helper that no test of its module calls, and each test module's import."""
        return list(self._traces()) if self.tests else []

    def launches(self, trace: "Trace") -> list["Launch"]:
        from cardlane.checks.analysis.launches import launches

        if trace not in self._launches:
            self._launches[trace] = launches(trace, self.project.check.launchers)
        return self._launches[trace]

    @functools.cached_property
    def ci(self) -> "Reader":
        from cardlane.checks.ci.walker import Reader

        return Reader(self.layout, self.documents)

    def _traces(self) -> Iterator["Trace"]:
        from cardlane.checks.interpreter.tracer import Tracer

        tracer = Tracer(self.module_cache)
        for module, tests in self.tests.items():
            yield from tracer.trace(module, tests)
