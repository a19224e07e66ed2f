"""Write the folder of a matrix, which `cardlane report` reads beside the folders of the rows.

It has the form of a run in which no job starts. It lists the rows, so that a report misses none of them, and it has all
that no row runs: the lanes that only skip, those that don't fit, and what the selection left out.
"""

import dataclasses
import os
from collections.abc import Sequence

from cardlane import events
from cardlane.config import Lane, Project
from cardlane.runner.choose import Choice
from cardlane.runner.first_event import describe_run
from cardlane.runner.matrix import UNIT_NAME, Entry, MatrixRequest
from cardlane.runner.request import RunRequest
from cardlane.store.run_folder import RunFolder


def list_lanes_without_a_row(choice: Choice, entries: Sequence[Entry]) -> list[Lane]:
    """List the chosen lanes for which no runner is booked."""
    lanes_with_rows = {entry.row.lane for entry in entries}
    return [lane for lane in choice.lanes if lane.name not in lanes_with_rows]


def write_matrix_folder(
    folder: RunFolder,
    project: Project,
    choice: Choice,
    request: MatrixRequest,
    entries: Sequence[Entry],
    left_out: Sequence[events.LaneLeftOut],
) -> None:
    """Write the events. `choice` still has the jobs that `left_out` covers."""
    lanes = list_lanes_without_a_row(choice, entries)
    lane_names = {lane.name for lane in lanes}
    jobs = []
    for job in choice.jobs:
        if job.lane.name in lane_names or any(event.covers(job.lane.name, job.lane.cards) for event in left_out):
            jobs.append(job)
    # It names nothing as left to `unit`, because the matrix has a row for those tests.
    run = RunRequest(
        project=project,
        lanes=lanes,
        jobs=jobs,
        seconds=[0] * len(jobs),
        backend=request.backend,
        folder=folder.path,
        env=os.environ,
        is_selective=request.is_selective,
        taken_by_other_lanes=choice.taken_by_other_lanes,
        since=choice.since,
        unaffected=choice.unaffected,
        stale_entries=choice.stale_entries,
    )
    rows = tuple(map(_describe_row, entries))
    for event in (dataclasses.replace(describe_run(run), rows=rows), *left_out, events.RunFinished()):
        folder.record(event)
    folder.check()


def _describe_row(entry: Entry) -> events.PlannedRow:
    return events.PlannedRow(entry.name, entry.row.lane or UNIT_NAME, entry.row.shard, entry.row.label)
