"""The variables and the current folder of a shell, and the expansion of words."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from cardlane.checks.ci.shell_lexer import Word
from cardlane.checks.ci.workspace import WORKSPACE, ResolvedPath, Workspace
from cardlane.checks.files import ProjectFiles, join_path
from cardlane.checks.values import HOLE, LONGEST_VALUE, Location, Text, located, with_location_of

MOST_ALTERNATIVES = 256

_VARIABLE = re.compile(
    r"""\$(?:
        \{ (?P<braced>\w+|[@*]) (?:\[[@*]\])? (?::?[-=](?P<default>[^}]{0,200}))? \}
      | (?P<bare>[A-Za-z_]\w*|[\d@*])
      | \{ [^}]{0,200} \}  # Any other form has an unknown value.
    )""",
    re.VERBOSE,
)


@dataclass
class Shell:
    """The state of a shell. A variable keeps every value that it was given, because any branch may be taken."""

    workspace: Workspace
    folder: str = WORKSPACE
    variables: dict[str, list[str]] = field(default_factory=dict)
    # The texts of the workflow that went into the script. A wrong path may have been written in one of them.
    origins: list[Text] = field(default_factory=list)
    # The number of scripts and functions that lead to this point.
    depth: int = 0
    # The lanes that calls of `cardlane plan` have printed. The shells of one step share this set.
    planned_lanes: set[str] = field(default_factory=set)

    def start_child(self) -> "Shell":
        """Return the shell of a script that this one starts."""
        return dataclasses.replace(self, variables=dict(self.variables), depth=self.depth + 1)

    def set_arguments(self, arguments: Sequence[str]) -> None:
        """Replace `$@`, `$1`, `$2` and so on."""
        self.variables = {name: values for name, values in self.variables.items() if not name.isdecimal()}
        self.variables["@"] = list(arguments)
        for number, argument in enumerate(arguments, start=1):
            self.variables[str(number)] = [argument]

    def add_values(self, name: str, values: Sequence[str]) -> None:
        distinct = dict.fromkeys([*self.variables.get(name, ()), *values])
        self.variables[name] = list(distinct)[:MOST_ALTERNATIVES]

    def get_values(self, name: str) -> list[str]:
        """Return the known values of a variable."""
        if name == "PWD":
            return [self.folder]
        if name == "GITHUB_WORKSPACE":
            return [WORKSPACE]
        return self.variables.get(name) or self.workspace.exported.get(name) or []

    def resolve(self, path: str, files: ProjectFiles) -> ResolvedPath | None:
        """Find the project's path for a path in a command. Return None for a path in another repository."""
        return self.workspace.resolve(join_path(self.folder, path), files)

    def record_created(self, path: str) -> None:
        self.workspace.record_created(join_path(self.folder, path))

    def expand(self, word: Word, location: Location) -> list[Text]:
        """Return all the words that a word may become. A part that can't be known is a `HOLE`."""
        if "$" not in word.text or not _VARIABLE.search(word.text):
            return [located(word.text, location)]
        texts = self.substitute(word.text, location)
        if word.is_quoted:
            return texts
        return [with_location_of(text, part) for text in texts for part in text.split()]

    def substitute(self, text: str, location: Location) -> list[Text]:
        """Return the text once for each combination of the values of its variables."""
        results = [""]
        end = 0
        for variable in _VARIABLE.finditer(text):
            values = self._possible_values(variable)
            if variable[0] == text:
                # A value keeps the location where it was written.
                return [_with_some_location(value, location) for value in values]
            results = _combine(results, text[end : variable.start()], values)
            end = variable.end()
        return [located(result + text[end:], location) for result in results]

    def _possible_values(self, variable: re.Match[str]) -> list[str]:
        values = self.get_values(variable["braced"] or variable["bare"] or "")
        default = variable["default"]
        if default and "$" not in default:
            return [*values, default]
        return values or [HOLE]


def _with_some_location(value: str, location: Location) -> Text:
    if isinstance(value, Text):
        return value
    text: Text = located(value, location)
    return text


def _combine(starts: list[str], literal: str, values: list[str]) -> list[str]:
    """Join each start with the literal text and each value, within the limits on their number and length."""
    values = values[: MOST_ALTERNATIVES // len(starts)]
    results = []
    for start in starts:
        for value in values:
            result = start + literal + value
            if len(result) > LONGEST_VALUE:
                result = HOLE
            results.append(result)
    return results
