"""Decide which lane runs each test, where the `paths` of several lanes name it. The most specific entry wins."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from cardlane.config import Lane, Project
from cardlane.errors import UsageError
from cardlane.lanes.discovery import SUPPORT_FILES, TestFiles, is_excluded
from cardlane.lanes.patterns import covers_file, covers_node, literal_prefix
from cardlane.lanes.pytest_call import PytestCall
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

    def __init__(self, project: Project, must_exist: Collection[str], call: PytestCall) -> None:
        """Read the `paths` of all lanes. In the lanes named by `must_exist`, a path that is missing is an error."""
        # By lane and file: the folder in which the file was found, or None if an entry names the file itself.
        self._folders: dict[str, dict[str, str | None]] = defaultdict(dict)
        # By file and lane: the lane's best entry for the whole file.
        self._specificity: dict[str, dict[str, _Specificity]] = defaultdict(dict)
        # By file and lane: the node ids that the lane names in the file.
        self._node_ids: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        # The files of all lanes, and the folders in which the lanes' entries start.
        self.claimed_paths: set[str] = set()
        # By lane: the folders and globs in which no test file was found.
        self.empty_entries: dict[str, list[str]] = defaultdict(list)
        self.lanes_with_files_left_out: set[str] = set()

        for lane in project.lanes.values():
            test_files = TestFiles(project.root, call.list_words(lane), lane.cwd)
            named_files = []
            if not lane.command:
                named_files = _list_named_files(call, test_files) + _list_skipped_non_python_files(lane, project.root)
            for entry in map(NodeId.parse, lane.paths):
                found = test_files.of_lane(lane, entry.path)
                if found is not None:
                    named = [file for file in named_files if covers_file(entry.path, file)]
                    self._add_entry(lane, entry, sorted({*found, *named}), test_files)
                elif lane.name in must_exist and not lane.may_be_empty:
                    key = f"tool.cardlane.lanes.{lane.name}.paths"
                    raise UsageError(f"{project.config_file}: {key} names {entry.path!r}, which doesn't exist.")

    def _add_entry(self, lane: Lane, entry: NodeId, files: list[str], test_files: TestFiles) -> None:
        lane_name = lane.name
        # What pytest's options and `exclude` leave out still counts, so that neither moves the other files.
        left_out = test_files.list_left_out(entry.path, files)
        specificity = _Specificity(-len(files) - len(left_out), _measure_depth(entry.path))
        if left_out:
            self.lanes_with_files_left_out.add(lane_name)

        start = test_files.start_of(entry.path)
        self.claimed_paths.update((start, *files))
        if not files and not lane.may_be_empty:
            self.empty_entries[lane_name].append(str(entry))
        for file in files:
            if is_excluded(lane, file):
                continue
            if file == entry.path:
                self._folders[lane_name][file] = None
            else:
                self._folders[lane_name].setdefault(file, start)

            if entry.name is None:
                best = self._specificity[file].get(lane_name, specificity)
                self._specificity[file][lane_name] = max(best, specificity)
            elif not any(covers_node(node, str(entry.with_path(file))) for node in _list_excluded_nodes(lane, file)):
                self._node_ids[file][lane_name].append(str(entry.with_path(file)))

    def list_won_by(self, lane: Lane) -> Iterator[Claim]:
        """Yield a claim for each file of which the lane runs all or a part."""
        for file, folder in self._folders[lane.name].items():
            own_nodes = self._node_ids[file][lane.name]
            without = self._list_nodes_of_other_lanes(file, own_nodes) + _list_excluded_nodes(lane, file)
            if self._wins_whole_file(lane.name, file):
                yield Claim(file, folder, only=(), without=without)
            elif own_nodes:
                yield Claim(file, None, only=tuple(dict.fromkeys(own_nodes)), without=without)

    def list_lost_by(self, lane: Lane) -> Iterator[tuple[str, list[str]]]:
        """Yield each file and node id that other lanes take from this one, with the names of those lanes."""
        for file in self._folders[lane.name]:
            if self._wins_whole_file(lane.name, file):
                for node in self._list_nodes_of_other_lanes(file, self._node_ids[file][lane.name]):
                    yield node, [name for name, nodes in self._node_ids[file].items() if node in nodes]
            elif lane.name in self._specificity[file]:
                yield file, [name for name in self._specificity[file] if self._wins_whole_file(name, file)]

    def _wins_whole_file(self, lane_name: str, file: str) -> bool:
        by_lane = self._specificity[file]
        return lane_name in by_lane and by_lane[lane_name] == max(by_lane.values())

    def _list_nodes_of_other_lanes(self, file: str, own_nodes: list[str]) -> tuple[str, ...]:
        """List the node ids that other lanes take. One that contains a node id of this lane is less specific."""
        all_nodes = dict.fromkeys(node for nodes in self._node_ids[file].values() for node in nodes)
        return tuple(node for node in all_nodes if not any(covers_node(node, own) for own in own_nodes))


def _list_excluded_nodes(lane: Lane, file: str) -> tuple[str, ...]:
    """List the node ids in a file that the lane's `exclude` names."""
    entries = [entry for entry in map(NodeId.parse, lane.exclude) if entry.name is not None]
    return tuple(str(entry.with_path(file)) for entry in entries if covers_file(entry.path, file))


def _list_named_files(call: PytestCall, test_files: TestFiles) -> list[str]:
    """List the files that pytest takes because the user named them, or named a folder that it would not enter."""
    files: list[str] = []
    for path in call.named_paths:
        if ".." not in PurePosixPath(path).parts and PurePosixPath(path).name not in SUPPORT_FILES:
            files += test_files.under(path) or ()
    return files


def _list_skipped_non_python_files(lane: Lane, root: Path) -> list[str]:
    """List the files that aren't Python, and that `skip` or `needs-card` names. A search would run them regardless."""
    paths = [NodeId.parse(entry).path for entry in (*lane.skip, *lane.needs_card)]
    return [path for path in paths if not path.endswith(".py") and os.path.isfile(root / path)]


def _measure_depth(pattern: str) -> int:
    if pattern == ".":
        return 0
    return len(literal_prefix(pattern).split("/"))
