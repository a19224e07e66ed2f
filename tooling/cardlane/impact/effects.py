"""Say how one changed file can affect one job that has a complete record."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from cardlane.config import Project
from cardlane.impact.file_kinds import BuildInputs, can_compare_meaning, has_same_meaning, is_documentation
from cardlane.impact.imports import ImportJudge
from cardlane.impact.job_usage import JobUsage
from cardlane.impact.module_change import ModuleChange, compare_modules
from cardlane.impact.project_files import INIT_FILE, ProjectFiles
from cardlane.impact.work_tree import FileChange
from cardlane.lanes.patterns import is_covered

DOCTEST_PROMPT = b">>>"


class Effects:
    """Judges changes for the jobs of one project. It reads and compares a file once, and only if a job needs that."""

    def __init__(self, project: Project, files: ProjectFiles) -> None:
        self._project = project
        self._files = files
        self._build = BuildInputs(files)
        self._imports = ImportJudge(files)
        self._compare_module = functools.cache(self._compare_module_anew)
        self._has_same_meaning = functools.cache(_has_same_meaning)
        self._find_watchers = functools.cache(self._find_watchers_anew)
        self._has_known_effect = functools.cache(self._has_known_effect_anew)

    def find_reason(self, user: JobUsage, changes: Sequence[FileChange]) -> str | None:
        """Say why the job must run after these changes, or return None if none can affect it."""
        # Python files come last, because it takes time to compare them.
        for change in sorted(changes, key=lambda change: change.path.endswith(".py")):
            reason = next(self._list_reasons(user, change), None)
            if reason:
                return reason
        return None

    def _list_reasons(self, user: JobUsage, change: FileChange) -> Iterator[str]:
        path = change.path
        if change.is_added or change.is_deleted:
            yield from self._judge_presence(user, change)
        if path.endswith(".py") and not path.startswith("../"):
            reasons = self._judge_python_file(user, change)
        else:
            reasons = self._judge_other_file(user, change)
        yield from reasons

    def _judge_presence(self, user: JobUsage, change: FileChange) -> Iterator[str]:
        """Yield the reasons that come from a file being there or not, whatever is in it."""
        path = change.path
        # The folder of a new file may be new too.
        for folder in PurePosixPath(path).parents:
            if str(folder) in user.listed and not change.was_untracked:
                yield f"it lists the folder {folder}, and {_describe(change)}"
        if not path.endswith(".py"):
            return
        if user.job.pick_own_files([path]):
            yield f"it may collect tests from a file, and {_describe(change)}"
        module = self._files.name_module(path)
        if user.may_look_for(path, module):
            yield f"it may import {module}, and {_describe(change)}"
        package = path.removesuffix(INIT_FILE)
        if path.endswith(f"/{INIT_FILE}") and any(loaded.startswith(package) for loaded in user.functions):
            yield f"it imports from {package}, and {_describe(change)}"

    def _judge_other_file(self, user: JobUsage, change: FileChange) -> Iterator[str]:
        path = change.path
        if self._has_same_meaning(change):
            return
        if user.is_own_file(path):
            yield f"its own file {_describe(change)}"
        if path in user.read or path in user.functions:
            yield f"it reads a file, and {_describe(change)}"
        if user.job.lane.name in self._find_watchers(path):
            yield f"its lane watches a path, and {_describe(change)}"
        if user.job.pick_own_files([path]) and self._has_doctest(change):
            yield f"it may collect doctests from a file, and {_describe(change)}"
        if not (self._has_known_effect(path) or change.was_untracked):
            yield f"{_describe(change)}, and no record shows what that affects"

    def _judge_python_file(self, user: JobUsage, change: FileChange) -> Iterator[str]:
        path = change.path
        is_loaded = path in user.functions
        if ((is_loaded and user.runs_doctests) or user.job.pick_own_files([path])) and self._has_doctest(change):
            yield f"it may collect doctests from a file, and {_describe(change)}"
        for reason in self._list_reasons_for_any_code(user, change):
            if not self._compare_module(change).is_empty:
                yield reason
        if is_loaded:
            yield from self._judge_loaded_module(user, path, self._compare_module(change))

    def _list_reasons_for_any_code(self, user: JobUsage, change: FileChange) -> Iterator[str]:
        """Yield the reasons that hold whichever code of a Python file has changed."""
        path = change.path
        if user.is_own_file(path):
            yield f"its own file {_describe(change)}"
        if path in user.read:
            yield f"it reads a file as text, and {_describe(change)}"
        if path in user.functions and user.functions[path] is None:
            yield f"it imports a file that coverage didn't measure, and {_describe(change)}"
        if user.job.lane.name in self._find_watchers(path):
            yield f"its lane watches a path, and {_describe(change)}"
        if self._has_known_effect(path) or change.was_untracked:
            return
        if self._build.is_named_by_prepare(path, user.job.lane):
            yield f"its lane's `prepare` may run a file, and {_describe(change)}"
        is_generator = path not in user.functions and self._build.lies_among_native_code(path)
        if is_generator or self._build.is_named_by_build(path):
            yield f"the build may run a file, and {_describe(change)}"

    def _judge_loaded_module(self, user: JobUsage, path: str, change: ModuleChange) -> Iterator[str]:
        for function in sorted(change.functions.intersection(user.functions[path] or ())):
            yield f"it ran {path}::{function}, which has changed"
        if change.for_every_importer:
            yield f"it imports {path}, which has a change to {change.for_every_importer}"
        risky_import = self._imports.find_risky_import(self._files.name_module(path), change, user)
        if risky_import:
            yield f"it imports {path}, which has a change to its import of {risky_import}"
        module = self._files.name_module(path).rpartition(".")[2]
        for name in sorted(change.names):
            is_plain_import = name in change.new_imported_names and not path.endswith(INIT_FILE)
            if is_plain_import and not user.may_take_from(module, name):
                continue
            if user.may_use_name(module, name):
                yield f"it may use {path}::{name}, which has changed"
        for name in sorted(change.removed_names):
            if user.needs_name(module, name, is_defined_there=name in change.own_names):
                yield f"it may import {path}::{name}, which is gone"
        for function in sorted(change.signatures):
            if user.may_use_parameters(function):
                yield f"it may call {path}::{function}, which takes other parameters"
        for function in sorted(change.functions):
            if user.may_read_source(module, function):
                yield f"it may read the source of {path}::{function}, which has changed"

    def _compare_module_anew(self, change: FileChange) -> ModuleChange:
        if change.read_versions is None:
            return ModuleChange("the file as a whole")
        return compare_modules(*change.read_versions(), self._files.name_module(change.path), change.path)

    def _has_doctest(self, change: FileChange) -> bool:
        file = self._project.root / change.path
        return file.suffix in (".py", ".md", ".rst") and file.is_file() and DOCTEST_PROMPT in file.read_bytes()

    def _find_watchers_anew(self, path: str) -> set[str]:
        lanes = self._project.lanes.values()
        return {lane.name for lane in lanes if is_covered(path, lane.watch)}

    def _has_known_effect_anew(self, path: str) -> bool:
        """Tell whether a file is documentation, or the project has declared which lanes it matters to."""
        is_declared = bool(self._find_watchers(path)) or is_covered(path, self._project.changes.ignore)
        return is_declared or is_documentation(path)


def _has_same_meaning(change: FileChange) -> bool:
    if change.read_versions is None or not can_compare_meaning(change.path):
        return False
    return has_same_meaning(change.path, *change.read_versions())


def _describe(change: FileChange) -> str:
    if change.is_added:
        return f"{change.path} is new"
    if change.is_deleted:
        return f"{change.path} is gone"
    return f"{change.path} has changed"
