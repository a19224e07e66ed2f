"""Find out how a project's workflows, hooks and scripts call mypy. `checks.ci` reads them, and nothing is run."""

import contextlib
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cardlane.adopt.init.inventory import Inventory
from cardlane.checks.ci.expressions import BLANK
from cardlane.checks.ci.shell_lexer import PastLimitError, split_commands
from cardlane.checks.ci.shell_parser import parse_script
from cardlane.checks.ci.shell_runner import MOST_WORDS, ExpandedCommand, follow_script
from cardlane.checks.ci.shell_state import Shell
from cardlane.checks.ci.workflows import ACTION_FILES, Step, Workflows
from cardlane.checks.ci.workspace import WORKSPACE
from cardlane.checks.documents import SUFFIXES, sequence
from cardlane.checks.values import HOLE, Location, Text, located, with_location_of
from cardlane.quality.arguments import MYPY_SYNTAX

SEARCH_PATHS = ("PYTHONPATH", "MYPYPATH")
VERSION_OPTION = "--python-version"
VALUE_OPTIONS = MYPY_SYNTAX.value_options

# Matches the words before `mypy`, each with a space after it. An unknown word may be `$PYTHON`.
_LAUNCHER = re.compile(rf"(((\S*/)?python[0-9.]*|{HOLE}|-m|exec|uvx|(uv|poetry|pdm|pipenv) run( --[\w=-]+)*) )*")
_VERSION = re.compile(r"(?<![\w.])3\.[0-9]{1,2}(?![\w.])")


@dataclass(frozen=True)
class MypyCall:
    file: str
    options: tuple[str, ...]
    targets: tuple[str, ...]
    versions: tuple[str, ...]
    env: Mapping[str, str]


class _Argument(NamedTuple):
    text: str
    is_from_variable: bool


def find_mypy_calls(inventory: Inventory) -> list[MypyCall]:
    """Return the calls in workflows and hooks, and in the scripts that those start.

    If there are none, return the calls in all scripts.
    """
    finder = _CallFinder(inventory)
    calls = finder.find_in_steps(_find_steps(inventory))
    if calls:
        return calls
    return finder.find_in_steps([Step(script) for script in finder.scripts.values()])


def _find_steps(inventory: Inventory) -> list[Step]:
    """Return the steps of workflows and pre-commit's local hooks, in the order in which they are written."""
    steps = []
    for _, table in inventory.ci_tables:
        entry = table.get("entry")
        if isinstance(entry, Text):
            arguments = shlex.join(map(str, sequence(table.get("args"))))
            steps.append(Step(with_location_of(entry, f"{entry} {arguments}")))

    workflows = Workflows(inventory.files, inventory.documents)
    for path in workflows.find_entry_points():
        steps += workflows.expand(path)
    for path in inventory.ci_files:
        if not path.endswith(SUFFIXES) or path in workflows.paths or path in workflows.opened_actions:
            continue
        if posixpath.basename(path) in ACTION_FILES:
            steps += workflows.expand_action(path)
        else:
            # Other CI systems, such as GitCode, have workflows of the same form in other folders.
            steps += workflows.expand(path)
    return sorted(steps, key=lambda step: step.script.place)


