"""Tell which tests of a path, a glob or a node id are unit tests, and which belong to a lane."""

import functools
import posixpath
from collections.abc import Sequence

from cardlane.config import Project
from cardlane.lanes.discovery import TestFiles, contains_tests
from cardlane.lanes.ownership import list_owned_by_lanes
from cardlane.lanes.patterns import covers_file, covers_node, is_glob
from cardlane.lanes.pytest_settings import find_pytest_settings, get_words
from cardlane.node_id import NodeId


class UnitScope:
    """The tests that `cardlane unit` runs. All entries are relative to the root."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._test_files = TestFiles(project.root)
        _, settings = find_pytest_settings(project.root)
        testpaths = [posixpath.normpath(path) for path in get_words(settings, "testpaths")]
        # It is empty if neither cardlane's config nor pytest's says where the unit tests are.
        self.declared_paths = list(project.unit.paths) or testpaths

    def list_targets(self, entry: str) -> list[str]:
        """List the paths and node ids that make pytest run the unit tests of an entry. There may be none."""
        targets = []
        for part in self._expand_glob(entry):
            for scope in self.declared_paths or ["."]:
                if _contains(scope, part):
                    targets.append(part)
                elif _contains(part, scope):
                    targets += self._expand_glob(scope)
        return [target for target in dict.fromkeys(targets) if self._has_test_of_no_lane(target)]

    def has_tests_of_lanes(self, entry: str) -> bool:
        """Tell whether a lane owns some test of an entry."""
        for part in self._expand_glob(entry):
            if any(_contains(owned, part) or _contains(part, owned) for owned in self._owned):
                return True
        return False

    @functools.cached_property
    def _owned(self) -> list[str]:
        paths, node_ids = list_owned_by_lanes(self._project)
        return [*paths, *node_ids]

    def _expand_glob(self, entry: str) -> list[str]:
        node = NodeId.parse(entry)
        if not is_glob(node.path):
            return [entry]
        return [str(node.with_path(file)) for file in self._test_files.under(node.path) or ()]

    def _has_test_of_no_lane(self, target: str) -> bool:
        path = self._project.root / NodeId.parse(target).path
        if not path.exists() or not contains_tests(path):
            return False
        parts = [target]
        if path.is_dir():
            parts = self._test_files.under(target) or []
        return not all(self._is_owned(part) for part in parts)

    def _is_owned(self, part: str) -> bool:
        return any(_contains(owned, part) for owned in self._owned)


def find_unit_entries(project: Project, entries: Sequence[str]) -> list[str]:
    """Pick the entries that have unit tests.

    A project that doesn't say where its unit tests are has none here. A test that its lanes forgot would look like one.
    """
    if not entries:
        return []
    scope = UnitScope(project)
    if not scope.declared_paths:
        return []
    return [entry for entry in entries if scope.list_targets(entry)]


def _contains(outer: str, inner: str) -> bool:
    """Tell whether a folder, a file, a glob or a node id has all the tests of another."""
    if NodeId.parse(outer).name is not None:
        return covers_node(outer, inner)
    return covers_file(outer, NodeId.parse(inner).path)
