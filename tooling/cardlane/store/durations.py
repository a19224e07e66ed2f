"""Write the times that runs have measured into the project's `.test_durations`. `lanes.durations` reads that file."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from cardlane.config import Lane, Project
from cardlane.files import replace_file
from cardlane.lanes.commands import find_target
from cardlane.lanes.durations import FILE_NAME, list_duration_paths, name_lane_duration, read_durations
from cardlane.lanes.patterns import covers_file
from cardlane.node_id import NodeId
from cardlane.results.case import BAD_OUTCOMES, RAN_OUTCOMES
from cardlane.results.job import JobResult
from cardlane.results.run import RunResult


@dataclass(frozen=True)
class StoredDurations:
    """How many jobs of some runs have given a duration."""

    stored: int
    # The jobs that ran on the virtual backend, and for which there was a time already.
    virtual_over_known: int


def is_measured(job: JobResult, run: RunResult) -> bool:
    """Tell whether a job's time predicts its next run. That of a job that failed, or ran only some tests, doesn't."""
    if run.run.selective or run.was_debugged or job.plan.cards == 0:
        return False
    has_ended = job.end is not None or job.is_carried_whole
    if not has_ended or job.ran_in_parts:
        return False
    for case in job.cases:
        if case.outcome in BAD_OUTCOMES or case.is_flaky or not case.was_tried:
            return False
    return any(case.outcome in RAN_OUTCOMES for case in job.cases)


def store_durations(project: Project, runs: Sequence[RunResult], *, lets_virtual_replace: bool) -> StoredDurations:
    """Update the entries that the runs have measured, and keep all others.

    The file doesn't say where a time is from. So a time from the virtual backend only fills a gap, unless the caller
    lets it replace one.
    """
    real_jobs = _list_measured(run for run in runs if run.run.backend != "virtual")
    virtual_jobs = _list_measured(run for run in runs if run.run.backend == "virtual")
    durations = read_durations(project.root)
    durations |= _make_entries(real_jobs, durations, project)

    known_paths = {NodeId.parse(key).path for key in durations}
    new_jobs = [job for job in virtual_jobs if known_paths.isdisjoint(_list_paths(job))]
    virtual_over_known = len(virtual_jobs) - len(new_jobs)
    if not lets_virtual_replace:
        virtual_jobs = new_jobs
    durations |= _make_entries(virtual_jobs, durations, project)

    stored = len(real_jobs) + len(virtual_jobs)
    if stored:
        text = json.dumps(durations, indent=4, sort_keys=True) + "\n"
        replace_file(project.root / FILE_NAME, text.encode())
    return StoredDurations(stored, virtual_over_known)


def _list_measured(runs: Iterable[RunResult]) -> list[JobResult]:
    return [job for run in runs for job in run.jobs if is_measured(job, run)]


def _list_paths(job: JobResult) -> list[str]:
    """List the paths of all the keys that could give a time for the job, or that the job's times could replace."""
    files = {job.plan.target, *(NodeId.parse(case.test).path for case in job.cases)}
    return [path for file in files for path in list_duration_paths(file, job.plan.lane, job.plan.variant)]


def _make_entries(jobs: Sequence[JobResult], known: Mapping[str, float], project: Project) -> dict[str, float]:
    """Return the seconds by key. Of several times for one key, as under several labels, the longest is kept."""
    known_paths = {NodeId.parse(key).path for key in known}
    lanes_by_file: dict[str, set[str]] = {}
    for job in jobs:
        file = job.plan.target
        if file not in lanes_by_file:
            lanes_by_file[file] = {lane.name for lane in project.lanes.values() if _may_run(lane, file, project)}
        lanes_by_file[file].add(job.plan.lane)

    entries: dict[str, float] = {}
    for job in jobs:
        plan = job.plan
        is_shared = (
            len(lanes_by_file[plan.target]) > 1 or name_lane_duration(plan.target, plan.lane, None) in known_paths
        )
        for test, seconds in _list_times(job).items():
            keys = []
            if plan.variant is None:
                # pytest-split reads only these.
                keys.append(test)
            if plan.variant is not None or is_shared:
                keys.append(name_lane_duration(test, plan.lane, plan.variant))
            for key in keys:
                entries[key] = max(entries.get(key, 0.0), round(seconds, 3))
    return entries


def _list_times(job: JobResult) -> dict[str, float]:
    """Return the seconds of each test of a job, and those of its file if that ran whole."""
    times = {case.test: case.seconds for case in job.cases if case.outcome in RAN_OUTCOMES}
    if _has_run_whole_file(job) and not job.deselected:
        times[job.plan.target] = job.seconds
    return times


def _has_run_whole_file(job: JobResult) -> bool:
    if job.plan.runs_whole_file is not None:
        return job.plan.runs_whole_file
    # The run is from an earlier release.
    found = [attempt.selection.found for attempt in job.tries if attempt.selection]
    return len(job.cases) >= max(found, default=0)


def _may_run(lane: Lane, file: str, project: Project) -> bool:
    """Tell whether a lane names a job's file. Another lane may still win the file, by a more specific entry."""
    if PurePosixPath(file).stem.removeprefix("test_") in lane.suites:
        return True
    if lane.command and not lane.paths:
        return find_target(project.root, lane) == file
    return any(covers_file(NodeId.parse(entry).path, file) for entry in lane.paths)
