"""Merge the runs of several shards into one whole, in which nothing can be missing unnoticed."""

from collections import defaultdict
from collections.abc import Sequence

from cardlane import events
from cardlane.errors import UsageError
from cardlane.results.case import TestResult
from cardlane.results.run import RunResult

MISSING_SHARD = "the shard is missing: its folder wasn't named, or it was cut from other tests or other durations"
MISSING_ROW = "the row is missing: it never ran, its folder wasn't named, or it ran other tests than the plan chose"

# The label of the runs, the digest of the split, and the number of its shards.
_Split = tuple[str | None, str, int]


def merge_shards(runs: Sequence[RunResult]) -> list[RunResult]:
    """Return the runs, followed by a run with one error for each shard, or row of a plan, that is missing.

    If a shard left out a lane that another shard ran, that shard is changed: its jobs of that lane become errors.
    """
    lost_rows = _find_lost_rows(runs)
    missing = [_make_missing_row(row, plan) for row, plan in lost_rows.items()]
    for (label, split, count), shard_by_index in _group_by_split(runs).items():
        shards = list(shard_by_index.values())
        _block_partly_run_lanes(shards)
        for index in range(1, count + 1):
            is_lost_row = any(_is_row(row, label, split, index) for row in lost_rows)
            if index not in shard_by_index and not is_lost_row:
                missing.append(_make_missing_shard(index, count, shards))
    return [*runs, *missing]


def _find_lost_rows(runs: Sequence[RunResult]) -> dict[events.PlannedRow, RunResult]:
    """Find the rows of a matrix that have no run, each with the plan that lists it."""
    shards = [(run.run.label, run.run.shard.split, run.run.shard.index) for run in runs if run.run.shard]
    lost_rows = {}
    for plan in runs:
        for row in plan.run.rows:
            if not any(_is_row(row, *shard) for shard in shards):
                lost_rows[row] = plan
    return lost_rows


def _is_row(row: events.PlannedRow, label: str | None, split: str, index: int) -> bool:
    """Tell whether a shard is the run of a row. A row without a label takes a run with any label."""
    return row.shard.split == split and row.shard.index == index and row.label in (None, label)


def _group_by_split(runs: Sequence[RunResult]) -> dict[_Split, dict[int, RunResult]]:
    """Group the shards by their split, and then by their index."""
    splits: dict[_Split, dict[int, RunResult]] = defaultdict(dict)
    for run in runs:
        shard = run.run.shard
        if shard is None:
            continue
        shard_by_index = splits[run.run.label, shard.split, shard.count]
        if shard.index in shard_by_index:
            earlier = shard_by_index[shard.index]
            raise UsageError(
                f"{earlier.folder} and {run.folder} are both shard {shard.index}/{shard.count}.",
                "Name each shard once. To merge several runs of the same shards, give each run its own --label.",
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
    lanes = dict.fromkeys(lane for run in siblings for lane in run.run.lanes)
    job = events.PlannedJob(lane=", ".join(lanes) or "any lane", target=f"shard {index}/{count}", cards=0, log="")
    return _make_missing_run(job, siblings[0].run.label, MISSING_SHARD, siblings[0])


def _make_missing_row(row: events.PlannedRow, plan: RunResult) -> RunResult:
    job = events.PlannedJob(lane=row.lane, target=f"row {row.name}", cards=0, log="")
    return _make_missing_run(job, row.label, MISSING_ROW, plan)


def _make_missing_run(job: events.PlannedJob, label: str | None, message: str, witness: RunResult) -> RunResult:
    """Make up a run whose one job stands for all that a missing run should have run. `witness` shows the gap."""
    run = RunResult(witness.folder)
    run.add(events.RunStarted(witness.run.backend, (), (job,), witness.run.selective, label=label))
    run.all_jobs[0].cases.append(TestResult(job.target, "error", message=message, was_tried=False))
    return run
