"""Account for every test that a run was meant to run. This is done once, when the run ends.

Afterwards each job has a result for all that it was given, and what didn't run can't pass for a success.
"""

import dataclasses

from cardlane import events
from cardlane.results.case import TestResult
from cardlane.results.job import JobResult

KILLED = "the run was killed, or its record breaks off"
NOT_COLLECTED_AGAIN = "not run: pytest stopped before this test, and didn't run it in the next try"


def account_for_job(job: JobResult, end: events.RunFinished | None, lane_obstacle: str | None, now: float) -> None:
    """Give a result to all of the job that has none. `end` is None if the run's record has no last event."""
    if job.is_running:
        _end_last_try(job, end, now)
    elif job.plan.skip is not None:
        job.cases.append(TestResult(job.plan.target, "skipped", message=job.plan.skip))
    elif job.plan.needs_card:
        for test, why in job.plan.needs_card.items():
            job.cases.append(TestResult(test, "needs-card", message=why))
    elif job.blocked and job.tries and job.tries[-1].requeue_reason == "hardware":
        # No cards were left for the second try, so the first one stands.
        job.reinstate_last_try()
    elif job.end is None and not job.is_carried_whole:
        _mark_not_run(job, end, job.blocked or lane_obstacle)

    # Only a failure excuses a test that never ran, as with `-x`. A later try may have taken that failure back.
    has_excuse = job.has_failure or (end is not None and end.stopped is not None)
    if not has_excuse:
        job.cases = [_withdraw_excuse(case) for case in job.cases]


def _explain_end(end: events.RunFinished | None) -> str:
    if end is None:
        return KILLED
    return end.error or end.stopped or "the run was interrupted"


def _end_last_try(job: JobResult, end: events.RunFinished | None, now: float) -> None:
    ending: events.Ending = "interrupted"
    if end is None:
        ending = "broken"
    start = job.tries[-1].start
    job.add(events.JobFinished(start.job, ending, now - start.time, f"not finished: {_explain_end(end)}", time=now))


def _mark_not_run(job: JobResult, end: events.RunFinished | None, obstacle: str | None) -> None:
    outcome: events.Outcome = "error"
    if end and end.stopped and not obstacle:
        outcome = "skipped"
    message = f"not run: {obstacle or _explain_end(end)}"
    job.cases.append(TestResult(job.plan.target, outcome, 0, message, was_tried=False, counts=end is None))


def _withdraw_excuse(case: TestResult) -> TestResult:
    if case.was_tried or case.outcome != "skipped":
        return case
    return dataclasses.replace(case, outcome="error", message=NOT_COLLECTED_AGAIN)
