"""The events of a made-up job, for tests of what reads a run's result."""

from cardlane import events
from cardlane.results.job import JobResult

FILE = "tests/test_a.py"


def job_started():
    return events.JobStarted(0, (0, 1), "a2", None, (61000, 61095), "python")


def one_try(*tests, fault=None, ending="finished", **end):
    """List the events of one try. Each test is a name and an outcome, which may also be `running` or `waiting`.

    `fault` is that of each failure. With `ending=None` the try is still going on.
    """
    fault = fault or events.Fault("test")
    collected = tuple(name for name, _ in tests if name != FILE)
    listed = [job_started(), events.TestsCollected(0, collected)]
    for name, outcome in tests:
        if outcome != "waiting":
            listed.append(events.TestStarted(0, name))
        if outcome in ("failed", "error"):
            listed.append(events.TestFinished(0, name, outcome, 1, "", "", fault=fault))
        elif outcome not in ("running", "waiting"):
            listed.append(events.TestFinished(0, name, outcome, 1, "", ""))
    if ending == "broken":
        listed.append(events.JobFinished(0, ending, 1, "pytest died", fault=fault, **end))
    elif ending:
        listed.append(events.JobFinished(0, ending, 1, **end))
    return listed


def requeued(reason, *unrelated_failures):
    return [events.JobRequeued(0, reason, "", unrelated_failures)]


def job_after(*event_lists):
    """Return the result of a job that has had these events."""
    result = JobResult(events.PlannedJob("main", FILE, 2, "log"))
    for event_list in event_lists:
        for event in event_list:
            result.add(event)
    return result
