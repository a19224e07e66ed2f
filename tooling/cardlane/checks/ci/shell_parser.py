"""Split a shell script into simple commands. shlex knows no lines, substitutions or here-documents."""

import re
from dataclasses import dataclass, field

from cardlane.checks.values import HOLE

DEEPEST_SUBSTITUTION = 32
LONGEST_WORD = 50_000
_PIECE = re.compile(
    r"""(?P<gap>(?:[ \t]|\\\n)+)
      | (?P<here><<-?[ \t]*['"\\]?(?P<marker>[A-Za-z_]\w*)['"]?)
      | (?P<redirect>(?:\d|&)?(?:>>?|<<<|<)(?!\()&?)
      | (?P<open>[$<>]\(|`)
      | (?P<end>[\n;&|()])
      | (?P<double>")
      | '(?P<single>[^']*)'?
      | (?P<plain>\$\{[^}\n]{0,200}\}|[^\s;&|()<>"'`$\\]+|\\?.)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED_PIECE = re.compile(r'(?P<open>\$\(|`)|(?P<double>")|\\\n|\\?(?P<plain>[^"`$\\]+|.)', re.DOTALL)
_READS_A_SCRIPT = ("bash", "sh", "ssh")


class PastLimitError(RecursionError):
    pass


@dataclass
class Word:
    text: str
    line: int  # Counted from 0.
    is_quoted: bool = False
    is_redirected: bool = False
    is_input: bool = False


@dataclass
class _Level:
    closer: str = ""
    words: list[Word] = field(default_factory=list)
    word: Word | None = None
    in_quotes: bool = False
    in_array: bool = False
    redirect: str = ""
    brackets: int = 0

    def add(self, text: str, line: int, *, is_quoted: bool = False) -> None:
        if not self.word:
            self.word = Word("", line, is_redirected=bool(self.redirect), is_input=self.redirect == "<")
            self.redirect = ""
            self.words.append(self.word)
        if len(self.word.text) > LONGEST_WORD:
            raise PastLimitError(f"has a word longer than the limit of {LONGEST_WORD:,} characters")
        self.word.text += text
        self.word.is_quoted |= is_quoted


Command = list[Word]


@dataclass(frozen=True)
class Program:
    main: list[Command]
    functions: dict[str, list[Command]]


def program(script: str) -> Program:
    found, every, at = Program([], {}), commands(script), 0
    # Each open brace, with the list that takes its commands.
    blocks = [found.main]
    while at < len(every):
        command = every[at]
        texts = [word.text for word in command]
        has_brackets = [it[0].text for it in every[at + 1 : at + 3]] == ["(", ")"]
        at += 1 + 2 * has_brackets
        if (texts[0] == "function" and texts[1:]) or has_brackets:
            name = texts[1] if texts[0] == "function" and texts[1:] else texts[-1]
            opening = command[2:] if "{" in texts else every[at] if at < len(every) else []
            if opening and opening[0].text == "{":
                at += "{" not in texts
                blocks.append(found.functions.setdefault(name, []))
                blocks[-1] += [opening[1:]] if opening[1:] else []
        elif texts[0] == "}" and blocks[1:]:
            blocks.pop()
        else:
            blocks[-1].append(command)
            blocks += [blocks[-1]] * ("{" in texts[:2])
    return found


def commands(script: str) -> list[Command]:
    """`name=(a b)` becomes `for name in a b`, and a subshell's brackets are commands of their own."""
    found: list[Command] = []
    levels, at, line, marker = [_Level()], 0, 0, ""
    while at < len(script):
        level = levels[-1]
        piece = (_QUOTED_PIECE if level.in_quotes else _PIECE).match(script, at)
        assert piece
        kind, text, end = piece.lastgroup, piece[0], piece.end()
        if text == "`" == level.closer or (
            kind == "end" and text == level.closer and not level.brackets + level.in_array
        ):
            found.append(levels.pop().words)
        elif kind == "open":
            if len(levels) > DEEPEST_SUBSTITUTION:
                raise PastLimitError(f"nests commands deeper than the limit of {DEEPEST_SUBSTITUTION} levels")
            level.add(HOLE, line)
            levels.append(_Level("`" if text == "`" else ")"))
        elif kind == "double":
            level.add("", line, is_quoted=True)
            level.in_quotes = not level.in_quotes
        elif kind == "plain" and text.startswith("#") and not level.word:
            end = script.find("\n", at) % (len(script) + 1)
        elif kind in ("plain", "single"):
            is_quoted = kind == "single"
            level.add(piece[kind] if is_quoted else piece[kind].removeprefix("\\"), line, is_quoted=is_quoted)
        elif kind == "end" and text == "(" and level.word and level.word.text.endswith("="):
            name = level.word.text.rstrip("+=")
            level.words, level.word, level.in_array = [Word(it, line) for it in ("for", name, "in")], None, True
        elif kind == "end" and not (level.in_array and text == "\n"):
            found.append(level.words)
            if text in "()" and not level.in_array:
                found.append([Word(text, line)])
                level.brackets = max(0, level.brackets + (1 if text == "(" else -1))
            if text == "\n" and marker:
                closing = re.compile(rf"^[ \t]*{marker}$", re.MULTILINE).search(script, end)
                end, marker = closing.end() if closing else len(script), ""
            level.words, level.word, level.in_array, level.redirect = [], None, False, ""
        elif kind:
            level.word, level.redirect = None, text if kind == "redirect" else level.redirect
            if kind == "here" and not any(word.text in _READS_A_SCRIPT for word in level.words):
                marker = piece["marker"]
        line += script.count("\n", at, end)
        at = end
    return [words for words in (*found, *(level.words for level in levels)) if words]
