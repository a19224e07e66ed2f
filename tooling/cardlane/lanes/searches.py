"""Have jobs search the lanes' folders for the tests that no plan can see.

A plan imports nothing. So it doesn't know the files that a conftest or a plugin collects, such as doctests or cases in
YAML. For each folder of a lane, one job lets pytest collect whatever in that folder no lane has claimed, and runs it.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from cardlane.lanes.discovery import list_excluded_paths
from cardlane.lanes.jobs import Job


def assign_searches(
    root: Path, jobs: Sequence[Job], left_out: Iterable[str], scopes: Sequence[Sequence[str]]
) -> list[Job]:
    """Give each folder of each lane and variant to the first job in it.

    No job takes a path of `left_out`. `scopes` has the user's lists of paths, and a folder must be within each list.
    """
    names_left_out = _group_names_by_folder(left_out)
    lanes = {job.lane.name: job.lane for job in jobs if job.folder}
    names_excluded = {name: _group_names_by_folder(list_excluded_paths(root, lane)) for name, lane in lanes.items()}
    scope_sets = [set(scope) for scope in scopes]
    searched: set[tuple[str, str]] = set()
    assigned = []
    for job in jobs:
        searches = {}
        for folder in _list_folders_on_the_way(job):
            if (job.group, folder) in searched:
                continue
            folders_around = {folder, *map(str, PurePosixPath(folder).parents)}
            # A lane's glob names its files itself, so only a plain folder of the lane is searched.
            is_in_lane = not folders_around.isdisjoint(job.lane.paths)
            is_in_scopes = all(folders_around & scope for scope in scope_sets)
            if is_in_lane and is_in_scopes:
                searched.add((job.group, folder))
                searches[folder] = tuple(sorted(names_left_out[folder] | names_excluded[job.lane.name][folder]))
        assigned.append(dataclasses.replace(job, searches=searches))
    return assigned


def _list_folders_on_the_way(job: Job) -> list[str]:
    """List the folders that the job's pytest goes through, from where it starts down to the file."""
    if job.folder is None or job.only or not job.starts_process:
        return []
    return [str(folder) for folder in PurePosixPath(job.file).parents if folder.is_relative_to(job.folder)]


def _group_names_by_folder(paths: Iterable[str]) -> dict[str, set[str]]:
    """Note each path under its folder, and likewise each folder above it."""
    names: dict[str, set[str]] = defaultdict(set)
    for path in map(PurePosixPath, paths):
        for entry in (path, *path.parents[:-1]):
            names[str(entry.parent)].add(entry.name)
    return names
