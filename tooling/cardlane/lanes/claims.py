"""Decide which lane runs each test, where the `paths` of several lanes name it. The most specific entry wins."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from cardlane.config import Lane, Project
from cardlane.errors import UsageError
from cardlane.lanes.discovery import TestFiles
from cardlane.lanes.patterns import covers_node, literal_prefix
from cardlane.node_id import NodeId


class Claim(NamedTuple):
    """The part of one file that a lane runs. The fields mean the same as those of a `Job`."""

    file: str
    folder: str | None
    only: tuple[str, ...]
    without: tuple[str, ...]


class _Specificity(NamedTuple):
    """How exactly an entry names its files. The greater one wins."""

    # The entry that names fewer files is the more specific.
    negative_file_count: int
    # Between two with the same count, the deeper one is.
    depth: int


class Claims:
    """Which lanes name each file and node id, and how exactly."""

    def __init__(self, project: Project, must_exist: Collection[str]) -> None:
        """Read the `paths` of all lanes. In the lanes named by `must_exist`, a path that is missing is an error."""
        self._test_files = TestFiles(project.root)
        # By lane and file: the folder in which the file was found, or None if an entry names the file itself.
        self._folders: dict[str, dict[str, str | None]] = defaultdict(dict)
        # By file and lane: the lane's best entry for the whole file.
        self._specificity: dict[str, dict[str, _Specificity]] = defaultdict(dict)
        # By file and lane: the node ids that the lane names in the file.
        self._node_ids: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))

        for lane in project.lanes.values():
            for entry in lane.paths:
                node = NodeId.parse(entry)
                files = self._test_files.under(node.path)
                if files is not None:
                    self._add_entry(lane.name, node, files)
                elif lane.name in must_exist:
                    key = f"tool.cardlane.lanes.{lane.name}.paths"
                    raise UsageError(f"{project.config_file}: {key} names {node.path!r}, which doesn't exist.")

    def _add_entry(self, lane_name: str, entry: NodeId, files: list[str]) -> None:
        specificity = _Specificity(-len(files), _measure_depth(entry.path))
        start = self._test_files.start_of(entry.path)
        for file in files:
            if file == entry.path:
                self._folders[lane_name][file] = None
            else:
                self._folders[lane_name].setdefault(file, start)

            if entry.name is None:
                best = self._specificity[file].get(lane_name, specificity)
                self._specificity[file][lane_name] = max(best, specificity)
            else:
                self._node_ids[file][lane_name].append(str(entry.with_path(file)))

    def list_won_by(self, lane: Lane) -> Iterator[Claim]:
        """Yield a claim for each file of which the lane runs all or a part."""
        for file, folder in self._folders[lane.name].items():
            own_nodes = self._node_ids[file][lane.name]
            without = self._list_nodes_of_other_lanes(file, own_nodes)
            if self._wins_whole_file(lane, file):
                yield Claim(file, folder, only=(), without=without)
            elif own_nodes:
                yield Claim(file, None, only=tuple(dict.fromkeys(own_nodes)), without=without)

    def _wins_whole_file(self, lane: Lane, file: str) -> bool:
        by_lane = self._specificity[file]
        return lane.name in by_lane and by_lane[lane.name] == max(by_lane.values())

    def _list_nodes_of_other_lanes(self, file: str, own_nodes: list[str]) -> tuple[str, ...]:
        """List the node ids that other lanes take. One that contains a node id of this lane is less specific."""
        all_nodes = dict.fromkeys(node for nodes in self._node_ids[file].values() for node in nodes)
        return tuple(node for node in all_nodes if not any(covers_node(node, own) for own in own_nodes))


def _measure_depth(pattern: str) -> int:
    if pattern == ".":
        return 0
    return len(literal_prefix(pattern).split("/"))
