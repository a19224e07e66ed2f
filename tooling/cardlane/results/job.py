"""What the tries of one job add up to: one case for each of its tests."""

import dataclasses
from dataclasses import dataclass, field

from cardlane import events

RAN = ("passed", "failed", "xfailed")
BAD = ("failed", "error")
STOPPED = "the run stopped at --maxfail"


@dataclass(frozen=True)
class TestResult:
    test: str
    outcome: events.Outcome
    seconds: float = 0
    message: str = ""
    details: str = ""
    line: int | None = None
    fault: events.Fault | None = None
    # False for a stand-in for a test that never got to its end.
    was_tried: bool = True
    # False for an error that says nothing about the test, as after an interrupt.
    counts: bool = True
    earlier_failures: tuple["TestResult", ...] = ()

    @property
    def is_failure(self) -> bool:
        return self.outcome in BAD and self.counts

    @property
    def is_flaky(self) -> bool:
        return self.outcome == "passed" and bool(self.earlier_failures)

    @property
    def label(self) -> str:
        return "flaky" if self.is_flaky else self.outcome


@dataclass
class AttemptResult:
    start: events.JobStarted
    end: events.JobFinished | None = None
    collected: frozenset[str] = frozenset()
    waiting: dict[str, None] = field(default_factory=dict)
    running: dict[str, None] = field(default_factory=dict)
    cases: list[TestResult] = field(default_factory=list)
    requeue: events.JobRequeued | None = None

    @property
    def is_discarded(self) -> bool:
        return self.requeue is not None and self.requeue.reason in events.FRESH_STARTS

    def close(self, end: events.JobFinished, file: str) -> None:
        """Every collected test gets a case, so that one which never ran can't go unnoticed."""
        self.end = end
        problem = end.problem or "pytest stopped early"
        blamed = list(self.running) or ([file] if end.problem else [])
        if end.ending == "stopped":
            unfinished = [*self.running, *self.waiting] or ([] if self.cases else [file])
            self.cases += [
                TestResult(test, "skipped", message=f"not run: {STOPPED}", was_tried=False) for test in unfinished
            ]
            return
        counts = end.ending in ("finished", "broken")
        at_a_failure = end.ending == "finished" and any(case.is_failure for case in self.cases)
        details = "\n\n".join(filter(None, (end.stacks.strip(), end.log_tail)))
        self.cases += [
            TestResult(test, "error", 0, problem, details, None, end.fault, counts, counts) for test in blamed
        ]
        not_run = TestResult(
            "", "skipped" if at_a_failure else "error", 0, f"not run: {problem}", was_tried=False, counts=counts
        )
        self.cases += [dataclasses.replace(not_run, test=test) for test in self.waiting]


@dataclass
class JobResult:
    plan: events.PlannedJob
    tries: list[AttemptResult] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    # Of the tries that have ended.
    cases: list[TestResult] = field(default_factory=list)
    blocked: str | None = None
    # The kind and the name of each thing that stood in for a real one.
    substitutions: set[tuple[str, str]] = field(default_factory=set)

    @property
    def start(self) -> events.JobStarted | None:
        return self.tries[-1].start if self.tries else None

    @property
    def end(self) -> events.JobFinished | None:
        return self.tries[-1].end if self.tries and not self.tries[-1].is_discarded else None

    @property
    def seconds(self) -> float:
        return sum(one.end.seconds for one in self.tries if one.end and not one.is_discarded)

    @property
    def has_failure(self) -> bool:
        return any(case.is_failure for case in self.cases)

    @property
    def other_chip(self) -> str | None:
        """Set where --any-chip ran the job on another chip than its lane's."""
        if self.start and self.start.lane_chip not in (None, self.start.chip):
            return f"on {self.start.chip}, not {self.start.lane_chip}"
        return None

    @property
    def notes(self) -> list[str]:
        notes = []
        for one in self.tries:
            if one.end and one.end.leftovers and not one.is_discarded:
                notes.append(f"It left processes behind, now ended: {', '.join(one.end.leftovers)}.")
            notes += [one.requeue.text] if one.requeue else []
        return notes

    def add(self, event: events.Event) -> None:
        match event:
            case events.JobStarted():
                self.tries.append(AttemptResult(event))
            case events.JobBlocked():
                self.blocked = event.reason
            case events.VersionsSeen():
                self.versions.update(event.versions)
            case events.Substituted():
                self.substitutions.add((event.kind, event.name))
            case events.TestsCollected():
                self.tries[-1].collected, self.tries[-1].waiting = frozenset(event.tests), dict.fromkeys(event.tests)
            case events.TestStarted():
                self.tries[-1].waiting.pop(event.test, None)
                self.tries[-1].running[event.test] = None
            case events.TestFinished():
                self.tries[-1].running.pop(event.test, None)
                texts = event.message, event.details
                self.tries[-1].cases.append(
                    TestResult(event.test, event.outcome, event.seconds, *texts, event.line, event.fault)
                )
            case events.JobFinished():
                self.tries[-1].close(event, self.plan.target)
                self._merge(self.tries[-1])
            case events.JobRequeued():
                self.tries[-1].requeue = event
                if self.tries[-1].is_discarded:
                    self.cases = []

    def reinstate_last_try(self) -> None:
        self.tries[-1].requeue = None
        self._merge(self.tries[-1])

    def _merge(self, latest: AttemptResult) -> None:
        if not self.cases:
            self.cases = list(latest.cases)
            return
        merged = {case.test: case for case in sorted(self.cases, key=lambda case: case.is_failure)}
        merged = {case.test: merged[case.test] for case in self.cases}
        collected = frozenset().union(*(one.collected for one in self.tries))
        # A failure outside any test has no test to pass in its place, so it goes to the first one that does.
        outside = [case for case in merged.values() if case.is_failure and case.test not in collected]
        is_mended = self.tries[-2].requeue and self.tries[-2].requeue.reason == "retry" and _is_clean(latest, collected)
        for case in latest.cases:
            merged[case.test] = _later(merged.get(case.test), case)
            if outside and is_mended and case.outcome == "passed":
                earlier = tuple(merged.pop(failure.test) for failure in outside)
                merged[case.test], outside = dataclasses.replace(merged[case.test], earlier_failures=earlier), []
        self.cases = list(merged.values())


def _is_clean(one: AttemptResult, collected: frozenset[str]) -> bool:
    return not any(case.outcome in BAD and case.test not in collected for case in one.cases)


def _later(old: TestResult | None, new: TestResult) -> TestResult:
    """Only a pass takes a failure back."""
    if old is None or (not old.was_tried and (new.was_tried or not old.is_failure)):
        return new
    if not new.was_tried or not (new.outcome == "passed" or new.is_failure):
        return old
    earlier = (*old.earlier_failures, dataclasses.replace(old, earlier_failures=())) if old.is_failure else ()
    return dataclasses.replace(new, earlier_failures=earlier or old.earlier_failures)
