"""The tests that CI reaches, and the paths that it names."""

import fnmatch
from collections import defaultdict
from dataclasses import dataclass, field

from cardlane.checks.files import folders_above
from cardlane.checks.layout import overlap
from cardlane.checks.values import Location
from cardlane.lanes.patterns import covers_file, covers_node, is_glob


@dataclass
class ReachedTests:
    has_workflows: bool = False
    lanes: set[str] = field(default_factory=set)
    # By path: a node id within it, or none, and what the call that takes it leaves out.
    targets: dict[str, set[tuple[str, tuple[str, ...]]]] = field(default_factory=lambda: defaultdict(set))
    globs: set[str] = field(default_factory=set)
    # Paths and node ids that have to exist.
    named: dict[tuple[Location, str], None] = field(default_factory=dict)
    has_lists: bool = False
    # A script that runs tests was read only in part.
    is_partial: bool = False
    # Calls of pytest whose tests can't be told.
    blind_spots: list[Location] = field(default_factory=list)

    def add(self, target: str, without: tuple[str, ...] = ()) -> None:
        path, _, node = target.partition("::")
        self.targets[path].add((node, without))
        if is_glob(path):
            self.globs.add(path)

    def runs(self, file: str, test: str) -> bool:
        paths = (file, *folders_above(file), *(glob for glob in self.globs if covers_file(glob, file)))
        return any(
            not any(_leaves_out(entry, path, file, test) for entry in without)
            for path in paths
            for node, without in self.targets.get(path, ())
            if not node or overlap(node, test)
        )


def _leaves_out(entry: str, target: str, file: str, test: str) -> bool:
    """pytest runs a file that it is given by name, even an ignored one."""
    if "::" in entry:
        return covers_node(entry, f"{file}::{test}")
    return target != file and (covers_file(entry, file) or fnmatch.fnmatchcase(file, entry))
