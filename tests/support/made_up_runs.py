"""Build the events of a run by hand, for the tests of results, reports and the store."""

from pathlib import Path

from cardlane import events
from cardlane.results.run import RunResult
from cardlane.results.verdict import Verdict

FILE = "tests/test_a.py"
ATTEMPT_SECONDS = 10
RUN_SECONDS = 40


def plan_job(target=FILE, lane="main", **fields):
    defaults = {
        "cards": 2,
        "log": f"logs/{Path(target).stem}@{lane}.log",
        "repeat": ("cardlane", "run", lane, "--"),
        "path": target,
    }
    return events.PlannedJob(lane=lane, target=target, **(defaults | fields))


class MadeUpRun:
    """A run that starts at time 0. Its attempts follow each other, and each takes `ATTEMPT_SECONDS`."""

    def __init__(
        self, *jobs, backend="ascend", lanes=None, selective=False, shard=None, folder=Path("/runs/one"), **fields
    ):
        self.jobs = jobs
        self.folder = folder
        if lanes is None:
            lanes = dict.fromkeys(job.lane for job in jobs)
        self.now = 0
        self.events = [events.RunStarted(backend, tuple(lanes), jobs, selective, shard=shard, time=0, **fields)]

    def add(self, event_type, *args, **fields):
        self.events.append(event_type(*args, **fields, time=self.now))

    def start_job(self, job=0, cards=(0, 1), lane_chip=None, **fields):
        self.add(events.JobStarted, job, cards, "a2", lane_chip, (61000, 61095), "python", **fields)

    def run_tests(self, outcomes, job=0, **fields):
        """Collect and run tests. `outcomes` has each test's outcome by its name, and `fields` go to each result."""
        node_ids = tuple(f"{self.jobs[job].target}::{name}" for name in outcomes)
        self.add(events.TestsCollected, job, node_ids)
        for node_id, outcome in zip(node_ids, outcomes.values(), strict=True):
            self.add(events.TestStarted, job, node_id)
            defaults = {"seconds": 1.5, "message": "", "details": ""}
            self.add(events.TestFinished, job, node_id, outcome, **(defaults | fields))

    def finish_job(self, job=0, ending="finished", **fields):
        self.now += ATTEMPT_SECONDS
        self.add(events.JobFinished, job, ending, ATTEMPT_SECONDS, **fields)

    def run_job(self, outcomes, job=0, **fields):
        """Add one whole attempt."""
        self.start_job(job)
        self.run_tests(outcomes, job, **fields)
        self.finish_job(job)

    def finish(self, **fields):
        """End the run at `RUN_SECONDS`, and return its result."""
        self.events.append(events.RunFinished(**fields, time=RUN_SECONDS))
        result = RunResult(self.folder)
        for event in self.events:
            result.add(event)
        return result

    def judge(self, **fields):
        """End the run, and return the verdict on it."""
        return Verdict([self.finish(**fields)])

    def store(self, folder):
        """End the run, and write its events into the folder."""
        self.finish()
        folder.mkdir(parents=True)
        (folder / "events.jsonl").write_text("".join(events.to_line(event) for event in self.events))


def make_run(outcomes, **fields):
    """Return a run of one job that has had one attempt."""
    run = MadeUpRun(plan_job())
    run.run_job(outcomes, **fields)
    return run


def make_retried_run(second_outcome, reason="retry"):
    """Return a run whose one test failed, and was then tried again."""
    run = make_run({"test_it": "failed"}, message="first", details="first details", fault=events.Fault("test"))
    run.add(events.JobRequeued, 0, reason, "It runs again.")
    run.run_job({"test_it": second_outcome}, message="second")
    return run
