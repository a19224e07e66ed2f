"""Split a shell script into simple commands, or into words and operators.

Any text gives a result, because Makefiles and other files that only resemble shell are read too.

shlex knows no lines, substitutions or here-documents. tree-sitter-bash does, but its time grows with the square of the
length of some broken scripts, so the limit on a file's size would no longer limit the time of a check.
"""

import re
from dataclasses import dataclass, field

from cardlane.checks.values import HOLE

DEEPEST_SUBSTITUTION = 32
LONGEST_WORD = 50_000
# `split_tokens` puts these marks in its words: one for a `$` that is only text, and two around the script of `$(...)`.
PLAIN_DOLLAR = "\4"
SUBSTITUTION_START = "\5"
SUBSTITUTION_END = "\6"
# In the result of `split_tokens`, `name=(a b)` is a command of this word, `name=`, `a` and `b`.
ARRAY = "(=)"

_TOKEN = re.compile(
    r"""(?P<gap>(?:[ \t]|\\\n)+)
      | (?P<here_document><<-?[ \t]*['"\\]?(?P<delimiter>[A-Za-z_]\w*)['"]?)
      | (?P<redirect>(?:\d|&)?(?:>>?|<<<|<)(?!\()&?)
      | (?P<substitution>[$<>]\(|`)
      | (?P<operator>[\n;&|()])
      | (?P<double_quote>")
      | '(?P<single_quoted>[^']*)'?
      | (?P<plain>\$\{[^}\n]{0,200}\}|[^\s;&|()<>"'`$\\]+|\\?.)""",
    re.VERBOSE | re.DOTALL,
)
_TOKEN_IN_DOUBLE_QUOTES = re.compile(
    r"""(?P<substitution>\$\(|`)
      | (?P<double_quote>")
      | \\\n
      | \\?(?P<plain>[^"`$\\]+|.)""",
    re.VERBOSE | re.DOTALL,
)
# A here-document that one of these programs gets is a part of the script. Any other is data.
_SHELL_PROGRAMS = ("bash", "sh", "ssh")


class PastLimitError(RecursionError):
    """A script exceeds a limit. The message continues a sentence that starts with the script's name."""


@dataclass
class Word:
    """A word without its quotes. Variables are still as written, and each `$(...)` is a `HOLE`."""

    text: str
    line: int  # Counted from 0.
    is_quoted: bool = False
    # The word is the file after `<` or `>`.
    is_redirected: bool = False
    # The word is the file after `<`.
    is_input: bool = False


class Operator(Word):
    """A bracket, the end of a line, or an operator such as `&&`."""


Command = list[Word]


def split_commands(script: str) -> list[Command]:
    """Return the simple commands of a script. Those inside `$(...)` come before the command around them.

    `name=(a b)` becomes `for name in a b`, and the brackets of a subshell are commands of their own.
    """
    return _Lexer(script).split()


def split_tokens(script: str) -> list[Word]:
    """Return the words and the operators of a script, for a reader that needs to know how its commands are joined."""
    return [word for command in _TokenLexer(script).split() for word in command]


@dataclass
class _Level:
    """The unfinished command of the script itself, or of one open `$(...)`."""

    # The token that ends this substitution.
    closer: str = ""
    words: list[Word] = field(default_factory=list)
    open_word: Word | None = None
    in_quotes: bool = False
    in_array: bool = False
    starts_a_shell: bool = False
    # The operator, such as `>`, that applies to the next word.
    redirect: str = ""
    open_brackets: int = 0

    def extend_word(self, text: str, line: int, *, is_quoted: bool = False) -> None:
        word = self.open_word
        if word is None:
            word = Word("", line, is_redirected=bool(self.redirect), is_input=self.redirect == "<")
            self.redirect = ""
            self.open_word = word
            self.words.append(word)
        if len(word.text) > LONGEST_WORD:
            raise PastLimitError(f"has a word longer than the limit of {LONGEST_WORD:,} characters")
        word.text += text
        word.is_quoted |= is_quoted

    def end_word(self) -> None:
        if self.open_word is not None and self.open_word.text in _SHELL_PROGRAMS:
            self.starts_a_shell = True
        self.open_word = None

    def end_command(self) -> Command:
        command = self.words
        self.words = []
        self.open_word = None
        self.in_array = False
        self.starts_a_shell = False
        self.redirect = ""
        return command


