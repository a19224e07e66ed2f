"""What a run's events add up to: each job's test cases, and the exit status."""

from collections import Counter
from dataclasses import dataclass, field

from cardlane import events
from cardlane.errors import Status

RAN = ("passed", "failed", "xfailed")
BAD = ("failed", "error")


@dataclass(frozen=True)
class Case:
    test: str
    outcome: events.Outcome
    seconds: float = 0
    message: str = ""
    details: str = ""


@dataclass
class JobResult:
    plan: events.PlannedJob
    start: events.JobStarted | None = None
    end: events.JobFinished | None = None
    versions: dict[str, str] = field(default_factory=dict)
    waiting: dict[str, None] = field(default_factory=dict)
    running: dict[str, None] = field(default_factory=dict)
    cases: list[Case] = field(default_factory=list)
    has_failure: bool = False

    def add(self, event: events.Event) -> None:
        match event:
            case events.JobStarted():
                self.start = event
            case events.VersionsSeen():
                self.versions.update(event.versions)
            case events.TestsCollected():
                self.waiting = dict.fromkeys(event.tests)
            case events.TestStarted():
                self.waiting.pop(event.test, None)
                self.running[event.test] = None
            case events.TestFinished():
                self.running.pop(event.test, None)
                self.has_failure |= event.outcome in BAD
                self.cases.append(Case(event.test, event.outcome, event.seconds, event.message, event.details))
            case events.JobFinished():
                self._close(event)

    def _close(self, end: events.JobFinished) -> None:
        """Every collected test gets a case, so that one which never ran can't go unnoticed."""
        self.end = end
        stopped_at_failure = end.ending == "finished" and self.has_failure
        problem = end.problem or "pytest stopped early"
        blamed = list(self.running) or ([self.plan.target] if end.problem else [])
        self.cases += [Case(test, "error", 0, problem, end.log_tail) for test in blamed]
        outcome: events.Outcome = "skipped" if stopped_at_failure else "error"
        self.cases += [Case(test, outcome, message=f"not run: {problem}") for test in self.waiting]
        if end.ending in ("finished", "broken"):
            self.has_failure = any(case.outcome in BAD for case in self.cases)

    @property
    def other_chip(self) -> str | None:
        """Set where --any-chip ran the job on another chip than its lane's."""
        if self.start and self.start.lane_chip not in (None, self.start.chip):
            return f"on {self.start.chip}, not {self.start.lane_chip}"
        return None


class Results:
    def __init__(self) -> None:
        self.run = events.RunStarted("", (), (), selective=False)
        self.end = events.RunFinished()
        self.all_jobs: list[JobResult] = []
        self.left_out: dict[str, str] = {}
        self.blocked: dict[str, str] = {}

    def add(self, event: events.Event) -> None:
        match event:
            case events.RunStarted():
                self.run, self.all_jobs = event, [JobResult(plan) for plan in event.jobs]
            case events.LaneLeftOut():
                self.left_out[event.lane] = event.reason
            case events.LaneBlocked():
                self.blocked[event.lane] = event.reason
            case events.RunFinished():
                self._close(event)
            case _ if hasattr(event, "job"):
                self.all_jobs[event.job].add(event)

    @property
    def jobs(self) -> list[JobResult]:
        return [job for job in self.all_jobs if job.plan.lane not in self.left_out]

    @property
    def counts(self) -> Counter[str]:
        return Counter(case.outcome for job in self.jobs for case in job.cases)

    @property
    def empty_lanes(self) -> list[str]:
        """Those that ran no test. One that the user's selection emptied is fine while some test ran."""
        ran = {job.plan.lane for job in self.jobs if any(case.outcome in RAN for case in job.cases)}
        have_cases = {job.plan.lane for job in self.jobs if job.cases and job.plan.skip is None}
        deselected = {job.plan.lane for job in self.jobs if job.end} - have_cases
        excused = deselected if ran and self.run.selective else set()
        return [lane for lane in self.run.lanes if lane not in ran | excused | self.left_out.keys()]

    @property
    def status(self) -> int:
        if self.end.signal:
            return Status.SIGNAL_BASE + self.end.signal
        if any(job.has_failure for job in self.jobs):
            return Status.FAILED
        if any(job.end and job.end.ending == "bad-usage" for job in self.jobs):
            return Status.USAGE
        if self.end.error or self.blocked:
            return Status.ENVIRONMENT
        return Status.NOTHING_RAN if self.empty_lanes or not self.run.lanes else Status.PASSED

    def _close(self, end: events.RunFinished) -> None:
        self.end = end
        for job in self.jobs:
            if job.plan.skip is not None:
                job.cases.append(Case(job.plan.target, "skipped", message=job.plan.skip))
            elif job.end is None:
                reason = self.blocked.get(job.plan.lane) or end.error or "the run was interrupted"
                job.cases.append(
                    Case(job.plan.target, "error", message=f"not {'finished' if job.start else 'run'}: {reason}")
                )
