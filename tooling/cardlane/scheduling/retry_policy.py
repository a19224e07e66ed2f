"""Decide whether a job runs again after one try, and how."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from cardlane import events
from cardlane.lanes import Job
from cardlane.results.job import AttemptResult, JobResult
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


def decide_next_try(queued: QueuedJob, result: JobResult, retries: int, can_serve: CanServe) -> NextTry | None:
    """Return the job's next try, or None if the try that has just ended was its last one."""
    last_try = result.tries[-1]
    end = last_try.end
    assert end is not None

    if end.outside_lease and not queued.need.first_ids:
        return _run_as_exclusive(queued, f"The job {end.outside_lease}", first_ids=True)
    if end.ending not in ("finished", "broken"):
        return None

    hardware_fault = last_try.find_fault("hardware")
    if hardware_fault and not result.earlier_hardware_fault and can_serve(queued.need):
        return _run_on_other_cards(queued, hardware_fault, last_try.start.cards)

    port_fault = last_try.find_fault("ports")
    if port_fault and not queued.need.alone:
        # A port asks for an empty host, and any ids will do where the first ones aren't ours.
        has_first_ids = can_serve(dataclasses.replace(queued.need, alone=True, first_ids=True))
        return _run_as_exclusive(queued, f"The job had a port clash ({port_fault.meaning})", first_ids=has_first_ids)

    if end.crashed and last_try.running and last_try.waiting:
        text = "A test ended pytest, so the rest of the file runs in a new pytest."
        return NextTry("rest", text, dataclasses.replace(queued, tests=tuple(last_try.waiting)))

    failed = [test for attempt in result.standing_tries for test in attempt.faults]
    if failed and result.retries_used < retries and can_serve(queued.need):
        text = f"What failed runs again: retry {result.retries_used + 1} of {retries}."
        tests = _choose_tests_to_retry(queued.job, failed, last_try)
        return NextTry("retry", text, dataclasses.replace(queued, tests=tests))
    return None


def _run_as_exclusive(queued: QueuedJob, what_happened: str, *, first_ids: bool) -> NextTry:
    text = f"{what_happened}, so it runs once more as exclusive."
    if not queued.job.is_suite:
        text += f" {_suggest_exclusive_entry(queued.job)}"
    need = dataclasses.replace(queued.need, alone=True, first_ids=first_ids)
    return NextTry("exclusive", text, dataclasses.replace(queued, need=need, tests=()))


def _run_on_other_cards(queued: QueuedJob, fault: events.Fault, cards: tuple[int, ...]) -> NextTry:
    ids = ",".join(map(str, sorted(cards)))
    text = f"The job had a hardware fault ({fault.meaning}) on cards {ids}, so it runs once more on other cards."
    return NextTry("hardware", text, dataclasses.replace(queued, tests=()))


def _choose_tests_to_retry(job: Job, failed: list[str], last_try: AttemptResult) -> tuple[str, ...]:
    """Return the tests that failed or never ran. Return none, which means all, if the file as a whole failed."""
    if job.file in failed:
        return ()
    for test, fault in last_try.faults.items():
        # No single test would show a failed import or the failed teardown of a shared fixture again.
        if test not in last_try.collected or fault.in_teardown:
            return ()
    return (*failed, *last_try.waiting)


def _suggest_exclusive_entry(job: Job) -> str:
    import tomlkit

    files = tomlkit.item([*job.lane.exclusive, job.file]).as_string()
    table = f"[tool.cardlane.lanes.{tomlkit.key(job.lane.name).as_string()}]"
    return f"To avoid the wasted first try, put this under {table}: exclusive = {files}"
