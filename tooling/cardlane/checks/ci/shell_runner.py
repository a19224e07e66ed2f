"""Follow a script through its assignments, folders and functions, to the commands that it would run."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cardlane.checks.ci.shell_lexer import Command, Word
from cardlane.checks.ci.shell_parser import Program
from cardlane.checks.ci.shell_state import Shell
from cardlane.checks.documents import LETTERS_IN_A_VALUE
from cardlane.checks.files import join_path
from cardlane.checks.values import HOLE, Location, Text, located, with_location_of

# The limit on nested scripts and functions.
DEEPEST_CALL = 10
# The limit on the calls of one function.
MOST_CALLS = 256
# The limit on the words in one file's commands, after calls and variables are expanded. The caller applies it.
MOST_WORDS = 100_000
# The name of the command that stands for an assignment, or for the head of a `for` loop. Its words are the values.
ASSIGN = "="

_KEYWORDS = ("if", "then", "elif", "else", "while", "until", "do", "!", "{", "time")
_BEFORE_THE_PROGRAM = frozenset((*_KEYWORDS, "export", "local", "readonly", "declare", "env"))
_WITHOUT_EFFECT = frozenset(("echo", "printf", "fi", "done", "esac", "exit", "return", "shift", "set"))
_ASSIGNMENT = re.compile(r"(?P<name>[A-Za-z_]\w*)\+?=(?P<value>.*)", re.DOTALL)


class ExpandedCommand(NamedTuple):
    """A command from its program on, without redirections."""

    words: list[Text]
    # The words before variables were expanded. A command that the runner makes up has none.
    written: Sequence[Word] = ()

    @property
    def size(self) -> int:
        """How much the command counts towards `MOST_WORDS`. A long word counts as several."""
        return len(self.words) + sum(map(len, self.words)) // LETTERS_IN_A_VALUE


def follow_script(program: Program, start: Location, shell: Shell) -> Iterator[ExpandedCommand]:
    """Yield each command of a script that begins at `start`. Meanwhile, `shell` has the state at that command.

    Every branch is followed. An input from a file, as in `< list.txt`, is yielded as a call of `cat`.
    """
    return _Runner(program, start, shell).follow_all()


class _Runner:
    def __init__(self, program: Program, start: Location, shell: Shell) -> None:
        self._program = program
        self._start = start
        self._shell = shell
        # For each function, the states in which it was called.
        self._calls: dict[str, set[tuple[object, ...]]] = {}

    def follow_all(self) -> Iterator[ExpandedCommand]:
        first_folder = self._shell.folder
        yield from self._follow_commands(self._program.main)
        # A trap, or a script that sources this one, may call the other functions.
        for name in self._program.functions:
            if name not in self._calls:
                self._shell.folder = first_folder
                yield from self._follow_function(name, [])

    def _follow_function(self, name: str, arguments: list[Text]) -> Iterator[ExpandedCommand]:
        shell = self._shell
        outer_arguments = shell.variables.get("@", [])
        shell.set_arguments(arguments)
        shell.depth += 1
        yield from self._follow_commands(self._program.functions[name])
        shell.depth -= 1
        shell.set_arguments(outer_arguments)

    def _follow_commands(self, commands: list[Command]) -> Iterator[ExpandedCommand]:
        folders = _FolderTracker(self._shell)
        for command in commands:
            folders.follow_keyword(command[0].text)
            if command[0].text in _WITHOUT_EFFECT and not any(word.is_redirected for word in command):
                continue

            words: list[Text] = []
            written: list[Word] = []
            yield from self._read_words(command, words, written)
            if not words:
                continue
            if words[0] == "for" and words[2:3] == ["in"]:
                self._shell.add_values(words[1], words[3:])
                yield ExpandedCommand([with_location_of(words[0], ASSIGN), *words[3:]])
                continue

            folders.follow_command(words)
            if words[0] in ("cd", "pushd"):
                continue
            yield ExpandedCommand(words, written)
            if words[0] in self._program.functions and self._register_call(words):
                yield from self._follow_function(words[0], words[1:])

    def _read_words(self, command: Command, words: list[Text], written: list[Word]) -> Iterator[ExpandedCommand]:
        """Fill `words` and `written` with the command itself, and yield its assignments and inputs on the way."""
        shell = self._shell
        for word in command:
            location = Location(self._start.path, self._start.line + word.line)
            if word.is_input:
                yield ExpandedCommand([located("cat", location), *shell.expand(word, location)])
            elif word.is_redirected:
                self._redirect_output(command, shell.expand(word, location))
            elif not words and (assignment := _ASSIGNMENT.fullmatch(word.text)):
                values = shell.substitute(assignment["value"], location)
                shell.add_values(assignment["name"], values)
                yield ExpandedCommand([located(ASSIGN, location), *values])
            elif words or word.text not in _BEFORE_THE_PROGRAM:
                words += shell.expand(word, location)
                written.append(word)

    def _redirect_output(self, command: Command, files: list[Text]) -> None:
        shell = self._shell
        for file in files:
            shell.record_created(file)
        if not files or not any("GITHUB_ENV" in word.text for word in command):
            return
        for word in command:
            assignment = _ASSIGNMENT.fullmatch(word.text)
            if assignment:
                values = shell.substitute(assignment["value"], files[0].place)
                shell.workspace.exported[assignment["name"]] = list(values)

    def _register_call(self, words: list[Text]) -> bool:
        """Remember a call of a function, and return whether the function would see anything new in it."""
        shell = self._shell
        earlier = self._calls.setdefault(words[0], set())
        if len(earlier) >= MOST_CALLS or shell.depth >= DEEPEST_CALL:
            return False
        # Variables only gain values, so their count tells whether any of them has changed.
        value_count = sum(len(values) for name, values in shell.variables.items() if name.isidentifier())
        state = (shell.folder, value_count, *words)
        if state in earlier:
            return False
        earlier.add(state)
        return True


class _FolderTracker:
    """Keeps the current folder of a shell right, through the commands of a script's main part or of one function."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        # The folders to which `)` and `popd` go back.
        self._saved: list[str] = []
        # For each open `if` or `case`: the folder before it, then the folders in which its branches ended.
        self._branches: list[list[str]] = []

    def follow_keyword(self, keyword: str) -> None:
        """Start each branch in the same folder. After branches that end in different ones, the folder is unknown."""
        shell = self._shell
        if keyword in ("if", "case"):
            self._branches.append([shell.folder])
        elif not self._branches:
            return
        # A bracket that closes no subshell ends a pattern of a `case`.
        elif keyword in ("elif", "else") or (keyword == ")" and not self._saved):
            self._branches[-1].append(shell.folder)
            shell.folder = self._branches[-1][0]
        elif keyword in ("fi", "esac") and set(self._branches.pop()) != {shell.folder}:
            shell.folder = HOLE

    def follow_command(self, words: list[Text]) -> None:
        shell = self._shell
        program = words[0]
        if program in ("(", "pushd"):
            self._saved.append(shell.folder)
        elif program in (")", "popd") and self._saved:
            shell.folder = self._saved.pop()

        if program in ("cd", "pushd"):
            if len(words) > 1 and words[-1] != "-":
                shell.folder = join_path(shell.folder, words[-1])
            else:
                shell.folder = HOLE
