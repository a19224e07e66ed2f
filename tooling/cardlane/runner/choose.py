"""Choose the lanes and the jobs of a run. `cardlane plan` chooses in the same way, on any system."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cardlane.config import Lane, Project
from cardlane.config.placeholders import escape_placeholders
from cardlane.errors import UsageError, tell
from cardlane.events import LaneLeftOut, Shard, UnaffectedJob
from cardlane.lanes import (
    Job,
    choose_lanes,
    list_unmatched_entries,
    make_jobs,
    narrow_jobs,
    set_aside_what_needs_a_card,
)
from cardlane.lanes.claims import Claims
from cardlane.lanes.commands import runs_pytest
from cardlane.lanes.durations import read_durations
from cardlane.lanes.jobs import find_claims
from cardlane.lanes.names import split_lanes_from_paths, warn_of_unknown_names
from cardlane.lanes.pytest_call import ADDOPTS_VARIABLE, PytestCall
from cardlane.lanes.refusals import require_runnable_jobs
from cardlane.lanes.searches import assign_searches
from cardlane.lanes.selection import Selection, list_unclaimed, start_at_named_paths
from cardlane.lanes.shards import split_into_shards
from cardlane.lanes.tests_from import read_live_entries
from cardlane.lanes.unit_scope import UnitScope, find_unit_entries
from cardlane.node_id import NodeId
from cardlane.phrases import name_some
from cardlane.sizing import size_jobs

MOST_NAMED_TESTS = 5


@dataclass(frozen=True)
class Choice:
    """Some lanes, and those of their jobs that are to run."""

    lanes: list[Lane]
    jobs: list[Job]
    # Whether the user asked for these lanes, or they are only the default ones.
    lanes_are_named: bool
    shard: Shard | None = None
    # As in `events.RunStarted`.
    taken_by_other_lanes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # These two are for `assign_searches`.
    paths_not_to_search: Sequence[str] = ()
    scopes: Sequence[Sequence[str]] = ()
    # These four are as in `events.RunStarted`.
    since: str | None = None
    unaffected: Sequence[UnaffectedJob] = ()
    left_to_unit: Sequence[str] = ()
    stale_entries: Sequence[str] = ()

    def with_only(self, jobs: list[Job]) -> "Choice":
        """Replace the jobs. A lane that loses all its jobs goes. One that never had any stays, to be shown as empty."""
        emptied = _lane_names(self.jobs) - _lane_names(jobs)
        lanes = [lane for lane in self.lanes if lane.name not in emptied]
        return dataclasses.replace(self, lanes=lanes, jobs=jobs)

    def without(self, left_out: Sequence[LaneLeftOut]) -> "Choice":
        """Drop the lanes, or their jobs of one size, that don't fit a host."""
        jobs = self.jobs
        for event in left_out:
            jobs = [job for job in jobs if not event.covers(job.lane.name, job.lane.cards)]
        return self.with_only(jobs)

    def list_start_folders(self, root: Path) -> list[Path]:
        """List the project's folders from which the jobs' pytest looks for its settings."""
        return [root / job.start_folder for job in self.jobs if not job.is_suite and runs_pytest(job.lane)]


