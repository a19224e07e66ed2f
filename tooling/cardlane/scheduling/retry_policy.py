"""Decide whether a job runs again after one try, and how."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from cardlane import events
from cardlane.lanes import Job
from cardlane.node_id import NodeId
from cardlane.results.attempt import AttemptResult
from cardlane.results.job import JobResult
from cardlane.scheduling.needs import Need
from cardlane.scheduling.queue import QueuedJob

# Tells whether the cards that the run still has could meet a need.
CanServe = Callable[[Need], bool]


@dataclass(frozen=True)
class NextTry:
    """The decision that a job runs again: why, the same in words, and what to queue."""

    reason: events.Requeue
    text: str
    queued: QueuedJob
    # As in `events.JobRequeued`.
    unrelated_failures: tuple[str, ...] = ()
    # The seconds until the job may start.
    delay: float = 0


def decide_next_try(queued: QueuedJob, result: JobResult, retries: int, can_serve: CanServe) -> NextTry | None:
    """Return the job's next try, or None if the try that has just ended was its last one."""
    last_try = result.tries[-1]
    end = last_try.end
    assert end is not None

    if end.outside_lease and not queued.need.first_ids:
        unrelated = result.list_unrelated_failures(lambda fault: fault.after_refusal)
        return _run_as_exclusive(queued, f"The job {end.outside_lease}", unrelated, first_ids=True)
    if end.ending not in ("finished", "broken"):
        return None

    fresh_start = _decide_fresh_start(queued, result, can_serve)
    if fresh_start:
        return fresh_start
    if end.crashed and last_try.running and last_try.waiting:
        return _run_the_rest(queued, result, list(last_try.waiting), "A test ended pytest")
    # Only a pytest that we call ourselves can be told to run the rest of its file.
    if end.hung_test and not queued.job.takes_any_file and (last_try.running or last_try.waiting):
        return _run_the_rest(queued, result, [*last_try.running, *last_try.waiting], "A test timed out")

    has_failed = any(attempt.faults for attempt in result.standing_tries)
    if has_failed and result.retries_used < retries and can_serve(queued.need):
        text = f"What failed runs again: retry {result.retries_used + 1} of {retries}."
        if queued.job.takes_any_file:
            # Nothing can tell such a command to run only some tests.
            return NextTry("retry", text, queued.with_tests(()))
        return NextTry("retry", text, queued.with_tests(_choose_tests_to_retry(result)))
    return None


def _decide_fresh_start(queued: QueuedJob, result: JobResult, can_serve: CanServe) -> NextTry | None:
    """Return a try of the whole job if the host is to blame for a failure. Each kind of fault gets one such try."""
    last_try = result.tries[-1]
    hardware_fault = last_try.find_fault("hardware")
    if hardware_fault and not result.earlier_hardware_fault and can_serve(queued.need):
        ids = ",".join(map(str, sorted(last_try.start.cards)))
        what_happened = f"The job had a hardware fault ({hardware_fault.meaning}) on cards {ids}"
        unrelated = result.list_unrelated_failures(lambda fault: fault.cause == "hardware")
        text = f"{what_happened}, so it runs once more on other cards."
        return NextTry("hardware", text, queued.with_tests(()), unrelated)

    port_fault = last_try.find_fault("ports")
    if port_fault and not queued.need.alone:
        # A port asks for an empty host, and any ids will do where the first ones aren't ours.
        has_first_ids = can_serve(dataclasses.replace(queued.need, alone=True, first_ids=True))
        what_happened = f"The job had a port clash ({port_fault.meaning})"
        unrelated = result.list_unrelated_failures(lambda fault: fault.cause == "ports")
        return _run_as_exclusive(queued, what_happened, unrelated, first_ids=has_first_ids)

    if any(attempt.requeue_reason == "pause" for attempt in result.tries) or not can_serve(queued.need):
        return None
    for passing_fault in last_try.faults.values():
        delay = passing_fault.retry_after
        if delay is not None:
            text = f"The host wasn't ready ({passing_fault.meaning}), so the job runs once more after {delay:g} s."
            unrelated = result.list_unrelated_failures(lambda fault: fault.retry_after is not None)
            return NextTry("pause", text, queued.with_tests(()), unrelated, delay)
    return None


def _run_as_exclusive(
    queued: QueuedJob, what_happened: str, unrelated_failures: tuple[str, ...], *, first_ids: bool
) -> NextTry:
    text = f"{what_happened}, so it runs once more as exclusive."
    if not queued.job.is_suite:
        text += f" {_suggest_exclusive_entry(queued.job)}"
    need = dataclasses.replace(queued.need, alone=True, first_ids=first_ids)
    return NextTry("exclusive", text, dataclasses.replace(queued.with_tests(()), need=need), unrelated_failures)


def _run_the_rest(queued: QueuedJob, result: JobResult, waiting: list[str], what_happened: str) -> NextTry:
    """Run the tests that a crash or a hung test kept from running.

    If such a test has another id in the new pytest, all cases of its function run in its place. But not those of a
    function that has crashed or hung: it would do so again and again.
    """
    crashed = {NodeId.parse(test).function for attempt in result.standing_tries for test in _list_culprits(attempt)}
    replacements = {}
    for test in waiting:
        function = NodeId.parse(test).function
        if function in crashed:
            replacements[test] = test
        else:
            replacements[test] = str(function)
    text = f"{what_happened}, so the rest of the file runs in a new pytest."
    return NextTry("rest", text, queued.with_tests(waiting, replacements))


def _list_culprits(attempt: AttemptResult) -> list[str]:
    """List the tests that have ended a try early."""
    if attempt.end and attempt.end.hung_test:
        return [attempt.end.hung_test]
    return list(attempt.running)


def _choose_tests_to_retry(result: JobResult) -> list[str]:
    """Return the tests that failed or never ran. Return none, which means all, if the file as a whole failed."""
    failed = []
    for attempt in result.standing_tries:
        for test, fault in attempt.faults.items():
            # No single test would show a failed import or the failed teardown of a shared fixture again.
            if test not in attempt.collected or fault.in_teardown:
                return []
            failed.append(test)
    never_ran = [case.test for case in result.cases if not case.was_tried]
    return [*failed, *never_ran]


def _suggest_exclusive_entry(job: Job) -> str:
    import tomlkit

    files = tomlkit.item([*job.lane.exclusive, job.file]).as_string()
    table = f"[tool.cardlane.lanes.{tomlkit.key(job.lane.name).as_string()}]"
    return f"To avoid the wasted first try, put this under {table}: exclusive = {files}"
