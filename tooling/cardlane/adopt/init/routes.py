"""Read which machine CI sends each test to. CI maps a path or a regular expression to a word such as `a3_x2`."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cardlane.adopt.init.folder_names import Machine, parse_machine
from cardlane.adopt.init.inventory import Inventory
from cardlane.lanes.patterns import literal_prefix

# In a table of machines, each other key is a word in the names of the files that get its machine.
DEFAULT_KEY = "default"

# The parts of a regular expression that stand for whole folders, each with its glob.
_FOLDER_GLOBS = {".+": "**", ".*": "**"}
_ONE_FOLDER = re.compile(r"\[\^/\][+*]")
_PLAIN_NAME = re.compile(r"[\w*.-]+")


@dataclass(frozen=True)
class Route:
    """CI's rule that some tests run on one kind of machine."""

    # The file of CI that has the rule.
    source: str
    # A regular expression for the start of a path.
    expression: str
    machine: Machine
    # If it isn't empty, the rule is only for files with `_` and this word in their name.
    name_word: str = ""

    def __str__(self) -> str:
        if self.name_word:
            return f"{self.expression} ({self.name_word})"
        return self.expression

    @property
    def glob(self) -> str | None:
        """The same tests as an entry of a lane's `paths`. It is None if a glob can't say what the expression does."""
        expression = _ONE_FOLDER.sub("*", self.expression.removeprefix("^").removesuffix("$").rstrip("/"))
        parts = []
        for part in expression.split("/"):
            glob = _FOLDER_GLOBS.get(part) or part.replace(r"\.", ".")
            has_repetition = "*" in part and part not in ("*", *_FOLDER_GLOBS)
            if has_repetition or not _PLAIN_NAME.fullmatch(glob) or glob in (".", ".."):
                return None
            parts.append(glob)
        if self.name_word:
            parts += ["**", f"*_{self.name_word}*.py"]
        return "/".join(parts)


class Routes:
    """All the routes in the files of a project's CI."""

    def __init__(self, inventory: Inventory) -> None:
        self._top_folders = {file.partition("/")[0] for file in inventory.tests}
        self._routes: list[Route] = []
        self._folder_routes: list[tuple[re.Pattern[str], Machine]] = []
        for source, table in inventory.ci_tables:
            for key, value in table.items():
                if "/" in key:
                    self._routes += _read_routes(source, key, value)
        for route in self._routes:
            if not route.name_word:
                with contextlib.suppress(re.error):
                    pattern = re.compile(rf"(?:{route.expression.rstrip('/')})(?:/|$)")
                    self._folder_routes.append((pattern, route.machine))

    def find_machine(self, path: str) -> Machine:
        """Return the machine of the route that matches the longest start of the path."""
        best = Machine()
        best_length = -1
        for pattern, machine in self._folder_routes:
            match = pattern.match(path)
            if match and match.end() > best_length:
                best = machine
                best_length = match.end()
        return best

    def list_for_new_tests(self) -> list[Route]:
        """List the routes that lead from a folder of tests to a known number of cards. Tests may be added there."""
        routes = []
        for route in self._routes:
            top_folder = literal_prefix(route.expression.removeprefix("^")).partition("/")[0]
            names_one_file = ".py" in route.expression
            if route.machine.cards and top_folder in self._top_folders and not names_one_file:
                routes.append(route)
        return routes


def _read_routes(source: str, expression: str, value: Any) -> Iterator[Route]:
    """Yield the routes of one key, whose value is a machine or a table of machines."""
    words_by_key = {DEFAULT_KEY: value}
    if isinstance(value, dict):
        words_by_key = value
    if DEFAULT_KEY not in words_by_key:
        return
    for key, word in words_by_key.items():
        machine = parse_machine(str(word))
        if machine and key == DEFAULT_KEY:
            yield Route(source, str(expression), machine)
        elif machine and key.isalnum():
            yield Route(source, str(expression), machine, name_word=str(key))
