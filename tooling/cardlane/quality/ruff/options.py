"""Combine the options for ruff that come from a hook, from the user and from cardlane."""

import json
from collections.abc import Iterable, Sequence

from cardlane.errors import UsageError
from cardlane.quality.arguments import RUFF_SYNTAX, Argument, read_arguments

# These options of `ruff check` hide its findings or write to files.
REFUSED_OPTIONS = (
    "--add-ignore",
    "--add-noqa",
    "--diff",
    "--exit-zero",
    "--fix",
    "--fix-only",
    "--output-file",
    "--show-files",
    "--show-settings",
    "--silent",
    "--statistics",
    "--watch",
    "-e",
    "-o",
    "-s",
    "-w",
)
# cardlane sets these itself, and ruff refuses to get one twice.
MANAGED_OPTIONS = ("--cache-dir", "--force-exclude", "--no-cache", "--no-force-exclude", "--output-format", "-n")
# cardlane decides whether ruff writes files, and what it prints.
IGNORED_IN_HOOKS = (
    *REFUSED_OPTIONS,
    *MANAGED_OPTIONS,
    "--check",
    "--color",
    "--exit-non-zero-on-fix",
    "--exit-non-zero-on-format",
    "--no-fix",
    "--no-fix-only",
    "--no-show-fixes",
    "--no-unsafe-fixes",
    "--quiet",
    "--show-fixes",
    "--show-source",
    "--unsafe-fixes",
    "--verbose",
    "-q",
    "-v",
)
# These mean the same to `ruff check` and to `ruff format`.
SHARED_OPTIONS = ("--config", "--exclude", "--extend-exclude", "--isolated", "--line-length", "--target-version")


def read_user_options(command: str, words: Sequence[str]) -> list[Argument]:
    """Return those of the user's options for `ruff check` that apply to a command. Some are refused."""
    arguments = []
    for argument in read_arguments(words, RUFF_SYNTAX):
        if argument.option in REFUSED_OPTIONS:
            problem = f"{argument.words[0]} would hide ruff's findings or write to files."
            raise UsageError(problem, "Run ruff itself for that.")
        if argument.option not in MANAGED_OPTIONS:
            arguments.append(argument)
    if command == "format":
        return select_shared(arguments)
    return arguments


def select_shared(arguments: Iterable[Argument]) -> list[Argument]:
    """Return the arguments that both of ruff's commands take."""
    shared = []
    for argument in arguments:
        if argument.option == "--extend-exclude":
            # Only late releases of `ruff format` have this option, but all have the setting.
            setting = f"extend-exclude={json.dumps(','.join(argument.values).split(','), ensure_ascii=False)}"
            shared.append(Argument(("--config", setting), "--config", (setting,)))
        elif argument.option in SHARED_OPTIONS:
            shared.append(argument)
    return shared


def combine_options(of_hook: Sequence[Argument], of_user: Sequence[Argument], own_words: Sequence[str]) -> list[str]:
    """Return the words of all options. Where two of the three lists have the same setting, the later one wins."""
    combined: list[Argument] = []
    for arguments in (of_hook, of_user, list(read_arguments(own_words, RUFF_SYNTAX))):
        replaced = {name_setting(argument) for argument in arguments if "extend-" not in name_setting(argument)}
        combined = [argument for argument in combined if name_setting(argument) not in replaced]
        combined += arguments
    return [word for argument in combined for word in argument.words]


def name_setting(argument: Argument) -> str:
    """Name what an option sets. `--config` takes a file, or one setting as `KEY = VALUE`."""
    key, equals, _ = "".join(argument.values).partition("=")
    if argument.option == "--config" and equals:
        return key.strip()
    return argument.option or argument.words[0]
