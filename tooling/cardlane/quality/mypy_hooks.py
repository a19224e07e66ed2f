"""Read the hooks from mirrors-mypy, for a project that calls mypy in no other way."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from cardlane.config import Project
from cardlane.git import Repository
from cardlane.pythons.hook_config import Hook, read_hook_config
from cardlane.quality.hook_files import read_file_filter
from cardlane.quality.mypy_config import mypy_config_names_files
from cardlane.quality.paths import is_under_any

# These two are from the manifest of mirrors-mypy.
DEFAULT_ARGS = ("--ignore-missing-imports", "--scripts-are-modules")
DEFAULT_TYPES = ("python", "pyi")


@dataclass(frozen=True)
class MypyHook:
    args: Sequence[str]
    # What pre-commit installs beside mypy. The hook sees no other package.
    packages: Sequence[str]
    # Relative to the root. None if pre-commit passes no files.
    files: Sequence[str] | None


def find_deciding_hooks(project: Project) -> list[Hook]:
    """Return the hooks from mirrors-mypy, unless cardlane's config or mypy's says what to check."""
    config = read_hook_config(project)
    if project.typecheck.targets or project.typecheck.tool.args or config.top != project.root:
        return []
    hooks = [hook for hook in config.hooks if hook.tool == "mypy" and "entry" not in hook.settings]
    if hooks and mypy_config_names_files(project):
        return []
    return config.prefer_running(hooks, project.lint.hook_stages)


def read_mypy_hook(project: Project, hook: Hook, named_paths: Sequence[str]) -> MypyHook:
    """Return a hook's call for all tracked files, or for the files at the named paths."""
    args: Sequence[str] = DEFAULT_ARGS
    if "args" in hook.settings:
        args = hook.words("args")
    packages = hook.words("additional_dependencies")
    file_filter = read_file_filter(read_hook_config(project), hook, DEFAULT_TYPES, DEFAULT_TYPES)
    if file_filter is None:
        return MypyHook(args, packages, None)

    repository = Repository(project.root)
    names = repository.names("ls-files")
    if named_paths:
        names = [name for name in names + repository.untracked() if is_under_any(project.root / name, named_paths)]
    files = [name for name in dict.fromkeys(names) if (project.root / name).is_file()]
    files = [name for name in files if file_filter.accepts(project.root, project.root / name)]
    # The dot keeps mypy from taking `-x.py` for an option.
    return MypyHook(args, packages, [os.path.join(os.curdir, name) for name in files])
