"""Decide the exit status of one run, or of several runs that make one whole. `report.wording` puts it in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cardlane.errors import Status
from cardlane.events import Shard
from cardlane.results.case import BAD_OUTCOMES, RAN_OUTCOMES, TestResult
from cardlane.results.job import JobResult
from cardlane.results.run import RunResult


class Failure(NamedTuple):
    """A test whose outcome is `failed` or `error`, with its job and its run."""

    run: RunResult
    job: JobResult
    case: TestResult


@dataclass(frozen=True)
class Verdict:
    """What some runs add up to. Every report is built from one of these."""

    runs: Sequence[RunResult]

    @property
    def jobs(self) -> list[JobResult]:
        """The jobs of all runs, without those of the lanes that were left out."""
        return [job for run in self.runs for job in run.jobs]

    @property
    def counts(self) -> Counter[str]:
        """The number of tests with each label."""
        return Counter(case.label for job in self.jobs for case in job.cases)

    @property
    def backends(self) -> list[str]:
        """The names of the backends that the runs used, each once."""
        return list(dict.fromkeys(run.run.backend for run in self.runs))

    @property
    def lanes(self) -> list[str]:
        """The names of the lanes that the runs were asked for, each once."""
        return list(dict.fromkeys(lane for run in self.runs for lane in run.run.lanes))

    @property
    def single_shard(self) -> Shard | None:
        """The shard, if this verdict is on one shard and not on the whole."""
        if len(self.runs) == 1:
            return self.runs[0].run.shard
        return None

    @property
    def left_out(self) -> list[str]:
        """The lanes, or their jobs of one size, that a run left out, and that no other run took."""
        taken = {(job.plan.lane, job.plan.cards) for job in self.jobs}
        left_out = {subject: event for run in self.runs for subject, event in run.left_out.items()}
        return [subject for subject, event in left_out.items() if not any(event.covers(*kind) for kind in taken)]

    @property
    def empty_lanes(self) -> list[str]:
        """The lanes that should have run a test, and ran none. A variant that chose no test counts as such a lane."""
        excused = set(self.left_out)
        lanes_that_ran = {job.plan.lane for job in self.jobs if _ran_a_test(job)}
        if lanes_that_ran:
            excused.update(lanes_that_ran)
            # The user's filter may empty a lane, as long as some test ran.
            excused.update(self._lanes_emptied_by_filter())
        if self.single_shard:
            # Only the report of all shards can tell whether these ran a test.
            excused.update(self.single_shard.divided_lanes)
        empty = [lane for lane in self.lanes if lane not in excused]
        return empty + [f"{lane} ({variant})" for lane, variant in self._list_empty_variants() if lane not in empty]

    @property
    def status(self) -> int:
        """The exit status. Where several apply, the first one below wins."""
        for run in self.runs:
            if run.end and run.end.signal:
                return Status.SIGNAL_BASE + run.end.signal
        if any(job.has_failure for job in self.jobs):
            return Status.FAILED
        if any(job.end and job.end.ending == "bad-usage" for job in self.jobs):
            return Status.USAGE
        if any(run.error or run.blocked for run in self.runs) or self.counts["error"]:
            return Status.ENVIRONMENT
        if self.empty_lanes:
            return Status.NOTHING_RAN
        # A shard may be empty, because there may be more shards than jobs.
        if not self.lanes and not self.single_shard:
            return Status.NOTHING_RAN
        return Status.PASSED

    def needing_a_card(self) -> list[tuple[JobResult, TestResult]]:
        """List the files and tests that the virtual backend set aside. A case's message is its reason."""
        return [(job, case) for job in self.jobs for case in job.cases if case.outcome == "needs-card"]

    def failures(self) -> list[Failure]:
        """List the failures and errors. The tests that failed come before those that never ran."""
        return sorted(self._find_failures(), key=lambda failure: not failure.case.was_tried)

    def _find_failures(self) -> Iterator[Failure]:
        for run in self.runs:
            for job in run.jobs:
                for case in job.cases:
                    if case.outcome in BAD_OUTCOMES:
                        yield Failure(run, job, case)

    def _list_empty_variants(self) -> list[tuple[str, str]]:
        """List the variants whose jobs have no result at all, not even a skip, though the user filtered nothing."""
        if self.single_shard or any(run.run.selective for run in self.runs):
            return []
        has_results: dict[tuple[str, str], bool] = {}
        for job in self.jobs:
            if job.plan.variant is not None:
                key = (job.plan.lane, job.plan.variant)
                has_results[key] = has_results.get(key, False) or bool(job.cases)
        return [key for key, has_result in has_results.items() if not has_result]

    def _lanes_emptied_by_filter(self) -> set[str]:
        filtered: set[str] = set()
        for run in self.runs:
            if run.run.selective:
                filtered.update(job.plan.lane for job in run.jobs if job.end)
        with_tests = {job.plan.lane for job in self.jobs if job.cases and job.plan.starts_process}
        return filtered - with_tests


def _ran_a_test(job: JobResult) -> bool:
    return any(case.outcome in RAN_OUTCOMES for case in job.cases)
