"""Fill in the variables, substitutions and wildcards of a word, as the shell would."""

import fnmatch
import re
from collections.abc import Callable

from cardlane.checks.ci.expressions import BLANK
from cardlane.checks.ci.shell_lexer import PLAIN_DOLLAR, SUBSTITUTION_END, SUBSTITUTION_START, Word
from cardlane.checks.ci.tracing.state import HOME, Folder, State
from cardlane.checks.values import HOLE
from cardlane.lanes.patterns import covers_file, is_glob, literal_prefix

LONGEST_TEXT = 100_000
LONGEST_TRIMMED_TEXT = 1000

# Stands between the items of an array, which are separate words even in quotes.
_ITEM_BREAK = "\7"
_EXPANSION = re.compile(
    rf"""{SUBSTITUTION_START}(?P<script>[^{SUBSTITUTION_END}]*){SUBSTITUTION_END}
      | \$\{{(?P<braced>(?:[^{{}}]|\{{[^{{}}]*\}})*)\}}
      | \$(?P<bare>[A-Za-z_]\w*|[0-9@*\#?$!])""",
    re.VERBOSE,
)
_PARAMETER = re.compile(
    r"(?P<prefix>[#!](?=\w))?(?P<name>\w+|[@*#])(?:\[(?P<index>[^\]]*)\])?(?P<operator>:?[-=+?]|##?|%%?)?(?P<operand>.*)",
    re.DOTALL,
)
_CHOICES = re.compile(r"\{([^{}\s\"':]*,[^{}\s\"':]*)\}")
_RANGE = re.compile(r"\{([0-9]{1,3})\.\.([0-9]{1,3})\}")


class Expander:
    """Expands words in one state. `capture` returns what the script of a `$(...)` prints."""

    def __init__(self, state: State, capture: Callable[[str], str]) -> None:
        self._state = state
        self._capture = capture

    def expand_text(self, text: str) -> str:
        """Expand the value of an assignment, which is never split into words."""
        return self._fill(text).replace(_ITEM_BREAK, " ")

    def expand_word(self, word: Word) -> list[str]:
        """Return the words that one word becomes."""
        text = self._fill(word.text)
        if word.is_quoted and not text and "@" in word.text:
            return []
        items = text.split(_ITEM_BREAK)
        if word.is_quoted:
            # In `"$folder"/*.py` the wildcard is outside the quotes.
            if word.text.startswith("$") and "/*" in word.text:
                return [path for item in items for path in expand_glob(item, self._state.folder)]
            return items
        words = []
        for part in " ".join(items).split():
            for choice in _expand_braces(part):
                words += expand_glob(choice, self._state.folder)
        return words

    def _fill(self, text: str) -> str:
        if text == "~" or text.startswith("~/"):
            text = HOME + text[1:]
        filled = _EXPANSION.sub(self._expand_match, text).replace(PLAIN_DOLLAR, "$")
        if len(filled) > LONGEST_TEXT:
            return HOLE
        return filled

    def _expand_match(self, match: re.Match[str]) -> str:
        if match["script"] is not None:
            return self._capture(match["script"])
        parameter = _PARAMETER.fullmatch(match["bare"] or match["braced"])
        if not parameter:
            return HOLE
        items = self._select_items(parameter["name"], parameter["index"])
        if parameter["prefix"]:
            return _describe_array(parameter["prefix"], parameter["index"], items or [])
        value = BLANK
        if items is not None:
            value = _ITEM_BREAK.join(items)
        if parameter["operator"]:
            return self._apply_operator(parameter, value)
        if parameter["operand"]:
            return HOLE
        return value

    def _select_items(self, name: str, index: str | None) -> list[str] | None:
        items = self._state.look_up(name)
        if items is None or name in ("@", "*") or index in ("@", "*"):
            return items
        position = self.expand_text(index or "0")
        if position.isidentifier():
            position = self.expand_text(f"${position}")
        if not re.fullmatch(r"[0-9]{1,9}", position):
            return [HOLE]
        return items[int(position) :][:1] or None

    def _apply_operator(self, parameter: re.Match[str], value: str) -> str:
        operator = parameter["operator"].removeprefix(":")
        operand = HOLE
        if "$(" not in parameter["operand"]:
            operand = self._fill(re.sub("[\"']", "", parameter["operand"]))
        is_empty = not value.strip(BLANK)
        if operator == "+":
            if is_empty:
                return ""
            return operand
        if operator in ("-", "=") and is_empty:
            if operator == "=":
                self._state.variables[parameter["name"]] = [operand]
            return operand
        if operator[0] in "#%":
            return _trim(value, operator, operand)
        return value


def expand_glob(pattern: str, folder: Folder) -> list[str]:
    """Return the project's paths that a pattern matches, spelled as the pattern is. With no match it stays as it is."""
    if "*" not in pattern or pattern.startswith("-") or not is_glob(pattern):
        return [pattern]
    prefix = literal_prefix(pattern)
    start = folder.locate(prefix)
    if start is None:
        return [pattern]
    written_start = ""
    if pattern.startswith(f"{prefix}/"):
        written_start = f"{prefix}/"
    rest = pattern.removeprefix(written_start).rstrip("/")
    matches = []
    for path in list_paths_below(start, folder):
        has_right_depth = "**" in rest or path.count("/") == rest.count("/")
        if has_right_depth and not path.startswith(".") and covers_file(rest, path):
            matches.append(written_start + path)
    return matches or [pattern]


def list_paths_below(start: str, folder: Folder) -> list[str]:
    """List the files and folders below one of the project's folders. The paths count from there."""
    prefix = f"{start}/".removeprefix("./")
    paths = folder.files.files | folder.files.folders
    return sorted(path.removeprefix(prefix) for path in paths if path.startswith(prefix) and path != ".")


def _describe_array(prefix: str, index: str | None, items: list[str]) -> str:
    """Expand `${#name[@]}` and `${!name[@]}`."""
    if index not in ("@", "*") or HOLE in "".join(items):
        return HOLE
    if prefix == "#":
        return str(len(items))
    return _ITEM_BREAK.join(map(str, range(len(items))))


def _trim(value: str, operator: str, pattern: str) -> str:
    """Expand `${name#pattern}` and `${name%pattern}`, and their doubled forms."""
    if HOLE in value + pattern or len(value) > LONGEST_TRIMMED_TEXT:
        return HOLE
    lengths = list(range(len(value) + 1))
    if len(operator) > 1:
        lengths.reverse()
    for length in lengths:
        if operator[0] == "#" and fnmatch.fnmatchcase(value[:length], pattern):
            return value[length:]
        if operator[0] == "%" and fnmatch.fnmatchcase(value[len(value) - length :], pattern):
            return value[: len(value) - length]
    return value


def _expand_braces(text: str) -> list[str]:
    """Expand the first `{a,b}` or `{1..3}`."""
    match = _RANGE.search(text)
    if match:
        choices = [str(number) for number in range(int(match[1]), int(match[2]) + 1)]
    else:
        match = _CHOICES.search(text)
        if not match:
            return [text]
        choices = match[1].split(",")
    return [text[: match.start()] + choice + text[match.end() :] for choice in choices]
