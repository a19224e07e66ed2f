"""Decide what one shell command means for the tests: what it runs, what it needs, and what it creates."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from cardlane.checks.ci import test_commands
from cardlane.checks.ci.reached_tests import ReachedTests
from cardlane.checks.ci.runner_calls import RunnerCallReader
from cardlane.checks.ci.shell_runner import ASSIGN
from cardlane.checks.ci.shell_state import Shell
from cardlane.checks.ci.targets import TargetRecorder
from cardlane.checks.files import folders_above, names_an_output
from cardlane.checks.layout import Layout
from cardlane.checks.values import HOLE, Location, Text, located
from cardlane.lanes.patterns import is_glob

# The file in which each of these programs finds its commands.
TASK_FILES = {"make": "Makefile", "tox": "tox.ini", "just": "justfile", "nox": "noxfile.py"}
SHELLS = ("bash", "sh", "source", ".")
# These programs run none of the files that they are given.
PASSIVE_PROGRAMS = frozenset(("echo", "printf", "sed", "grep", "rm", "git", "chmod", "mypy", "ruff"))
# These programs create their last operand.
COPYING_PROGRAMS = frozenset(("cp", "mv", "ln", "install", "rsync"))
# These programs create their operands or test whether they exist, so the project needn't have those files.
CREATING_PROGRAMS = COPYING_PROGRAMS | {"mkdir", "touch", "tee", "wget", "curl", "git", "[", "[[", "test"}
SEARCHING_PROGRAMS = ("find", "ls")

_MAY_MATTER = re.compile(r"[./]|test|nox|cardlane|make|tox|just")
_PYTHON = re.compile(r"python[\d.]*|torchrun")
_INLINE_SCRIPT_OPTION = re.compile(r"-\w*c")
# The index of the script in `bash -c SCRIPT`.
_INLINE_SCRIPT_INDEX = 2


@dataclass(frozen=True)
class ScriptCall:
    """A shell script that a command starts."""

    script: Text
    shell: Shell
    # None for a script that is a word of the command.
    file: str | None = None


class CommandReader:
    """Records the meaning of commands in the reached tests."""

    def __init__(self, layout: Layout, reach: ReachedTests, targets: TargetRecorder) -> None:
        self._files = layout.tree
        self._targets = targets
        self.runners = RunnerCallReader(layout, reach, targets)

    def read(self, words: list[Text], shell: Shell) -> Iterator[ScriptCall]:
        """Record what a command does, and yield the shell scripts that it starts."""
        program = words[0].rpartition("/")[2]
        if program in CREATING_PROGRAMS:
            _record_created_files(program, words[1:], shell)
        elif not _MAY_MATTER.search(" ".join(words)):
            return
        if program in PASSIVE_PROGRAMS:
            return

        task_file = TASK_FILES.get(program)
        if task_file and self._files.has_file(task_file):
            self._targets.mentioned_files.append(task_file)

        runner, arguments = test_commands.find_runner(words)
        # A program that is copied or linked doesn't run.
        if runner and program not in COPYING_PROGRAMS:
            # An earlier word may come from a variable, and then has the location of that variable.
            runner_word = words[-len(arguments) - 1]
            self.runners.read(runner, arguments, runner_word.place, shell)
        else:
            yield from self._read_other_command(program, words, shell)

    def _read_other_command(self, program: str, words: list[Text], shell: Shell) -> Iterator[ScriptCall]:
        # The nearest earlier word that is no option, such as `python` in `timeout 9 python -u run.py`.
        starter = ""
        previous = ""
        for index, word in enumerate(words):
            if starter in SHELLS and _INLINE_SCRIPT_OPTION.fullmatch(previous):
                child = shell.start_child()
                if index > _INLINE_SCRIPT_INDEX:
                    # Another program starts the shell, as `docker run` does, in a folder of its own choice.
                    child.folder = HOLE
                yield ScriptCall(word, child)
            elif _may_be_a_used_path(word, previous):
                if index == 0 or starter in SHELLS or _PYTHON.fullmatch(starter):
                    yield from self._read_started_file(word, words[index + 1 :], starter, shell)
                else:
                    self._read_path_argument(program, word, previous, shell)
                self._targets.record_mentions(word, next(folders_above(word.place.path)))

            if not word.startswith("-"):
                starter = word.rpartition("/")[2]
            previous = word

    def _read_started_file(self, word: Text, arguments: list[Text], starter: str, shell: Shell) -> Iterator[ScriptCall]:
        is_python = starter not in ("", *SHELLS)
        is_script = word.endswith(".py") or (word.endswith(".sh") and not is_python)
        path = self._targets.resolve(word, shell, must_exist=is_script and not word.startswith(("/", "~")))
        if path and not is_python and not path.endswith(".py") and self._files.has_file(path):
            child = shell.start_child()
            child.set_arguments(arguments)
            yield ScriptCall(located(self._files.text(path), Location(path, 1)), child, path)

    def _read_path_argument(self, program: str, word: Text, previous: str, shell: Shell) -> None:
        if program in SEARCHING_PROGRAMS or (program == ASSIGN and is_glob(word)):
            self._targets.record_search(word, shell)
        elif previous.startswith("-") and names_an_output(previous):
            shell.record_created(word)
        elif program != ASSIGN and self._targets.is_test_source(word):
            self._targets.resolve(word, shell)


def _record_created_files(program: str, arguments: list[Text], shell: Shell) -> None:
    operands = [word for word in arguments if not word.startswith("-")]
    if program in COPYING_PROGRAMS:
        operands = operands[-1:]
    for word in operands:
        if "://" in word:
            # A download or a clone gets the last part of its URL as its name.
            shell.record_created(posixpath.basename(word).removesuffix(".git"))
        else:
            shell.record_created(word)


def _may_be_a_used_path(word: str, previous: str) -> bool:
    if "/" not in word and "." not in word:
        return False
    return not word.startswith("--ignore") and not previous.startswith("--ignore")
