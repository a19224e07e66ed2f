"""Runs read back from their folders."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from cardlane import events
from cardlane.errors import UsageError
from cardlane.results.job import TestResult
from cardlane.results.run import RunResult


def read_run(folder: Path) -> RunResult:
    file, results = folder / events.EVENTS_FILE, RunResult(folder)
    if not file.is_file():
        raise UsageError(f"{folder} holds no {events.EVENTS_FILE}, so it is no run's folder.")
    for number, event in _events(file):
        if isinstance(event, events.RunStarted) == bool(results.run.backend):
            raise UsageError(f"{file}:{number}: a record has one `run-started` event, at its top.")
        if isinstance(event, events.RunStarted) and event.version > events.FORMAT_VERSION:
            raise UsageError(f"{file} has format version {event.version}.", "Read it with a newer cardlane.")
        try:
            results.add(event)
        except IndexError:
            raise UsageError(f"{file}:{number}: the event is of a job that was never planned or started.") from None
    if not results.run.backend:
        raise UsageError(f"{file} holds no whole event: the run died before it had planned a job.")
    if results.end is None:
        results.break_off()
    return results


def _events(file: Path) -> Iterator[tuple[int, events.Event]]:
    with open(file, "rb") as stream:
        for number in itertools.count(1):
            if not (line := stream.readline(events.LONGEST_LINE_BYTES)):
                return
            if len(line) == events.LONGEST_LINE_BYTES:
                raise UsageError(f"{file}:{number} is longer than the limit of {events.LONGEST_LINE_BYTES >> 20} MiB.")
            try:
                if line.strip() and (event := events.from_line(line)):
                    yield number, event
            except ValueError as error:
                # A run that is killed while it writes leaves its last line torn.
                if stream.read(1 << 16).strip(b"\0 \r\n"):
                    raise UsageError(f"{file}:{number} is no event: {error}.") from None


def with_every_shard(runs: Sequence[RunResult]) -> list[RunResult]:
    """A shard that is missing becomes a run whose one job is an error, and so does a share that a shard left out."""
    splits: dict[tuple[str, int], dict[int, RunResult]] = defaultdict(dict)
    for run in runs:
        shard = run.run.shard
        if shard and (twin := splits[shard.split, shard.count].setdefault(shard.index, run)) is not run:
            both = f"{twin.folder} and {run.folder} are both shard {shard.index}/{shard.count}"
            raise UsageError(f"{both}.", "Name each shard once.")
    missing = []
    for (_, count), found in splits.items():
        _restore_left_out(list(found.values()))
        absent = [index for index in range(1, count + 1) if index not in found]
        missing += [_stand_in(index, count, list(found.values())) for index in absent]
    return [*runs, *missing]


def _restore_left_out(shards: Sequence[RunResult]) -> None:
    """A lane that one host ran and another left out would otherwise look whole."""
    taken = {job.plan.lane for shard in shards for job in shard.jobs}
    for shard in shards:
        for lane in taken & shard.left_out.keys():
            shard.blocked[lane] = reason = shard.left_out.pop(lane)
            for job in (job for job in shard.all_jobs if job.plan.lane == lane and job.plan.starts_process):
                job.cases = [
                    TestResult(job.plan.target, "error", 0, f"not run: {reason}", was_tried=False, counts=False)
                ]


def _stand_in(index: int, count: int, siblings: Sequence[RunResult]) -> RunResult:
    lanes = ", ".join(dict.fromkeys(lane for run in siblings for lane in run.run.lanes)) or "any lane"
    plan = events.PlannedJob(lanes, f"shard {index}/{count}", 0, "")
    results = RunResult(siblings[0].folder)
    results.add(dataclasses.replace(siblings[0].run, lanes=(), jobs=(plan,), shard=None))
    cause = "the shard is missing: its folder wasn't named, or it was cut from other tests or other durations"
    results.all_jobs[0].cases.append(TestResult(plan.target, "error", message=cause, was_tried=False))
    return results
