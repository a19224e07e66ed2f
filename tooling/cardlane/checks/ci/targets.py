"""Turn the words of workflows and scripts into paths of the project, and record them."""

import re

from cardlane.checks.ci.expressions import BLANK
from cardlane.checks.ci.reached_tests import Process, ReachedTests, Route
from cardlane.checks.ci.shell_state import Shell
from cardlane.checks.documents import Documents
from cardlane.checks.files import join_path
from cardlane.checks.layout import Layout
from cardlane.checks.values import HOLE, Location, Text
from cardlane.lanes.patterns import is_glob
from cardlane.node_id import NodeId

LONGEST_PATH = 1000

_FILE_NAME = re.compile(r"(?<![\w./-])[\w./-]{1,400}\.(?:sh|py|ya?ml|json|txt)\b(?:::[\w:]+)?")
_SOURCE_FILE = re.compile(r"[\w./-]+/[\w.-]+\.(?:sh|py|ya?ml|j2|jinja2?)")
_BRACES = re.compile(r"\{.*\}")


class TargetRecorder:
    """Adds paths and node ids to the reached tests, and collects the other files that are mentioned."""

    def __init__(self, layout: Layout, documents: Documents, reach: ReachedTests) -> None:
        self._layout = layout
        self._files = layout.tree
        self._documents = documents
        self._reach = reach
        # The scripts and lists that wait to be read.
        self.mentioned_files: list[str] = []
        # How often tests were mentioned or searched for, outside the arguments of a test runner.
        self.test_mentions = 0

    def resolve(self, word: str, shell: Shell, *, must_exist: bool = True, is_needed: bool = True) -> str | None:
        """Return a word's path or node id from the root, and record that it must exist if that is certain.

        An unknown part becomes a wildcard. The result is None for an unknown path, or one in another repository.
        """
        written = NodeId.parse(word.replace(BLANK, HOLE))
        if len(written.path) + len(shell.folder) > LONGEST_PATH:
            return None
        if HOLE in written.path and not written.path.strip(f"{HOLE}./"):
            return None
        resolved = shell.resolve(_BRACES.sub(HOLE, written.path), self._files)
        if resolved is None:
            return None

        path = resolved.path.replace(HOLE, "*")
        if written.name is None or HOLE in written.name:
            target = path
        else:
            target = str(written.with_path(path))
        is_certain = resolved.is_certain or path in self._files.files
        if must_exist and is_certain and isinstance(word, Text) and not is_glob(path):
            self._reach.require(self._find_origin(word, shell), target, is_needed=is_needed)
        return target

    def record_search(self, word: str, shell: Shell) -> None:
        """Record the tests that a script searches for, since it does that in order to run them."""
        path = self.resolve(word, shell, must_exist=False)
        if path and self._layout.serves_tests(f"{path}/."):
            self._reach.add(path, Route())
            self.test_mentions += 1

    def record_mentions(self, text: str, folder: str) -> None:
        """Find the names of files in a text. A test file then counts as run, and any other file will be read."""
        if "." not in text:
            return
        for word in _FILE_NAME.findall(text):
            written = NodeId.parse(word)
            path = self._find_file(written.path, folder)
            if path is None:
                continue
            if self._layout.is_test_file(path):
                self._reach.add(str(written.with_path(path)), Route(Process.OWN))
                self.test_mentions += 1
            # A lane may have a script of any name, which may start more tests.
            if not self._layout.has_name_of_test(path):
                self.mentioned_files.append(path)

    def record_blind_spot(self, location: Location) -> None:
        self._reach.blind_spots.append(location)
        self._files.note(location, "which tests this call of pytest runs")

    def is_test_source(self, word: str) -> bool:
        """Tell whether a word is a file among the tests, of a kind that people write and commit, unlike a result."""
        if not _SOURCE_FILE.fullmatch(word):
            return False
        top_folder = join_path(".", word).partition("/")[0]
        return top_folder in self._layout.areas

    def _find_origin(self, word: Text, shell: Shell) -> Location:
        """Find where a word was written, which may be in a matrix, an input or a variable of the workflow."""
        for origin in shell.origins:
            if word in origin.split() or f"={word}" in origin:
                return self._documents.locate_word(word, origin.place)
        return self._documents.locate_word(word, word.place)

    def _find_file(self, written: str, folder: str) -> str | None:
        """Find the longest end of a path that is a file of the project, counted from the root or from the folder."""
        parts = written.split("/")
        for index in range(len(parts)):
            end = "/".join(parts[index:]) or "."
            for start in (".", folder):
                path = join_path(start, end)
                if path in self._files.files:
                    return path
        return None
