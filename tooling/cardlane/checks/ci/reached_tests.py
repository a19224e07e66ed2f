"""The result of reading a project's CI: the tests that it reaches, and the paths that it names."""

import enum
import fnmatch
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cardlane.checks import keywords
from cardlane.checks.files import folders_above
from cardlane.checks.layout import overlap
from cardlane.checks.values import Location
from cardlane.lanes import Job
from cardlane.lanes.patterns import covers_file, covers_node, fits_name_patterns, is_glob
from cardlane.lanes.variants import is_named
from cardlane.node_id import SEPARATOR, NodeId


class Process(enum.Enum):
    """Whether a test file has a process to itself, or shares one with other files."""

    OWN = enum.auto()
    SHARED = enum.auto()
    UNKNOWN = enum.auto()


class Route(NamedTuple):
    """How one call takes tests from its target, and how it runs them."""

    process: Process = Process.UNKNOWN
    # The paths, globs and node ids that the call leaves out.
    excluded: tuple[str, ...] = ()
    # The call's own `python_files`, if it has that setting.
    file_names: tuple[str, ...] = ()
    # The expression of `-k`.
    keyword: str = ""
    # The files that have a process of their own, whatever `process` says of the others.
    alone: frozenset[str] = frozenset()

    def process_of(self, file: str) -> Process:
        if file in self.alone:
            return Process.OWN
        return self.process


class LaneCall(NamedTuple):
    """A run of a lane. Without targets and variants, it runs the whole lane."""

    lane: str
    # Paths, globs and node ids.
    targets: tuple[str, ...] = ()
    # Names and globs.
    variants: tuple[str, ...] = ()

    def takes(self, job: Job, test: str = "") -> bool:
        """Tell whether the run has this job, and in it this test. Without a test, any part of the job counts."""
        if job.lane.name != self.lane:
            return False
        if self.variants and not (job.variant and is_named(job.variant.name, self.variants)):
            return False
        for target in map(NodeId.parse, self.targets):
            if covers_file(target.path, job.file) and (not target.name or not test or overlap(target.name, test)):
                return True
        return not self.targets


@dataclass
class ReachedTests:
    has_workflows: bool = False
    has_lists: bool = False
    # A script that runs tests was read only in part.
    is_partial: bool = False
    lane_calls: set[LaneCall] = field(default_factory=set)
    # The paths and node ids that have to exist, with where they are written. The dict serves as an ordered set.
    named: dict[tuple[Location, str], None] = field(default_factory=dict)
    # Those of `named` that CI only leaves out or watches. No job fails if one of them is missing.
    unneeded: set[tuple[Location, str]] = field(default_factory=set)
    # The calls of pytest whose tests can't be known.
    blind_spots: list[Location] = field(default_factory=list)
    # By path or glob: the name of a class or a test, which is empty for all tests, and the route.
    _selections: dict[str, set[tuple[str, Route]]] = field(default_factory=lambda: defaultdict(set))
    _globs: set[str] = field(default_factory=set)

    def add(self, target: str, route: Route) -> None:
        """Record that CI runs a path, a glob or a node id."""
        path, name = NodeId.parse(target)
        self._selections[path].add((name or "", route))
        if is_glob(path):
            self._globs.add(path)

    def require(self, location: Location, target: str, *, is_needed: bool = True) -> None:
        """Record that a path or a node id has to exist."""
        mention = (location, target)
        if is_needed:
            self.unneeded.discard(mention)
        elif mention not in self.named:
            self.unneeded.add(mention)
        self.named[mention] = None

    def runs(self, file: str, test: str) -> bool:
        """Tell whether CI runs a test through one of the added targets. Lanes don't count here."""
        return any(self.find_routes(file, test))

    def runs_job(self, job: Job, test: str = "") -> bool:
        """Tell whether CI runs a lane's job, and in it this test."""
        return any(call.takes(job, test) for call in self.lane_calls)

    def find_routes(self, file: str, test: str) -> Iterator[Route]:
        """Yield the route of each call that runs a test. Lanes don't count here."""
        for path, route in self._find_selections(file, test):
            if not _leaves_out(route, path, file, test):
                yield route

    def is_left_out(self, file: str, test: str) -> bool:
        """Tell whether some call would run a test, but for its options."""
        return any(_leaves_out(route, path, file, test) for path, route in self._find_selections(file, test))

    def _find_selections(self, file: str, test: str) -> Iterator[tuple[str, Route]]:
        globs = [glob for glob in self._globs if covers_file(glob, file)]
        for path in (file, *folders_above(file), *globs):
            for name, route in self._selections.get(path, ()):
                if not name or overlap(name, test):
                    yield path, route


def _leaves_out(route: Route, target: str, file: str, test: str) -> bool:
    node_id = str(NodeId(file, test))
    if keywords.deselects(route.keyword, node_id):
        return True
    if any(SEPARATOR in exclusion and covers_node(exclusion, node_id) for exclusion in route.excluded):
        return True
    if target == file:
        # pytest runs a file that it is given by name, even an ignored one.
        return False
    if route.file_names and not is_glob(target) and not fits_name_patterns(file, route.file_names):
        return True
    return any(_ignores(exclusion, file) for exclusion in route.excluded if SEPARATOR not in exclusion)


def _ignores(exclusion: str, file: str) -> bool:
    if covers_file(exclusion, file):
        return True
    # In `--ignore-glob`, a `*` also matches a slash, and a match of a folder leaves out all below it.
    return is_glob(exclusion) and (fnmatch.fnmatchcase(file, exclusion) or fnmatch.fnmatchcase(file, f"{exclusion}/*"))