class _CallFinder:
    def __init__(self, inventory: Inventory) -> None:
        self._files = inventory.files
        # The shell scripts and Makefiles that contain the word `mypy`.
        self.scripts: dict[str, Text] = {}
        for path in inventory.ci_files:
            if path.endswith((".sh", "Makefile")) and "mypy" in self._files.text(path):
                self.scripts[path] = located(self._files.text(path), Location(path, 1))
        self._words_left = MOST_WORDS

    def find_in_steps(self, steps: Sequence[Step]) -> list[MypyCall]:
        self._words_left = MOST_WORDS
        calls = []
        for step in steps:
            if "mypy" not in step.script and not any(path in step.script for path in self.scripts):
                continue
            # `cardlane check` reports a script that is past a limit.
            with contextlib.suppress(PastLimitError):
                for call in self._find_in_step(step):
                    # The rows of a matrix repeat a call.
                    if call not in calls:
                        calls.append(call)
        return calls

    def _find_in_step(self, step: Step) -> Iterator[MypyCall]:
        step_versions = _find_versions(step)
        shell = step.start_shell()
        for command in self._follow(step.script, shell):
            if _calls_mypy(command.words):
                yield self._read_call(step.script.place.path, command, shell, step_versions)
                continue
            for path in self.scripts:
                if any(path in word for word in command.words):
                    # The script gets no arguments, because `$1` can't stand for each value of a loop's variable.
                    yield from self._find_in_script(path, shell.start_child(), step_versions)

    def _find_in_script(self, path: str, shell: Shell, step_versions: list[str]) -> Iterator[MypyCall]:
        for command in self._follow(self.scripts[path], shell):
            if _calls_mypy(command.words):
                yield self._read_call(path, command, shell, step_versions)

    def _follow(self, script: Text, shell: Shell) -> Iterator[ExpandedCommand]:
        """Yield a script's commands, until the limit on words is reached."""
        text = script.replace("$(pwd)", "${PWD}")
        # In a Makefile, `@` only keeps the command from being printed.
        text = text.replace("\n\t@", "\n\t")
        for command in follow_script(parse_script(text), script.place, shell):
            self._words_left -= command.size
            if self._words_left < 0:
                return
            yield command

    def _read_call(self, file: str, command: ExpandedCommand, shell: Shell, step_versions: list[str]) -> MypyCall:
        options: list[str] = []
        targets: list[str] = []
        versions: list[str] = []
        previous = ""
        for word, is_from_variable in _find_arguments(command, shell):
            if VERSION_OPTION in (previous, word.partition("=")[0]):
                if is_from_variable and step_versions:
                    versions += step_versions
                else:
                    versions += _VERSION.findall(word)
            elif HOLE in word or (is_from_variable and _VERSION.fullmatch(word)):
                # An option is of no use without its value.
                if previous in VALUE_OPTIONS:
                    options = options[:-1]
            elif previous not in VALUE_OPTIONS and self._files.exists(posixpath.normpath(word)):
                targets.append(posixpath.normpath(word))
            else:
                options.append(word)
            previous = word

        return MypyCall(
            file=file,
            options=tuple(options),
            targets=tuple(targets),
            versions=tuple(dict.fromkeys(versions)),
            env=_find_search_paths(shell),
        )


def _calls_mypy(words: Sequence[str]) -> bool:
    if "mypy" not in words or "--version" in words:
        return False
    launcher = "".join(f"{word} " for word in words[: words.index("mypy")])
    return _LAUNCHER.fullmatch(launcher) is not None


def _find_arguments(command: ExpandedCommand, shell: Shell) -> list[_Argument]:
    """Return the words after `mypy`. A variable stands for all its values, except as the value of an option."""
    arguments: list[_Argument] = []
    previous = ""
    for word in command.written:
        values = [_from_root(value.replace(BLANK, HOLE)) for value in shell.expand(word, command.words[0].place)]
        if previous == VERSION_OPTION:
            values = [" ".join(values)]
        elif previous in VALUE_OPTIONS and len(values) != 1:
            values = [HOLE]
        for value in values:
            arguments.append(_Argument(value, is_from_variable="$" in word.text or HOLE in value))
            previous = value

    texts = [argument.text for argument in arguments]
    if "mypy" not in texts:
        return []
    return arguments[texts.index("mypy") + 1 :]


def _find_versions(step: Step) -> list[str]:
    """Return what a variable for the Python version may be: the versions in the step's script, or in its matrix."""
    written = [word.text for command in split_commands(step.script) for word in command]
    in_matrix = [str(value) for key, value in step.matrix_row.items() if "py" in key.lower()]
    return list(filter(_VERSION.fullmatch, written)) or list(filter(_VERSION.fullmatch, in_matrix))


def _find_search_paths(shell: Shell) -> dict[str, str]:
    """Return the variables that say where mypy finds modules, with only the folders that are inside the project."""
    env = {}
    for name in SEARCH_PATHS:
        folders = []
        for entry in ":".join(shell.get_values(name)).split(":"):
            folder = _from_root(entry).removeprefix("./")
            is_known = HOLE not in folder and BLANK not in folder
            if folder and is_known and not folder.startswith(("/", "~")):
                folders.append(folder)
        if folders:
            env[name] = ":".join(dict.fromkeys(folders))
    return env


def _from_root(text: str) -> str:
    return text.replace(WORKSPACE, ".")
