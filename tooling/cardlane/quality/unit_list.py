"""Choose the unit tests from a list that may also have the tests of lanes."""

from collections.abc import Sequence
from dataclasses import dataclass

from cardlane.config import Project
from cardlane.errors import UsageError
from cardlane.lanes.unit_scope import UnitScope
from cardlane.node_id import NodeId


@dataclass(frozen=True)
class UnitChoice:
    """The unit tests of a list, and how many of its entries `unit` doesn't run, or runs only in part."""

    # Absolute paths and node ids.
    targets: Sequence[str]
    left_to_lanes: int = 0
    stale: int = 0

    def list_remarks(self) -> list[str]:
        """Count what is left out, for the last line."""
        remarks = []
        if self.left_to_lanes:
            remarks.append(f"{self.left_to_lanes} of the list left to `cardlane run`")
        if self.stale:
            remarks.append(f"{self.stale} of the list stale")
        return remarks


def choose_unit_tests(project: Project, entries: Sequence[str], stale: Sequence[str], source: str) -> UnitChoice:
    """Sort the entries. One that neither `unit` nor a lane would run is an error. `source` names the list."""
    scope = UnitScope(project)
    targets: dict[str, None] = {}
    left_to_lanes = 0
    for entry in entries:
        own_targets = scope.list_targets(entry)
        if scope.has_tests_of_lanes(entry):
            left_to_lanes += 1
        elif not own_targets:
            raise UsageError(
                f"{source} lists {entry}, which is no unit test, and is in no lane.",
                "Add it to tool.cardlane.unit.paths or to a lane's paths, or take it off the list.",
            )
        for node in map(NodeId.parse, own_targets):
            targets[str(node.with_path(str(project.root / node.path)))] = None
    return UnitChoice(list(targets), left_to_lanes, len(stale))
