"""Decide which results of an earlier run a resumed run can keep, and which runs a report then no longer needs."""

from collections.abc import Sequence

from cardlane import events
from cardlane.results.case import BAD_OUTCOMES, TestResult
from cardlane.results.job import FAILURE_NOT_RETESTED, JobResult
from cardlane.results.run import RunResult

PASSING_OUTCOMES = ("passed", "xfailed")


def carry_job_over(earlier: JobResult, index: int, *, may_split: bool) -> events.JobCarriedOver | None:
    """Return the event that keeps what passed in a job, or None if all of the job must run.

    `index` is the job's number in the new run. With `may_split`, a job that didn't pass keeps the tests that did.
    """
    origin = earlier.start or earlier.carried
    passed = _list_passed(earlier)
    if origin is None or not passed:
        return None

    kept = earlier.cases
    remaining: list[str] = []
    if not _has_passed(earlier):
        kept = passed
        remaining = _list_remaining(earlier, passed)
        if not may_split or not remaining:
            return None
    return events.JobCarriedOver(
        job=index,
        tests=tuple(_describe_test(case, index) for case in kept),
        remaining=tuple(remaining),
        seconds=earlier.seconds,
        chip=origin.chip,
        lane_chip=origin.lane_chip,
        deselected=earlier.deselected,
        versions=dict(earlier.versions),
        substitutions=tuple(sorted(earlier.substitutions)),
        ran_in_parts=earlier.ran_in_parts,
        failed=tuple(sorted(_list_failed(earlier).intersection(remaining))),
    )


def drop_replaced_runs(runs: Sequence[RunResult]) -> list[RunResult]:
    """Drop each run that another of these runs has resumed. That other run has a result for all of its jobs."""
    replaced = {earlier_id for run in runs for earlier_id in run.run.replaces if earlier_id != run.run.id}
    return [run for run in runs if run.run.id not in replaced] or list(runs)


def _has_passed(job: JobResult) -> bool:
    has_finished = job.is_carried_whole or (job.end is not None and job.end.ending == "finished")
    return has_finished and all(case.was_tried and case.outcome not in BAD_OUTCOMES for case in job.cases)


def _list_passed(job: JobResult) -> list[TestResult]:
    # A test may have several results, as when pytest was given it twice.
    not_passed = {case.test for case in job.cases if case.outcome not in PASSING_OUTCOMES}
    return [case for case in job.cases if case.test not in not_passed]


def _list_failed(job: JobResult) -> set[str]:
    """List the tests that have failed in this run, or in a run that it has resumed."""
    failed = {case.test for case in job.cases if case.is_failure and case.was_tried}
    if job.carried:
        failed.update(job.carried.failed)
    return failed


def _list_remaining(job: JobResult, passed: Sequence[TestResult]) -> list[str]:
    """List the tests that didn't pass. Return none if running them alone might not show the job's failure again."""
    known: set[str] = set()
    if job.carried:
        known.update(job.carried.remaining)
    for attempt in job.tries:
        known.update(attempt.collected)
    if job.end and job.end.outside_lease:
        return []
    if any(case.message == FAILURE_NOT_RETESTED for case in job.cases):
        return []
    for case in job.cases:
        # A failed import or a crash at the exit belongs to no test, and a shared fixture's teardown to any of them.
        # An error without a fault only says that the run has ended before the job did.
        if case.is_failure and case.fault and (case.test not in known or case.fault.in_teardown):
            return []
    return sorted(known - {case.test for case in passed})


def _describe_test(case: TestResult, index: int) -> events.CarriedTest:
    failures = [
        events.TestFinished(index, old.test, old.outcome, old.seconds, old.message, old.details, old.line, old.fault)
        for old in case.earlier_failures
    ]
    return events.CarriedTest(case.test, case.outcome, case.seconds, case.message, tuple(failures))
