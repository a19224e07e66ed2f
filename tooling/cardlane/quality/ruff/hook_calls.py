"""Find the calls of ruff in a pre-commit hook."""

import itertools
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from cardlane.pythons.hook_config import Hook

COMMAND_BY_HOOK_ID = {"ruff": "check", "ruff-check": "check", "ruff-format": "format"}
# In a shell's script, these stand for the files that pre-commit passes.
FILE_PLACEHOLDERS = ("$@", "${@}", "$*", "$0")
COMMAND_SEPARATORS = ("&&", "||", ";")

# The start of a local hook's `entry`, as in `uv run --frozen ruff check`.
_RUNNERS = "uvx?|poetry|pdm|pipenv|pipx|pixi|hatch|rye|conda|mise|env|python[0-9.]*"
_LAUNCHER = rf"(?:\S*/)?(?:{_RUNNERS})\s+(?:[^\s'\"]+\s+)*?"
_RUFF_CALL = re.compile(rf"^\s*(?:{_LAUNCHER})?(?:\S*/)?ruff(?:@\S+)?(?=\s+(?:check|format|-)|\s*$)")
_SHELL_CALL = re.compile(r"\s*(?:\S*/)?(?:ba|z)?sh\s+-[a-z]*c\s+(?P<script>'[^']*'|\"(?:[^\"\\]|\\.)*\")", re.DOTALL)
# What only a running shell can tell: variables, other commands' output, globs, pipes and redirections.
_NEEDS_A_SHELL = re.compile(r"[$`*?|<>()]")


@dataclass(frozen=True)
class RuffCall:
    """One call of ruff."""

    # The words after `ruff`.
    words: Sequence[str]
    # Whether the files that pre-commit passes to the hook reach ruff.
    gets_files: bool = True


def is_ruff_alone(hook: Hook) -> bool:
    """Tell whether a hook starts ruff and nothing else."""
    if "entry" in hook.settings:
        return _RUFF_CALL.match(str(hook.settings["entry"])) is not None
    return hook.id in COMMAND_BY_HOOK_ID


def list_ruff_calls(hook: Hook) -> list[RuffCall]:
    """List a hook's calls of ruff. Raise ValueError if its `entry` has a quote that isn't closed."""
    if not is_ruff_alone(hook):
        return list_shell_calls(hook)
    if "entry" in hook.settings:
        return [RuffCall([*_split_after_ruff(str(hook.settings["entry"])), *hook.words("args")])]
    return [RuffCall([COMMAND_BY_HOOK_ID[hook.id], *hook.words("args")])]


def list_shell_calls(hook: Hook) -> list[RuffCall]:
    """List the calls in an `entry` such as `bash -c 'ruff format "$@"' --`, as far as its text alone tells them."""
    calls = []
    for words in _list_shell_commands(str(hook.settings.get("entry", ""))):
        if words[0] == "cd":
            # The paths of the later commands count from another folder.
            break
        own_words = [word for word in words if word not in FILE_PLACEHOLDERS]
        command = shlex.join(own_words)
        if not _RUFF_CALL.match(command) or _NEEDS_A_SHELL.search(command):
            continue
        if own_words == words:
            calls.append(RuffCall(_split_after_ruff(command), gets_files=False))
        else:
            calls.append(RuffCall([*_split_after_ruff(command), *hook.words("args")]))
    return calls


def _list_shell_commands(entry: str) -> list[list[str]]:
    shell_call = _SHELL_CALL.match(entry)
    if shell_call is None:
        return []
    (script,) = shlex.split(shell_call["script"])
    lexer = shlex.shlex(script.replace("\n", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        # The shell may still understand it. It then counts as one of the other hooks.
        return []
    groups = itertools.groupby(words, key=lambda word: word in COMMAND_SEPARATORS)
    return [list(group) for is_separator, group in groups if not is_separator]


def _split_after_ruff(command: str) -> list[str]:
    return shlex.split(_RUFF_CALL.sub("", command))
