"""Find the paths among a tool's arguments, and choose the files that a command works on."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from cardlane.config import Project
from cardlane.errors import UsageError
from cardlane.git import Repository
from cardlane.node_id import NodeId
from cardlane.quality.arguments import RUFF_SYNTAX, Syntax, read_arguments
from cardlane.quality.ruff.client import Ruff

RUFF_PATH_OPTIONS = RUFF_SYNTAX


def split_paths(args: Sequence[str], syntax: Syntax) -> tuple[list[str], list[str]]:
    """Split the arguments for ruff or mypy into the paths and the options.

    The paths are made absolute, because the user counts them from the current folder and the tool runs in the root.
    So are the values of options that name an existing file or folder.
    """
    paths = []
    options: list[str] = []
    follows_flag = False
    for argument in read_arguments(args, syntax):
        if argument.option is None:
            (word,) = argument.words
            if word.startswith("@") and not os.path.exists(word):
                # Both tools read more arguments from such a file.
                options.append("@" + os.path.abspath(word[1:]))
            elif path := _resolve_path(word, may_be_value=follows_flag):
                paths.append(path)
            else:
                options.append(word)
        elif argument.option in (*syntax.path_options, *syntax.pair_options):
            options.append(argument.option)
            options += [_resolve_path(value, may_be_value=True) or value for value in argument.values]
        else:
            options += argument.words
        # A later release of the tool may have more options that take a value.
        follows_flag = argument.option is not None and not argument.values and "=" not in argument.words[0]
    return paths, options


def split_pytest_paths(args: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split the arguments for pytest, as `split_paths` does for the other tools. A node id counts as a path."""
    # Imported late, because the hooks load this module and must start fast.
    from cardlane.lanes.pytest_args import PATH_OPTIONS, read_pytest_args

    # `--deselect` isn't among these, because pytest compares its value with node ids, as text.
    path_options = {*PATH_OPTIONS, "--ignore"}
    paths = []
    options: list[str] = []
    follows_flag = False
    for argument in read_pytest_args(args):
        if argument.option is None:
            (word,) = argument.words
            path = _resolve_path(word, may_be_value=follows_flag)
            if path is None:
                options.append(word)
            else:
                paths.append(path)
        elif argument.option in path_options and len(argument.words) == 2:
            option, value = argument.words
            options += [option, _resolve_path(value, may_be_value=True) or value]
        else:
            options += argument.words
        follows_flag = argument.value is None
    return paths, options


def _resolve_path(arg: str, *, may_be_value: bool) -> str | None:
    """Make a path or a node id absolute. Return None for an argument that is neither.

    A path that doesn't exist is a mistake, unless the argument may be the value of the option before it.
    """
    node_id = NodeId.parse(arg)
    if arg.startswith("-") or not node_id.path:
        return None
    if os.path.exists(node_id.path):
        return str(node_id.with_path(os.path.abspath(node_id.path)))
    if may_be_value:
        return None
    raise UsageError(f"{node_id.path} doesn't exist. Paths are relative to the current folder, {os.getcwd()}.")


def relative_to_root(project: Project, paths: Sequence[str]) -> list[str]:
    """Make paths relative to the root. No path at all stands for the whole project."""
    if not paths:
        return ["."]
    return [Path(os.path.relpath(path, project.root)).as_posix() for path in paths]


def select_files_under(files: Iterable[str], paths: Sequence[str]) -> list[str]:
    """Return those files that are one of the paths, or are inside one."""
    return [file for file in files if is_under_any(file, paths)]


def is_under_any(file: str | Path, paths: Iterable[str | Path]) -> bool:
    """Tell whether a file is one of the paths, or is inside one."""
    return any(Path(file).is_relative_to(path) for path in paths)


def choose_ruff_paths(project: Project, ruff: Ruff, named_paths: Sequence[str], since: str | None) -> list[str]:
    """Return the paths that `lint` and `format` give to ruff, relative to the root.

    The list is empty only if no file for ruff has changed since `since`.
    """
    paths = relative_to_root(project, named_paths)
    if since is None:
        return paths
    suffixes = ruff.find_suffixes()
    changed_files = Repository(project.root).changed_since(since)
    return [file for file in select_files_under(changed_files, paths) if file.endswith(suffixes)]
