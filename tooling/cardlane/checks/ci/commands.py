"""Decide what one shell command means for the tests: what it runs, what it needs, and what it creates."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from cardlane.checks.ci import test_commands
from cardlane.checks.ci.expressions import BLANK
from cardlane.checks.ci.reached_tests import ReachedTests
from cardlane.checks.ci.shell_runner import ASSIGN
from cardlane.checks.ci.shell_state import Shell
from cardlane.checks.ci.targets import TargetRecorder
from cardlane.checks.ci.workspace import WORKSPACE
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
        self._layout = layout
        self._files = layout.tree
        self._reach = reach
        self._targets = targets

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
        if runner in ("nox", "cardlane"):
            self._read_sessions(runner, arguments, shell)
        elif runner:
            self._read_test_runner(runner, arguments, words[0].place, shell)
        else:
            yield from self._read_other_command(program, words, shell)

    def record_unit_tests(self, paths: Sequence[str]) -> None:
        """Record a run of the `unit` session on these paths, or on its own paths if there are none."""
        project = self._layout.project
        excluded = [entry for lane in project.lanes.values() for entry in lane.paths]
        excluded += test_commands.read_pytest_call(project.unit.tool.args).excluded
        for path in paths or project.unit.paths or self._layout.testpaths or ["."]:
            self._reach.add(path, tuple(excluded))

    def _read_sessions(self, runner: str, arguments: Sequence[str], shell: Shell) -> None:
        words = [word.replace(BLANK, HOLE) for word in arguments]
        for session in test_commands.find_planned_sessions(runner, words):
            shell.planned_lanes.update(test_commands.find_lanes(self._layout.project, session))
        for session in test_commands.find_sessions(runner, words):
            self._reach.lanes.update(test_commands.find_lanes(self._layout.project, session))
            if test_commands.may_be_session(session, "unit"):
                operands = test_commands.read_pytest_call(arguments).targets
                self.record_unit_tests(self._resolve_all(filter(self._is_path_of_session, operands), shell))

    def _is_path_of_session(self, word: str) -> bool:
        """Tell a path from the name of a session or a command."""
        return "/" in word or (word in self._files.folders and word != "unit")

    def _read_test_runner(self, runner: str, arguments: Sequence[str], location: Location, shell: Shell) -> None:
        call = test_commands.read_pytest_call(arguments)
        excluded = tuple(self._resolve_all(call.excluded, shell))

        targets = []
        has_unknown_target = False
        for word in call.targets:
            # unittest also takes the names of modules.
            target = self._targets.resolve(word, shell, must_exist=runner != "unittest")
            if target:
                targets.append(target)
            elif HOLE in word:
                has_unknown_target = True
        for word in call.possible_targets:
            target = self._targets.resolve(word, shell, must_exist=False)
            if target and (target in self._files.folders or target.endswith(".py")):
                targets.append(target)
        self._targets.record_mentions(" ".join(call.argument_files), ".")
        if not targets and not call.targets and not call.argument_files:
            targets = self._find_default_targets(shell)

        if not call.runs_nothing:
            for target in targets:
                self._reach.add(target, excluded)
        if has_unknown_target:
            self._targets.record_blind_spot(location)

    def _resolve_all(self, words: Iterable[str], shell: Shell) -> list[str]:
        targets = [self._targets.resolve(word, shell) for word in words]
        return [target for target in targets if target]

    def _find_default_targets(self, shell: Shell) -> list[str]:
        """Return what pytest runs when it gets no path."""
        folder = shell.resolve(".", self._files)
        if folder is None and shell.folder.startswith(WORKSPACE):
            return []
        if folder is not None and folder.path != ".":
            return [folder.path]
        # A folder outside the workspace is taken for an image's copy of the project.
        return self._layout.testpaths or ["."]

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
