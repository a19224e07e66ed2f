"""Tell whether a module can gain or lose an import with no effect on a job that never uses the imported name."""

import functools
from collections.abc import Set

from cardlane.impact.module_change import ModuleChange
from cardlane.impact.outline import Action, Binding, is_in_standard_library, list_bound_names, read_outline
from cardlane.impact.plain_code import is_definition
from cardlane.impact.project_files import ProjectFiles


class ImportJudge:
    """An import can fail, and it can run a module, whose effects may also depend on the order of imports."""

    def __init__(self, files: ProjectFiles) -> None:
        self._files = files
        self._list_defined = functools.cache(self._list_defined_anew)

    def find_risky_import(self, change: ModuleChange, working_imports: Set[str]) -> str | None:
        """Name an import that may matter. `working_imports` are those that have worked in the job."""
        for dotted in sorted(change.added_imports):
            if not self._runs_no_module(dotted, change) or not self._is_there(dotted, working_imports):
                return dotted
        for dotted in sorted(change.removed_imports):
            if not self._runs_no_module(dotted, change):
                return dotted
        return None

    def _runs_no_module(self, dotted: str, change: ModuleChange) -> bool:
        """Tell whether the import only takes a name from a module that both versions import."""
        if is_in_standard_library(dotted):
            return True
        module = dotted.rpartition(".")[0]
        if dotted in change.changed_modules or module not in change.kept_modules:
            return False
        # A library's submodule may pass for a name here. One that is imported for its effects is never used.
        return self._files.find_module(dotted) is None and dotted not in change.unused_imports

    def _is_there(self, dotted: str, working_imports: Set[str]) -> bool:
        module, _, name = dotted.rpartition(".")
        path = self._files.find_module(module)
        if path:
            return name in self._list_defined(path)
        return dotted in working_imports or (not module and is_in_standard_library(dotted))

    def _list_defined_anew(self, path: str) -> set[str]:
        """List the names that today's version of a file binds under no condition."""
        try:
            outline = read_outline((self._files.root / path).read_bytes(), self._files.name_module(path), path)
        except (OSError, SyntaxError):
            return set()
        defined = set()
        for step in outline.steps:
            if isinstance(step, Binding):
                defined.add(step.name)
            elif isinstance(step, Action) and is_definition(step.node):
                defined.update(list_bound_names(step.node))
        return defined
