"""The result of reading a project's CI: the tests that it reaches, and the paths that it names."""

import fnmatch
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from cardlane.checks.files import folders_above
from cardlane.checks.layout import overlap
from cardlane.checks.values import Location
from cardlane.lanes.patterns import covers_file, covers_node, is_glob
from cardlane.node_id import SEPARATOR, NodeId


class _Selection(NamedTuple):
    """The tests that one call takes from a file, a folder or a glob."""

    # The name of a class or a test. It is empty for all tests.
    name: str
    # The paths, globs and node ids that the call leaves out.
    excluded: tuple[str, ...]


@dataclass
class ReachedTests:
    has_workflows: bool = False
    has_lists: bool = False
    # A script that runs tests was read only in part.
    is_partial: bool = False
    # The lanes that CI runs.
    lanes: set[str] = field(default_factory=set)
    # The paths and node ids that have to exist, with where they are written. The dict serves as an ordered set.
    named: dict[tuple[Location, str], None] = field(default_factory=dict)
    # The calls of pytest whose tests can't be known.
    blind_spots: list[Location] = field(default_factory=list)
    _selections: dict[str, set[_Selection]] = field(default_factory=lambda: defaultdict(set))
    _globs: set[str] = field(default_factory=set)

    def add(self, target: str, excluded: tuple[str, ...] = ()) -> None:
        """Record that CI runs a path, a glob or a node id, apart from the tests in `excluded`."""
        path, name = NodeId.parse(target)
        self._selections[path].add(_Selection(name or "", excluded))
        if is_glob(path):
            self._globs.add(path)

    def require(self, location: Location, target: str) -> None:
        """Record that a path or a node id has to exist."""
        self.named[location, target] = None

    def runs(self, file: str, test: str) -> bool:
        """Tell whether CI runs a test through one of the added targets. Lanes don't count here."""
        globs = [glob for glob in self._globs if covers_file(glob, file)]
        for path in (file, *folders_above(file), *globs):
            for name, excluded in self._selections.get(path, ()):
                if name and not overlap(name, test):
                    continue
                if not any(_excludes(exclusion, path, file, test) for exclusion in excluded):
                    return True
        return False


def _excludes(exclusion: str, target: str, file: str, test: str) -> bool:
    if SEPARATOR in exclusion:
        return covers_node(exclusion, str(NodeId(file, test)))
    if target == file:
        # pytest runs a file that it is given by name, even an ignored one.
        return False
    return covers_file(exclusion, file) or fnmatch.fnmatchcase(file, exclusion)
