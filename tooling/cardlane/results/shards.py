"""Merge the runs of several shards into one whole, in which nothing can be missing unnoticed."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

from cardlane import events
from cardlane.errors import UsageError
from cardlane.results.case import TestResult
from cardlane.results.run import RunResult

MISSING_SHARD = "the shard is missing: its folder wasn't named, or it was cut from other tests or other durations"


def merge_shards(runs: Sequence[RunResult]) -> list[RunResult]:
    """Return the runs, followed by a run with one error for each shard that is missing.

    If a shard left out a lane that another shard ran, that shard is changed: its jobs of that lane become errors.
    """
    missing = []
    for (_, count), shard_by_index in _group_by_split(runs).items():
        shards = list(shard_by_index.values())
        _block_partly_run_lanes(shards)
        for index in range(1, count + 1):
            if index not in shard_by_index:
                missing.append(_make_missing_shard(index, count, shards))
    return [*runs, *missing]


def _group_by_split(runs: Sequence[RunResult]) -> dict[tuple[str, int], dict[int, RunResult]]:
    """Group the shards by the digest and the size of their split, and then by their index."""
    splits: dict[tuple[str, int], dict[int, RunResult]] = defaultdict(dict)
    for run in runs:
        shard = run.run.shard
        if shard is None:
            continue
        shard_by_index = splits[shard.split, shard.count]
        if shard.index in shard_by_index:
            earlier = shard_by_index[shard.index]
            raise UsageError(
                f"{earlier.folder} and {run.folder} are both shard {shard.index}/{shard.count}.",
                "Name each shard once.",
            )
        shard_by_index[shard.index] = run
    return splits


def _block_partly_run_lanes(shards: Sequence[RunResult]) -> None:
    """Block each lane that one host ran and another left out. Such a lane would otherwise look complete."""
    taken = {(job.plan.lane, job.plan.cards) for shard in shards for job in shard.jobs}
    for shard in shards:
        for left_out in list(shard.left_out.values()):
            if any(left_out.covers(*kind) for kind in taken):
                _block_lane(shard, left_out)


def _block_lane(shard: RunResult, left_out: events.LaneLeftOut) -> None:
    reason = left_out.reason
    del shard.left_out[left_out.subject]
    shard.blocked[left_out.lane] = reason
    for job in shard.all_jobs:
        if left_out.covers(job.plan.lane, job.plan.cards) and job.plan.starts_process:
            not_run = TestResult(job.plan.target, "error", message=f"not run: {reason}", was_tried=False, counts=False)
            job.cases = [not_run]


def _make_missing_shard(index: int, count: int, siblings: Sequence[RunResult]) -> RunResult:
    """Make up a run whose one job stands for all that the missing shard should have run."""
    lanes = dict.fromkeys(lane for run in siblings for lane in run.run.lanes)
    plan = events.PlannedJob(lane=", ".join(lanes) or "any lane", target=f"shard {index}/{count}", cards=0, log="")
    run = RunResult(siblings[0].folder)
    run.add(dataclasses.replace(siblings[0].run, lanes=(), jobs=(plan,), shard=None))
    run.all_jobs[0].cases.append(TestResult(plan.target, "error", message=MISSING_SHARD, was_tried=False))
    return run
