"""Tell whether a module can gain or lose an import with no effect on a job that never uses the imported name."""

import functools
import importlib.util
from collections.abc import Mapping, Sequence, Set

from cardlane.impact.job_usage import JobUsage
from cardlane.impact.module_change import ModuleChange
from cardlane.impact.outline import Action, Binding, Load, Step, is_in_standard_library, list_bound_names, read_outline
from cardlane.impact.plain_code import is_definition
from cardlane.impact.project_files import ProjectFiles


class ImportJudge:
    """An import can fail, and it can run a module, whose effects may also depend on the order of imports."""

    def __init__(self, files: ProjectFiles) -> None:
        self._files = files
        self._read_steps = functools.cache(self._read_steps_anew)

    def find_risky_import(self, importer: str, change: ModuleChange, user: JobUsage) -> str | None:
        """Name an import that may matter to a job, among those that the module `importer` has gained or lost."""
        settled = set()
        for module, earlier in change.changed_modules.items():
            # An earlier import has run the module to its end, unless a cycle leads back to the importer.
            reached = _follow_loads(earlier, user.loads, importer)
            if module in reached and importer not in reached:
                settled.add(module)

        for dotted in sorted(change.added_imports | change.removed_imports):
            if dotted in settled:
                continue
            if not self._runs_no_module(dotted, change, settled):
                return dotted
            if dotted in change.added_imports and not self._is_there(dotted, change, settled, user):
                return dotted
        return None

    def _runs_no_module(self, dotted: str, change: ModuleChange, settled: Set[str]) -> bool:
        """Tell whether the import only takes a name from a module that both versions have loaded by then."""
        if is_in_standard_library(dotted):
            return True
        module = dotted.rpartition(".")[0]
        if dotted in change.changed_modules or (module not in change.kept_imports and module not in settled):
            return False
        # A library's submodule may pass for a name here. One that is imported for its effects is never used.
        return self._files.find_module(dotted) is None and dotted not in change.unused_imports

    def _is_there(self, dotted: str, change: ModuleChange, settled: Set[str], user: JobUsage) -> bool:
        module, _, name = dotted.rpartition(".")
        path = self._files.find_module(module)
        if path and module in settled:
            return any(name in _list_surely_bound(step) for step in self._read_steps(path))
        if path:
            return self._is_bound_in_time(path, name, _list_names_from(module, change.kept_imports))
        if not module and is_in_standard_library(dotted):
            return importlib.util.find_spec(dotted) is not None
        return dotted in user.working_imports

    def _is_bound_in_time(self, path: str, name: str, working_names: Set[str]) -> bool:
        """Tell whether a file surely has a name at any moment at which it has these others.

        In a cycle of imports, a module is seen as it was at one of its own imports.
        """
        missing = set(working_names)
        if not missing:
            return False
        for step in self._read_steps(path):
            bound = _list_surely_bound(step)
            if name in bound:
                return True
            if not missing and _may_import(step):
                return False
            missing -= bound
        return False

    def _read_steps_anew(self, path: str) -> list[Step]:
        try:
            return read_outline((self._files.root / path).read_bytes(), self._files.name_module(path), path).steps
        except (OSError, SyntaxError):
            return []


def _follow_loads(first: Set[str], loads: Mapping[str, Sequence[str]], importer: str) -> set[str]:
    """Return the modules that are imported with these. The packages above the importer are running already."""
    reached: set[str] = set()
    waiting = list(first)
    while waiting:
        module = waiting.pop()
        if module and module not in reached and not importer.startswith(f"{module}."):
            reached.add(module)
            waiting += [*loads.get(module, ()), module.rpartition(".")[0]]
    return reached


def _list_names_from(module: str, imports: Set[str]) -> set[str]:
    return {dotted.rpartition(".")[2] for dotted in imports if dotted.rpartition(".")[0] == module}


def _list_surely_bound(step: Step) -> set[str]:
    if isinstance(step, Binding):
        return {step.name}
    if isinstance(step, Action) and is_definition(step.node):
        return set(list_bound_names(step.node))
    return set()


def _may_import(step: Step) -> bool:
    if isinstance(step, Load):
        return not is_in_standard_library(step.module)
    return isinstance(step, Action) and not is_definition(step.node)
