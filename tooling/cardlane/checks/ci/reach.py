"""The tests that CI reaches, and the paths that it names."""

import fnmatch
from collections import defaultdict
from dataclasses import dataclass, field

from cardlane.checks.layout import overlap
from cardlane.checks.tree import folders_above
from cardlane.checks.values import Place
from cardlane.lanes.patterns import covers_file, covers_node, is_glob


@dataclass
class Reach:
    has_workflows: bool = False
    lanes: set[str] = field(default_factory=set)
    # Paths and node ids, each with what every call that takes it leaves out.
    targets: dict[str, set[tuple[str, ...]]] = field(default_factory=lambda: defaultdict(set))
    # Paths and node ids that have to exist.
    named: dict[tuple[Place, str], None] = field(default_factory=dict)
    has_lists: bool = False
    # Calls of pytest whose tests can't be told.
    blind_spots: list[Place] = field(default_factory=list)

    def add(self, target: str, without: tuple[str, ...] = ()) -> None:
        self.targets[target].add(without)

    def index(self) -> "Index":
        by_path, globs = defaultdict(list), []
        for target in self.targets:
            path = target.partition("::")[0]
            (globs if is_glob(path) else by_path[path]).append(target)
        return Index(self, by_path, globs)


@dataclass(frozen=True)
class Index:
    reach: Reach
    by_path: dict[str, list[str]]
    globs: list[str]

    def runs(self, file: str, test: str) -> bool:
        node = f"{file}::{test}"
        holding = [target for path in (file, *folders_above(file)) for target in self.by_path.get(path, ())]
        holding += [target for target in self.globs if covers_file(target.partition("::")[0], file)]
        return any(
            not any(_leaves_out(entry, target, node) for entry in without)
            for target in holding
            if "::" not in target or overlap(target.partition("::")[2], test)
            for without in self.reach.targets[target]
        )


def _leaves_out(entry: str, target: str, node: str) -> bool:
    """pytest runs a file that it is given by name, even an ignored one."""
    if "::" in entry:
        return covers_node(entry, node)
    file = node.partition("::")[0]
    return target.partition("::")[0] != file and (covers_file(entry, file) or fnmatch.fnmatchcase(file, entry))
