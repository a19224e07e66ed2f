"""Count a run's failures for `--maxfail`."""

from cardlane import events
from cardlane.results.job import JobResult

# After a fault with one of these causes, a job may start afresh.
CAUSES_OF_FRESH_STARTS = ("hardware", "ports")


def may_start_afresh(fault: events.Fault) -> bool:
    """Tell whether a fault may be the host's, so that another try could take it back."""
    return fault.cause in CAUSES_OF_FRESH_STARTS or fault.retry_after is not None


class FailureBudget:
    """Counts only the failures that no further try can take back, since a flaky test mustn't stop the run."""

    def __init__(self, maxfail: int | None, retries: int) -> None:
        self._maxfail = maxfail
        self._retries = retries
        self._failures_by_job: dict[int, int] = {}
        self._is_used_up = False

    def count_unfinished_job(self, index: int, result: JobResult) -> None:
        """Count the failures of a job that is running, or that may get another try."""
        failures = 0
        if not self._has_retries_left(result):
            for attempt in result.standing_tries:
                for fault in attempt.faults.values():
                    if attempt.requeue or not may_start_afresh(fault):
                        failures += 1
        self._failures_by_job[index] = failures

    def count_finished_job(self, index: int, result: JobResult) -> None:
        """Count the failures of a job that has had its last try."""
        self._failures_by_job[index] = sum(len(attempt.faults) for attempt in result.standing_tries)

    def forget_job(self, index: int) -> None:
        """Take back the failures of a job that is going to start afresh."""
        self._failures_by_job.pop(index, None)

    def maxfail_for(self, result: JobResult) -> int | None:
        """Return the number of failures at which the next pytest of this job should stop by itself."""
        if self._has_retries_left(result):
            return None
        return self._count_remaining()

    def is_used_up(self) -> bool:
        """Tell whether the run must stop.

        A yes is final: once jobs have been stopped, no further try may take back the failures that stopped them.
        """
        if self._count_remaining() == 0:
            self._is_used_up = True
        return self._is_used_up

    def describe_stop(self) -> str:
        return f"the run stopped at --maxfail {self._maxfail}"

    def _has_retries_left(self, result: JobResult) -> bool:
        return result.retries_used < self._retries

    def _count_remaining(self) -> int | None:
        if not self._maxfail:
            return None
        return max(0, self._maxfail - sum(self._failures_by_job.values()))