def choose_jobs(
    project: Project,
    lane_words: Sequence[str],
    tests_from: Path | None,
    selection: Selection,
    suites: Sequence[str] = (),
    pytest_args: Sequence[str] = (),
    variants: Sequence[str] = (),
) -> Choice:
    """Choose by named lanes, paths, suites and variants, by a file that lists tests, and by pytest's arguments."""
    lane_names, paths = split_lanes_from_paths(project, lane_words)
    selection = dataclasses.replace(selection, wanted=(*paths, *selection.wanted), variants=tuple(variants))
    listed: list[str] = []
    stale_entries: list[str] = []
    if tests_from is not None:
        listed, stale_entries = read_live_entries(tests_from, project.root, allows_stale=selection.allows_stale)
    left_to_unit = find_unit_entries(project, listed)
    if selection.allows_unit_tests and selection.wanted:
        named_unit_entries = find_unit_entries(project, selection.wanted)
        left_to_unit = list(dict.fromkeys([*left_to_unit, *named_unit_entries]))
        selection = _drop_from_wanted(project, selection, named_unit_entries)
        if not selection.wanted:
            return Choice([], [], lanes_are_named=True, left_to_unit=left_to_unit, stale_entries=stale_entries)

    named_paths = [NodeId.parse(entry).path for entry in selection.wanted]
    call = PytestCall(os.environ.get(ADDOPTS_VARIABLE, ""), pytest_args, list(dict.fromkeys(named_paths)))
    if (listed or selection.wanted) and not lane_names and not suites:
        lane_names = _find_lanes_for([*listed, *selection.wanted], project, call)

    lanes = choose_lanes(project, lane_names, suites)
    claims = find_claims(project, lanes, call)
    all_jobs = size_jobs(project, make_jobs(project, lanes, claims))
    filtered_lanes: set[str] = set()
    if selection.filters_tests:
        filtered_lanes = claims.lanes_with_files_left_out
    _warn_of_idle_entries([lane for lane in lanes if lane.name not in filtered_lanes], all_jobs, claims)
    # The user's filter may empty a lane.
    emptied_lanes = filtered_lanes - _lane_names(all_jobs)
    # With no job at all the lanes stay, so that the run says which lane was empty.
    if all_jobs:
        emptied_lanes |= {lane.name for lane in lanes if lane.may_be_empty} - _lane_names(all_jobs)
    lanes = [lane for lane in lanes if lane.name not in emptied_lanes]

    scopes: list[Sequence[str]] = []
    jobs = start_at_named_paths(narrow_jobs(all_jobs, selection), selection.wanted)
    if selection.wanted:
        scopes.append(selection.wanted)
    if tests_from is not None:
        for_lanes_only = _subtract(listed, left_to_unit)
        _require_lanes_for(list_unclaimed(for_lanes_only, all_jobs), project, call, tests_from)
        jobs = _keep_listed(jobs, listed)
        scopes.append(listed)

    require_runnable_jobs(project, jobs)
    warn_of_unknown_names(project.root, selection.wanted)
    jobs = _hand_words_to_commands(jobs, pytest_args)

    taken = {}
    if scopes or variants:
        lanes_with_jobs = _lane_names(all_jobs)
        lanes = [lane for lane in lanes if lane.name in lanes_with_jobs]
    else:
        taken = _find_taken_by_other_lanes(project, lanes, claims)
    for name, tests in taken.items():
        tell(_describe_taken(name, tests))

    choice = Choice(
        lanes=lanes,
        jobs=all_jobs,
        lanes_are_named=bool(lane_names or suites or selection.wanted or variants),
        taken_by_other_lanes=taken,
        paths_not_to_search=[*claims.claimed_paths, *selection.unwanted],
        scopes=scopes,
        left_to_unit=left_to_unit,
        stale_entries=stale_entries,
    )
    return choice.with_only(jobs)


def fit_to_backend(choice: Choice, backend: str, root: Path) -> Choice:
    """On the virtual backend, set aside the tests that need a card. Give the searches to the jobs that then run."""
    jobs = choice.jobs
    if backend == "virtual":
        jobs = set_aside_what_needs_a_card(jobs)
    return choice.with_only(assign_searches(root, jobs, choice.paths_not_to_search, choice.scopes))


def keep_shard(choice: Choice, shard: tuple[int, int] | None, root: Path) -> Choice:
    """Keep the jobs of one shard, which is given as its number and the number of all shards."""
    if shard is None:
        return choice
    index, count = shard
    shard_of_each_job, split = split_into_shards(choice.jobs, read_durations(root), count)
    ours = []
    others = []
    for job, number in zip(choice.jobs, shard_of_each_job, strict=True):
        if number == index:
            ours.append(job)
        else:
            others.append(job)
    divided_lanes = tuple(sorted(_lane_names(ours) & _lane_names(others)))
    return dataclasses.replace(choice.with_only(ours), shard=Shard(index, count, split, divided_lanes))


def keep_last_failed(choice: Choice, failed: Mapping[str, Mapping[str, Sequence[str]]]) -> Choice:
    """Keep only the tests in `failed`, which lists them by group and file."""
    jobs = []
    for job in choice.jobs:
        failed_by_file = failed.get(job.group, {})
        failed_tests = [test for file in job.pick_own_files(failed_by_file) for test in failed_by_file[file]]
        tests = tuple(test for test in failed_tests if job.may_run(test))
        if job.file in failed_tests:
            jobs.append(job)
        elif tests:
            jobs.append(dataclasses.replace(job, keep=tests))
    return choice.with_only(jobs)


