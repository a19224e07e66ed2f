"""What `run`, `plan` and `exec` share: the options that choose tests and cards, and the jobs that they come to."""

import argparse
import dataclasses
import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cardlane.config import Lane, Project
from cardlane.errors import HostError, UsageError, tell
from cardlane.events import Shard
from cardlane.lanes import Job, choose_lanes, jobs_of, narrow, set_aside_what_needs_a_card, unmatched_entries
from cardlane.lanes.durations import read_durations
from cardlane.lanes.selection import Selection, unclaimed
from cardlane.lanes.shards import cut
from cardlane.lanes.tests_from import read_list

DEFAULT_WAIT_SECONDS = 600
MOST_SHARDS = 1024


def seconds(word: str) -> float:
    if not (value := float(word)) >= 0:
        raise argparse.ArgumentTypeError(f"{word!r} is not 0 or more seconds")
    return value


def card_count(word: str) -> int:
    if (value := int(word)) < 1:
        raise argparse.ArgumentTypeError(f"{word!r} is not 1 or more cards")
    return value


def count(word: str) -> int:
    if (value := int(word)) < 0:
        raise argparse.ArgumentTypeError(f"{word!r} is not 0 or more")
    return value


def shard(word: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", word)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MOST_SHARDS:
        raise argparse.ArgumentTypeError(f"{word!r} is not I/N, with I from 1 to N and N up to {MOST_SHARDS}")
    return int(match[1]), int(match[2])


WAIT: dict[str, dict[str, Any]] = {
    "--wait": {"metavar": "SECONDS", "type": seconds, "help": "for busy cards; 600, or without end on a terminal"}
}
TESTS: dict[str, dict[str, Any]] = {
    "lanes": {"nargs": "*", "metavar": "LANE", "help": "without one, every default lane that fits"},
    "--tests-from": {
        "metavar": "FILE",
        "type": Path,
        "help": "only the files and node ids that it lists, one on a line",
    },
    "--shard": {"metavar": "I/N", "type": shard, "help": "only the I-th of N parts of equal card time"},
}


@dataclass(frozen=True)
class Choice:
    lanes: list[Lane]
    jobs: list[Job]
    lanes_are_named: bool
    shard: Shard | None = None

    def with_only(self, jobs: list[Job]) -> "Choice":
        """A lane that loses all its jobs goes too. One that never had any stays, to be reported as empty."""
        lost = {job.lane.name for job in self.jobs} - {job.lane.name for job in jobs}
        return dataclasses.replace(self, lanes=[lane for lane in self.lanes if lane.name not in lost], jobs=jobs)


def require_linux(command: str) -> None:
    if sys.platform != "linux":
        raise HostError(
            f"`cardlane {command}` needs Linux, and this is {sys.platform}.", "Use a Linux container or WSL 2."
        )


def seconds_to_wait(options: argparse.Namespace) -> float:
    return (
        float(options.wait) if options.wait is not None else math.inf if sys.stdout.isatty() else DEFAULT_WAIT_SECONDS
    )


def choose(project: Project, options: argparse.Namespace, selection: Selection, suites: Sequence[str] = ()) -> Choice:
    listed = None if options.tests_from is None else read_list(options.tests_from, project.root)
    names = options.lanes or (_lanes_for(listed, project) if listed and not suites else ())
    lanes = choose_lanes(project, names, suites)
    every_job = jobs_of(project, lanes)
    for warning in unmatched_entries(lanes, every_job):
        tell(warning)
    if selection.wanted or listed is not None:
        lanes = [lane for lane in lanes if any(job.lane is lane for job in every_job)]
    choice = Choice(lanes, every_job, bool(names or suites or selection.wanted))
    jobs = narrow(every_job, selection)
    if listed is not None:
        _require_lanes_for(unclaimed(listed, every_job), project, options.tests_from)
        ours = tuple(set(listed) - set(unclaimed(listed, jobs)))
        jobs = narrow(jobs, Selection(tuple(sorted(ours)))) if ours else []
    return choice.with_only(jobs)


def share_of(choice: Choice, project: Project, options: argparse.Namespace, backend: str) -> Choice:
    """Fit the chosen jobs to the backend, and keep those of the shard that was asked for."""
    if backend == "virtual":
        choice = choice.with_only(set_aside_what_needs_a_card(choice.jobs))
    if options.shard is None:
        return choice
    jobs = choice.jobs
    index, parts = options.shard
    shards, split = cut(jobs, read_durations(project.root), parts)
    share = [job for job, number in zip(jobs, shards, strict=True) if number == index]
    elsewhere = {job.lane.name for job, number in zip(jobs, shards, strict=True) if number != index}
    divided = tuple(sorted(elsewhere & {job.lane.name for job in share}))
    return dataclasses.replace(choice.with_only(share), shard=Shard(index, parts, split, divided))


def _lanes_for(listed: Sequence[str], project: Project) -> list[str]:
    """The default lanes, and another only for an entry that none of those holds."""
    defaults = [lane for lane in project.lanes.values() if lane.default]
    left = unclaimed(listed, jobs_of(project, defaults))
    others = [lane for lane in project.lanes.values() if not lane.default] if left else []
    jobs = jobs_of(project, others)
    holding = [lane for lane in others if len(unclaimed(left, [job for job in jobs if job.lane is lane])) < len(left)]
    return [lane.name for lane in (*defaults, *holding)]


def _require_lanes_for(entries: Sequence[str], project: Project, file: Path) -> None:
    """An entry of a lane that wasn't named is left to that lane's own run. One of no lane would never run."""
    for entry in unclaimed(entries, jobs_of(project, list(project.lanes.values()))) if entries else ():
        raise UsageError(
            f"{file} lists {entry}, which is in no lane.", "Add it to a lane's paths, or take it off the list."
        )
