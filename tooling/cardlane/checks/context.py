"""What the rules share. Each part is read when the first rule asks for it.

The imports inside methods are late on purpose: a hook that checks a few files must start fast.
"""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cardlane.checks.documents import Documents
from cardlane.checks.files import ProjectFiles, folders_above, join_path
from cardlane.checks.layout import Layout
from cardlane.checks.python.collection import Collector, Test
from cardlane.checks.python.modules import Module, Modules
from cardlane.config import Project
from cardlane.lanes.patterns import covers_file

if TYPE_CHECKING:
    from cardlane.checks.analysis.launches import Launch
    from cardlane.checks.ci.walker import CiReader
    from cardlane.checks.interpreter.module_cache import ModuleCache
    from cardlane.checks.interpreter.trace import Trace


class CheckContext:
    """The project as the rules see it, during one check of some paths."""

    def __init__(self, project: Project, paths: Sequence[str], foreign_paths: Sequence[str] = ()) -> None:
        self.project = project
        # The files and folders that the user chose. One of them may be a deleted file.
        self.paths = set(paths)
        self.project_files = ProjectFiles(project.root)
        # These lie in the project but aren't its code, such as a copy of an upstream package.
        for foreign in foreign_paths:
            self.project_files.files -= {
                path for path in self.project_files.files if f"{path}/".startswith(f"{foreign}/")
            }
        self.chosen_files = sorted(filter(self.covers, self.project_files.files))
        self.layout = Layout(project, self.project_files)
        self.documents = Documents(self.project_files)
        import_roots = [join_path(".", path) for path in self.layout.pytest_setting("pythonpath")]
        self.modules = Modules(self.project_files, import_roots)
        self.collector = Collector(
            function_patterns=self.layout.pytest_setting("python_functions", "test"),
            class_patterns=self.layout.pytest_setting("python_classes", "Test"),
        )
        # A rule says here why it couldn't do all of its work. The user sees that even without --verbose.
        self.cautions: list[str] = []
        self._launches: dict[Trace, list[Launch]] = {}

    def covers(self, path: str) -> bool:
        """Tell whether the user chose this path, or a folder above it."""
        if "." in self.paths or path in self.paths:
            return True
        return not self.paths.isdisjoint(folders_above(path))

    def is_turned_off(self, rule: str, path: str) -> bool:
        """Tell whether the config's `ignore` turns off a rule for this path."""
        ignored = self.project.check.ignore
        return any(rule in rules and covers_file(pattern, path) for pattern, rules in ignored.items())

    @functools.cached_property
    def tests(self) -> dict[Module, list[Test]]:
        """The tests of each chosen test module. The chosen helper modules are here too, with no tests."""
        tests: dict[Module, list[Test]] = {}
        for path in self.chosen_files:
            if not path.endswith(".py") or not (self.layout.serves_tests(path) or self.layout.is_lane_script(path)):
                continue
            module = self.modules.get(path)
            if module is None:
                continue
            if self.layout.is_test_file(path):
                tests[module] = self.collector.collect(module)
            else:
                tests[module] = []
        return tests

    @functools.cached_property
    def module_cache(self) -> "ModuleCache":
        """The modules that the interpreter has imported."""
        from cardlane.checks.interpreter.module_cache import ModuleCache

        return ModuleCache(self.layout, self.modules, self.documents)

    @functools.cached_property
    def traces(self) -> list["Trace"]:
        """A trace of each case of a test, each helper that no test of its module calls, and each module's import."""
        if not self.tests:
            return []
        from cardlane.checks.interpreter.tracer import Tracer

        tracer = Tracer(self.module_cache)
        traces: list[Trace] = []
        for module, tests in self.tests.items():
            traces += tracer.trace_module(module, tests)
        return traces

    def launches(self, trace: "Trace") -> list["Launch"]:
        """Return the calls of a trace that start an engine, a server, a command or ranks."""
        if trace not in self._launches:
            from cardlane.checks.analysis.launches import find_launches

            self._launches[trace] = find_launches(trace, self.project.check.launchers)
        return self._launches[trace]

    @functools.cached_property
    def ci(self) -> "CiReader":
        """The reader of the project's workflows, scripts and test lists."""
        from cardlane.checks.ci.walker import CiReader

        return CiReader(self.layout, self.documents)