def _drop_from_wanted(project: Project, selection: Selection, unit_entries: Sequence[str]) -> Selection:
    """Drop the entries that have only unit tests."""
    scope = UnitScope(project)
    only_unit = [entry for entry in unit_entries if not scope.has_tests_of_lanes(entry)]
    return dataclasses.replace(selection, wanted=tuple(_subtract(selection.wanted, only_unit)))


def _subtract(entries: Sequence[str], others: Sequence[str]) -> list[str]:
    unwanted = set(others)
    return [entry for entry in entries if entry not in unwanted]


def _hand_words_to_commands(jobs: list[Job], words: Sequence[str]) -> list[Job]:
    """Add the user's words after `--` to the commands, if no job calls pytest. Otherwise they are meant for pytest."""
    if not words:
        return jobs
    command_lanes = dict.fromkeys(job.lane.name for job in jobs if not runs_pytest(job.lane))
    if any(runs_pytest(job.lane) for job in jobs):
        if command_lanes:
            names = name_some(list(command_lanes), MOST_NAMED_TESTS)
            tell(f"Warning: only pytest gets the words after `--`. These lanes run their commands unchanged: {names}.")
        return jobs
    escaped = tuple(map(escape_placeholders, words))
    return [dataclasses.replace(job, lane=dataclasses.replace(job.lane, args=job.lane.args + escaped)) for job in jobs]


def _warn_of_idle_entries(lanes: Sequence[Lane], jobs: Sequence[Job], claims: Claims) -> None:
    for warning in list_unmatched_entries(lanes, jobs):
        tell(warning)
    for lane in lanes:
        if lane.paths:
            for entry in claims.empty_entries[lane.name]:
                tell(f"Warning: lane {lane.name} runs nothing of {entry!r}: pytest's settings take no file there.")


def _find_taken_by_other_lanes(project: Project, lanes: Sequence[Lane], claims: Claims) -> dict[str, tuple[str, ...]]:
    """Find the tests of the chosen default lanes that only a lane with `default = false` runs, by that lane."""
    covered = {lane.name for lane in lanes} | {lane.name for lane in project.lanes.values() if lane.default}
    taken: dict[str, dict[str, None]] = defaultdict(dict)
    for lane in lanes:
        if lane.default and lane.paths:
            for test, takers in claims.list_lost_by(lane):
                if covered.isdisjoint(takers):
                    taken[takers[0]][test] = None
    return {name: tuple(tests) for name, tests in taken.items()}


def _describe_taken(lane_name: str, tests: Sequence[str]) -> str:
    names = name_some(tests, MOST_NAMED_TESTS)
    return f"No default lane runs {names}: lane {lane_name} has a more specific entry, and has `default = false`."


def _lane_names(jobs: Sequence[Job]) -> set[str]:
    return {job.lane.name for job in jobs}


def _keep_listed(jobs: Sequence[Job], listed: Sequence[str]) -> list[Job]:
    wanted = set(listed) - set(list_unclaimed(listed, jobs))
    if not wanted:
        return []
    return narrow_jobs(jobs, Selection(tuple(sorted(wanted))))


def _make_jobs_for(call: PytestCall, project: Project, lanes: Sequence[Lane]) -> list[Job]:
    return make_jobs(project, lanes, find_claims(project, lanes, call))


def _find_lanes_for(listed: Sequence[str], project: Project, call: PytestCall) -> list[str]:
    """Name the default lanes, and another lane only if it has a listed test that none of those has."""
    default_lanes = [lane for lane in project.lanes.values() if lane.default]
    names = [lane.name for lane in default_lanes]
    missing = list_unclaimed(listed, _make_jobs_for(call, project, default_lanes))
    other_lanes = []
    if missing:
        other_lanes = [lane for lane in project.lanes.values() if not lane.default]
    other_jobs = _make_jobs_for(call, project, other_lanes)
    for lane in other_lanes:
        lane_jobs = [job for job in other_jobs if job.lane.name == lane.name]
        if len(list_unclaimed(missing, lane_jobs)) < len(missing):
            names.append(lane.name)
    return names


def _require_lanes_for(entries: Sequence[str], project: Project, call: PytestCall, file: Path) -> None:
    """Refuse an entry of no lane, which would never run. One of a lane that wasn't named is left to that lane's run."""
    if not entries:
        return
    for entry in list_unclaimed(entries, _make_jobs_for(call, project, list(project.lanes.values()))):
        raise UsageError(
            f"{file} lists {entry}, which is in no lane.",
            "Add it to a lane's paths or to tool.cardlane.unit.paths, or take it off the list.",
        )
