"""Find the paths among the arguments for ruff, mypy and pytest."""

import itertools
import os
import re
from collections.abc import Callable, Collection, Sequence

from cardlane.config.argument_files import expand_argument_files
from cardlane.errors import UsageError
from cardlane.node_id import NodeId
from cardlane.quality.arguments import Syntax, read_arguments

# The commonest flags. To ask pytest about them would cost a start of pytest.
_PYTEST_FLAG = re.compile(r"-[xvsql]+|--(lf|ff|sw|pdb|exitfirst|verbose|quiet)")


def split_paths(args: Sequence[str], syntax: Syntax) -> tuple[list[str], list[str]]:
    """Split the arguments for ruff or mypy into the paths and the options.

    The paths are made absolute, because the user counts them from the current folder and the tool runs in the root.
    So are the values of options that name an existing file or folder.
    """
    paths = []
    options: list[str] = []
    follows_flag = False
    for argument in read_arguments(expand_argument_files(args), syntax):
        if argument.option is None:
            (word,) = argument.words
            if path := _resolve_path(word, may_be_value=follows_flag):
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


def split_pytest_paths(
    args: Sequence[str], ask_value_options: Callable[[list[str]], Collection[str]] | None = None
) -> tuple[list[str], list[str]]:
    """Split the arguments for pytest, as `split_paths` does for the other tools. A node id counts as a path.

    Plugins and conftests add options. If a path follows one of those, `ask_value_options` gets the paths, and returns
    the options that take a value.
    """
    # Imported late, because the hooks load this module and must start fast.
    from cardlane.lanes.pytest_args import PATH_OPTIONS, read_pytest_args

    args = expand_argument_files(args)
    value_options: Collection[str] = ()
    if ask_value_options is not None:
        arguments = list(read_pytest_args(args))
        words = [argument for argument in arguments if argument.option is None]
        existing = {word: path for word in words if (path := _resolve_path(word.words[0], may_be_value=True))}
        for previous, argument in itertools.pairwise(arguments):
            if argument in existing and previous.value is None and not _PYTEST_FLAG.fullmatch(previous.words[0]):
                value_options = ask_value_options(list(existing.values()))
                break

    # `--deselect` isn't among these, because pytest compares its value with node ids, as text.
    path_options = {*PATH_OPTIONS, "--ignore", "--cov-config"}
    paths = []
    options: list[str] = []
    follows_flag = False
    for argument in read_pytest_args(args, value_options):
        if argument.option is None:
            (word,) = argument.words
            if "--pyargs" in args and not os.path.exists(NodeId.parse(word).path):
                paths.append(word)
            elif path := _resolve_path(word, may_be_value=follows_flag):
                paths.append(path)
            else:
                options.append(word)
        elif argument.option in path_options and argument.value:
            value = _resolve_path(argument.value, may_be_value=True) or argument.value
            *option, last_word = argument.words
            options += [*option, last_word.removesuffix(argument.value) + value]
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
