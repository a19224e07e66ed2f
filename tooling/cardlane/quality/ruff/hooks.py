"""Read the project's own pre-commit hooks for ruff: which files each one takes, and with which options."""

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cardlane.config import Project
from cardlane.errors import UsageError
from cardlane.pythons.hook_config import Hook, HookConfig, read_hook_config
from cardlane.quality.arguments import RUFF_SYNTAX, Argument, read_arguments
from cardlane.quality.hook_files import FileFilter, identify, read_file_filter
from cardlane.quality.ruff.hook_calls import RuffCall, is_ruff_alone, list_ruff_calls, list_shell_calls
from cardlane.quality.ruff.options import IGNORED_IN_HOOKS, name_setting, select_shared

COMMANDS = ("check", "format")
# The `types_or` in the manifest of ruff's hooks.
DEFAULT_TYPES = ("python", "pyi", "jupyter")
FIRST_RELEASE_WITH_NOTEBOOKS = (0, 6)
# ruff can read no file without one of these types.
READABLE_TYPES = (*DEFAULT_TYPES, "markdown", "pyproject")
# With one of these, a finding without a fix doesn't fail the hook.
LENIENT_OPTIONS = ("--exit-zero", "-e", "--fix-only", "--diff")
FIXING_OPTIONS = ("--fix", "--fix-only", "--diff")


@dataclass(frozen=True)
class RuffHook:
    """One call of `ruff check` or `ruff format` among the project's hooks."""

    command: str
    # The folder that pre-commit runs it in.
    top: Path
    options: Sequence[Argument]
    # None if pre-commit passes no files.
    file_filter: FileFilter | None
    # The files and folders that its arguments name.
    paths: Sequence[Path]
    is_lenient: bool = False
    fixes: bool = False
    # True if the project has no hook for this command, and this one is made from a hook for the other command.
    is_borrowed: bool = False

    def takes(self, file: Path) -> bool:
        """Tell whether the hook gives ruff a file, or a folder above it. ruff's own exclude lists apply after that."""
        if any(file.is_relative_to(path) for path in self.paths):
            return True
        return self.file_filter is not None and self.file_filter.accepts(self.top, file)

    def takes_as_python(self, file: Path) -> bool:
        """Tell whether pre-commit passes a file to the hook, and holds it to be Python."""
        return self.file_filter is not None and self.file_filter.accepts(self.top, file) and "python" in identify(file)

    def select(self, targets: Sequence[Path], files: Sequence[Path]) -> list[Path]:
        """Return what the hook gives ruff of some files and folders. `files` are all the files in those `targets`."""
        selected = []
        for path in self.paths:
            selected += [target for target in targets if target.is_relative_to(path)]
            selected += [path for target in targets if path.is_relative_to(target)]
        if self.file_filter is not None:
            selected += [file for file in files if self.file_filter.accepts(self.top, file)]
        return list(dict.fromkeys(selected))

    def fails_on(self, *, has_safe_fix: bool) -> bool:
        """Tell whether a finding fails the hook. pre-commit fails each hook that changes a file."""
        return not self.is_lenient or (self.fixes and has_safe_fix)


def read_ruff_hooks(project: Project) -> list[RuffHook]:
    """Return the project's hooks for ruff. If there are any, there is at least one for each command."""
    config = read_hook_config(project)
    hooks = []
    calling_ruff = [hook for hook in config.hooks if is_ruff_alone(hook) or list_shell_calls(hook)]
    for hook in config.prefer_running(calling_ruff, project.lint.hook_stages):
        try:
            hooks += [_read_hook(config, hook, call) for call in list_ruff_calls(hook)]
        except ValueError as error:
            raise UsageError(f"{config.file}: cardlane can't read the hook {hook.id!r}: {error}") from None

    # A command without a hook of its own leaves alone the files that the other command's hooks leave alone.
    for command in COMMANDS:
        if not any(hook.command == command for hook in hooks):
            hooks += [_borrow_files(hook, command) for hook in hooks]
    return hooks


def has_own_hook(hooks: Sequence[RuffHook], command: str) -> bool:
    """Tell whether the project itself has a hook for one of ruff's commands."""
    return any(hook.command == command and not hook.is_borrowed for hook in hooks)


def _read_hook(config: HookConfig, hook: Hook, call: RuffCall) -> RuffHook:
    command = None
    options = []
    paths = []
    names = set()
    for argument in read_arguments(call.words, RUFF_SYNTAX):
        names.add(argument.option)
        if argument.option is None:
            (word,) = argument.words
            if command is None and word in COMMANDS:
                command = word
            else:
                paths.append(Path(os.path.normpath(config.top / word)))
        elif argument.option not in IGNORED_IN_HOOKS:
            options.append(_count_from(config.top, argument))

    file_filter = None
    if call.gets_files:
        file_filter = read_file_filter(config, hook, _find_default_types(hook), READABLE_TYPES)
    if file_filter is None and not paths:
        paths = [config.top]
    return RuffHook(
        command or "check",
        config.top,
        options,
        file_filter,
        paths,
        is_lenient=not names.isdisjoint(LENIENT_OPTIONS),
        fixes=not names.isdisjoint(FIXING_OPTIONS),
    )


def _count_from(top: Path, argument: Argument) -> Argument:
    """Make the path of a config file absolute, because cardlane runs ruff in the root."""
    if name_setting(argument) != "--config":
        return argument
    files = tuple(str(top / value) for value in argument.values)
    return Argument(("--config", *files), "--config", files)


def _find_default_types(hook: Hook) -> Sequence[str]:
    """Return the `types_or` of the hook's manifest. A local hook has none."""
    if hook.tool != "ruff" and "entry" in hook.settings:
        return ()
    if hook.version and tuple(map(int, hook.version.split("."))) < FIRST_RELEASE_WITH_NOTEBOOKS:
        return [name for name in DEFAULT_TYPES if name != "jupyter"]
    return DEFAULT_TYPES


def _borrow_files(hook: RuffHook, command: str) -> RuffHook:
    """Return a hook for another command, with the same files and the same config."""
    options = select_shared(hook.options)
    return dataclasses.replace(hook, command=command, options=options, is_lenient=False, is_borrowed=True)