class _Lexer:
    def __init__(self, script: str) -> None:
        self._script = script
        self._position = 0
        self._line = 0
        self._levels = [_Level()]
        self._commands: list[Command] = []
        # The last line of the here-document that starts after the current line.
        self._delimiter = ""

    def split(self) -> list[Command]:
        script = self._script
        while self._position < len(script):
            start = self._position
            level = self._levels[-1]
            if level.in_quotes:
                token = _TOKEN_IN_DOUBLE_QUOTES.match(script, start)
            else:
                token = _TOKEN.match(script, start)
            assert token, "Both patterns match any character."
            self._position = token.end()
            self._read_token(token, level)
            self._line += script.count("\n", start, self._position)

        self._commands += [level.words for level in self._levels]
        return [command for command in self._commands if command]

    def _read_token(self, token: re.Match[str], level: _Level) -> None:
        kind = token.lastgroup
        if kind == "plain":
            if level.open_word is None and token[0].startswith("#"):
                self._skip_comment()
            else:
                level.extend_word(token[kind].removeprefix("\\"), self._line)
        elif kind == "gap":
            level.end_word()
        elif kind == "operator":
            self._read_operator(token[0], level)
        elif kind == "double_quote":
            level.extend_word("", self._line, is_quoted=True)
            level.in_quotes = not level.in_quotes
        elif kind == "single_quoted":
            level.extend_word(token[kind], self._line, is_quoted=True)
        elif kind == "substitution":
            self._read_substitution(token[0], level)
        elif kind == "redirect":
            level.end_word()
            level.redirect = token[0]
        elif kind == "here_document":
            level.end_word()
            if not level.starts_a_shell:
                self._delimiter = token["delimiter"]

    def _read_substitution(self, text: str, level: _Level) -> None:
        if text == level.closer:
            self._close_substitution()
            return
        if len(self._levels) > DEEPEST_SUBSTITUTION:
            raise PastLimitError(f"nests commands deeper than the limit of {DEEPEST_SUBSTITUTION} levels")
        level.extend_word(HOLE, self._line)
        if text == "`":
            self._levels.append(_Level(closer="`"))
        else:
            self._levels.append(_Level(closer=")"))

    def _close_substitution(self) -> None:
        self._commands.append(self._levels.pop().words)

    def _read_operator(self, text: str, level: _Level) -> None:
        if text == level.closer and not level.open_brackets and not level.in_array:
            self._close_substitution()
        elif text == "(" and level.open_word and level.open_word.text.endswith("="):
            self._start_array(level.open_word.text.rstrip("+="), level)
        elif text == "\n" and level.in_array:
            level.end_word()
        else:
            is_bracket = text in "()" and not level.in_array
            self._commands.append(level.end_command())
            if is_bracket:
                self._read_bracket(text, level)
            elif text == "\n" and self._delimiter:
                self._skip_here_document()

    def _start_array(self, name: str, level: _Level) -> None:
        level.words = [Word(text, self._line) for text in ("for", name, "in")]
        level.open_word = None
        level.starts_a_shell = False
        level.in_array = True

    def _read_bracket(self, text: str, level: _Level) -> None:
        self._commands.append([Word(text, self._line)])
        if text == "(":
            level.open_brackets += 1
        elif level.open_brackets:
            level.open_brackets -= 1

    def _skip_comment(self) -> None:
        self._position = self._script.find("\n", self._position)
        if self._position < 0:
            self._position = len(self._script)

    def _skip_here_document(self) -> None:
        pattern = re.compile(rf"^[ \t]*{self._delimiter}$", re.MULTILINE)
        last_line = pattern.search(self._script, self._position)
        if last_line:
            self._position = last_line.end()
        else:
            self._position = len(self._script)
        self._delimiter = ""


class _TokenLexer(_Lexer):
    """Also keeps the operators, and leaves the script of each `$(...)` in its word."""

    def __init__(self, script: str) -> None:
        super().__init__(script)
        # For each open `$(...)`: where its script starts, and how many commands came before it.
        self._substitutions: list[tuple[int, int]] = []

    def _read_token(self, token: re.Match[str], level: _Level) -> None:
        if token.lastgroup == "single_quoted":
            level.extend_word(token["single_quoted"].replace("$", PLAIN_DOLLAR), self._line, is_quoted=True)
        elif token[0] == "\\$":
            level.extend_word(PLAIN_DOLLAR, self._line)
        else:
            super()._read_token(token, level)

    def _read_substitution(self, text: str, level: _Level) -> None:
        if text != level.closer:
            self._substitutions.append((self._position, len(self._commands)))
        super()._read_substitution(text, level)

    def _close_substitution(self) -> None:
        start, command_count = self._substitutions.pop()
        del self._commands[command_count:]
        self._levels.pop()
        word = self._levels[-1].words[-1]
        script = self._script[start : self._position - 1]
        word.text = word.text.removesuffix(HOLE) + SUBSTITUTION_START + script + SUBSTITUTION_END

    def _read_operator(self, text: str, level: _Level) -> None:
        next_character = self._script[self._position : self._position + 1]
        if text == "(" and next_character == "(" and level.open_word is None:
            self._skip_arithmetic(level)
            return
        was_in_array = level.in_array
        super()._read_operator(text, level)
        if was_in_array and text == ")":
            self._commands.append([Operator(";", self._line)])
        elif text not in "()" and not level.in_array:
            if text + next_character in ("&&", "||", ";;"):
                self._position += 1
                text += next_character
            self._commands.append([Operator(text, self._line)])

    def _skip_arithmetic(self, level: _Level) -> None:
        end = self._script.find("))", self._position)
        if end < 0:
            end = len(self._script)
        self._position = end + len("))")
        level.extend_word(HOLE, self._line)

    def _start_array(self, name: str, level: _Level) -> None:
        assignment = level.words[-1]
        super()._start_array(name, level)
        level.words = [Word(ARRAY, self._line), assignment]

    def _read_bracket(self, text: str, level: _Level) -> None:
        super()._read_bracket(text, level)
        self._commands[-1] = [Operator(text, self._line)]
