"""Leave a run's folder for the unit tests, so that `cardlane report` can merge them with the runs of lanes.

All unit tests together are one job with one result. The details are in pytest's own output.
"""

import time

from cardlane import events
from cardlane.errors import Status
from cardlane.store.run_folder import RunFolder

BACKEND = "cpu"
LANE = "unit"
TARGET = "unit tests"
OUTCOME_BY_STATUS: dict[Status, events.Outcome] = {
    Status.PASSED: "passed",
    Status.FAILED: "failed",
    Status.NOTHING_RAN: "skipped",
}


class UnitRunFolder:
    """Writes the events of one call of `unit`. If `finish` is never called, a report shows an error."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._start = time.monotonic()

    def start(self, shard: events.Shard | None, label: str | None) -> None:
        """Record that the tests begin."""
        job = events.PlannedJob(LANE, TARGET, cards=0, log="")
        self._record(
            events.RunStarted(BACKEND, (LANE,), (job,), selective=False, shard=shard, label=label),
            events.JobStarted(0, cards=(), chip="", lane_chip=None, ports=(0, 0), python=""),
        )

    def finish(self, status: Status, summary: str) -> None:
        """Record the exit status of `unit`, and its last line."""
        seconds = time.monotonic() - self._start
        outcome = OUTCOME_BY_STATUS.get(status, "error")
        self._record(
            events.TestFinished(0, TARGET, outcome, seconds, summary, details=""),
            events.JobFinished(0, "finished", seconds),
            events.RunFinished(),
        )

    def _record(self, *new_events: events.Event) -> None:
        for event in new_events:
            self._folder.record(event)
        self._folder.check()
