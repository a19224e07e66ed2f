"""The result of one job: its tries, and what they add up to for each of its tests."""

import dataclasses
from dataclasses import dataclass, field

from cardlane import events

RAN_OUTCOMES = ("passed", "failed", "xfailed")
BAD_OUTCOMES = ("failed", "error")
STOPPED = "the run stopped at --maxfail"


@dataclass(frozen=True)
class TestResult:
    """What became of one test. A failure outside any test is named after its file."""

    test: str
    outcome: events.Outcome
    seconds: float = 0
    message: str = ""
    details: str = ""
    line: int | None = None
    fault: events.Fault | None = None
    # False for a test that never got to its end.
    was_tried: bool = True
    # False for an error that says nothing about the test, as after an interrupt.
    counts: bool = True
    earlier_failures: tuple["TestResult", ...] = ()

    @property
    def is_failure(self) -> bool:
        return self.outcome in BAD_OUTCOMES and self.counts

    @property
    def is_flaky(self) -> bool:
        return self.outcome == "passed" and bool(self.earlier_failures)

    @property
    def label(self) -> str:
        """The outcome as the reports name it."""
        if self.is_flaky:
            return "flaky"
        return self.outcome


@dataclass
class AttemptResult:
    """One try of a job, which is one pytest process."""

    start: events.JobStarted
    end: events.JobFinished | None = None
    collected: frozenset[str] = frozenset()
    # The tests that haven't started, and those that haven't finished. Both are ordered sets.
    waiting: dict[str, None] = field(default_factory=dict)
    running: dict[str, None] = field(default_factory=dict)
    cases: list[TestResult] = field(default_factory=list)
    # By the test or the file that failed.
    faults: dict[str, events.Fault] = field(default_factory=dict)
    requeue: events.JobRequeued | None = None

    @property
    def requeue_reason(self) -> events.Requeue | None:
        if self.requeue is None:
            return None
        return self.requeue.reason

    @property
    def is_discarded(self) -> bool:
        """Whether the job starts afresh after this try, so that the reports leave this try out."""
        return self.requeue_reason in events.FRESH_STARTS

    def find_fault(self, cause: events.Cause) -> events.Fault | None:
        """Return the first fault with this cause."""
        for fault in self.faults.values():
            if fault.cause == cause:
                return fault
        return None

    def add(self, event: events.Event) -> None:
        """Take in an event about the tests of this try."""
        match event:
            case events.TestsCollected():
                self.collected = frozenset(event.tests)
                self.waiting = dict.fromkeys(event.tests)
            case events.TestStarted():
                self.waiting.pop(event.test, None)
                self.running[event.test] = None
            case events.TestFinished():
                self.running.pop(event.test, None)
                self.cases.append(
                    TestResult(
                        event.test, event.outcome, event.seconds, event.message, event.details, event.line, event.fault
                    )
                )
                if event.fault:
                    self.faults[event.test] = event.fault

    def close(self, end: events.JobFinished, file: str) -> None:
        """End the try. Every collected test gets a result, so that one which never ran can't go unnoticed."""
        self.end = end
        if end.ending == "stopped":
            self._skip_unfinished(file)
        else:
            self._fail_unfinished(end, file)

    def _skip_unfinished(self, file: str) -> None:
        unfinished = [*self.running, *self.waiting]
        if not unfinished and not self.cases:
            unfinished = [file]
        for test in unfinished:
            self.cases.append(TestResult(test, "skipped", message=f"not run: {STOPPED}", was_tried=False))

    def _fail_unfinished(self, end: events.JobFinished, file: str) -> None:
        problem = end.problem or "pytest stopped early"
        counts = end.ending in ("finished", "broken")
        outcome_of_waiting: events.Outcome = "error"
        if end.ending == "finished" and any(case.is_failure for case in self.cases):
            # pytest stopped at a failure, as with `-x`.
            outcome_of_waiting = "skipped"

        blamed = list(self.running)
        if not blamed and end.problem:
            blamed = [file]
        details = "\n\n".join(text for text in (end.stacks.strip(), end.log_tail) if text)
        for test in blamed:
            self.cases.append(
                TestResult(test, "error", 0, problem, details, fault=end.fault, was_tried=counts, counts=counts)
            )
            if end.fault:
                self.faults[test] = end.fault
        for test in self.waiting:
            self.cases.append(
                TestResult(test, outcome_of_waiting, message=f"not run: {problem}", was_tried=False, counts=counts)
            )


@dataclass
class JobResult:
    """One job, with all its tries."""

    plan: events.PlannedJob
    tries: list[AttemptResult] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    # What the tries that have ended add up to.
    cases: list[TestResult] = field(default_factory=list)
    blocked: str | None = None
    # The kind and the name of each thing that stood in for a real one.
    substitutions: set[tuple[str, str]] = field(default_factory=set)

    @property
    def start(self) -> events.JobStarted | None:
        """The start of the last try."""
        if not self.tries:
            return None
        return self.tries[-1].start

    @property
    def end(self) -> events.JobFinished | None:
        """The end of the last try, unless that try is discarded."""
        if not self.tries or self.tries[-1].is_discarded:
            return None
        return self.tries[-1].end

    @property
    def is_running(self) -> bool:
        return bool(self.tries) and self.tries[-1].end is None

    @property
    def seconds(self) -> float:
        return sum(attempt.end.seconds for attempt in self.tries if attempt.end and not attempt.is_discarded)

    @property
    def has_failure(self) -> bool:
        return any(case.is_failure for case in self.cases)

    @property
    def retries_used(self) -> int:
        """How many of the `--retries` the job has had since it last started afresh."""
        used = 0
        for attempt in self.tries:
            if attempt.is_discarded:
                used = 0
            elif attempt.requeue_reason == "retry":
                used += 1
        return used

    @property
    def standing_tries(self) -> list[AttemptResult]:
        """The last tries, whose failures haven't been queued again. There are several if a crash cut one short."""
        standing: list[AttemptResult] = []
        for attempt in self.tries:
            if attempt.requeue_reason in (None, "rest"):
                standing.append(attempt)
            else:
                standing = []
        return standing

    @property
    def earlier_hardware_fault(self) -> str | None:
        """The meaning of the hardware fault for which the job was moved to other cards."""
        for attempt in self.tries:
            fault = attempt.find_fault("hardware")
            if fault and attempt.requeue_reason == "hardware":
                return fault.meaning
        return None

    @property
    def other_chip(self) -> str | None:
        """Both chips in words, if `--any-chip` ran the job on another chip than its lane's."""
        if self.start and self.start.lane_chip not in (None, self.start.chip):
            return f"on {self.start.chip}, not {self.start.lane_chip}"
        return None

    @property
    def notes(self) -> list[str]:
        """What the reports say about the job, beside the results of its tests."""
        notes = []
        for attempt in self.tries:
            if attempt.end and attempt.end.leftovers and not attempt.is_discarded:
                notes.append(f"It left processes behind, now ended: {', '.join(attempt.end.leftovers)}.")
            if attempt.requeue:
                notes.append(attempt.requeue.text)
        return notes

    def add(self, event: events.Event) -> None:
        """Take in an event of this job. One that needs a try raises IndexError if the job has none."""
        match event:
            case events.JobStarted():
                self.tries.append(AttemptResult(event))
            case events.JobBlocked():
                self.blocked = event.reason
            case events.VersionsSeen():
                self.versions.update(event.versions)
            case events.Substituted():
                self.substitutions.add((event.kind, event.name))
            case events.TestsCollected() | events.TestStarted() | events.TestFinished():
                self.tries[-1].add(event)
            case events.JobFinished():
                self.tries[-1].close(event, self.plan.target)
                self._merge_last_try()
            case events.JobRequeued():
                self.tries[-1].requeue = event
                if self.tries[-1].is_discarded:
                    self.cases = []

    def reinstate_last_try(self) -> None:
        """Report the last try after all, because the try that was to replace it can't run."""
        self.tries[-1].requeue = None
        self._merge_last_try()

    def _merge_last_try(self) -> None:
        last_try = self.tries[-1]
        if not self.cases:
            self.cases = list(last_try.cases)
            return
        by_test = _index_by_test(self.cases)
        # A failure outside any test has no test to pass in its place, so it goes to the first one that does.
        mended = self._find_mended_file_failures(list(by_test.values()))
        for case in last_try.cases:
            by_test[case.test] = _combine(by_test.get(case.test), case)
            if mended and case.outcome == "passed":
                earlier = tuple(by_test.pop(test) for test in mended)
                by_test[case.test] = dataclasses.replace(by_test[case.test], earlier_failures=earlier)
                mended = []
        self.cases = list(by_test.values())

    def _find_mended_file_failures(self, earlier: list[TestResult]) -> list[str]:
        """Name the earlier failures outside any test, such as a failed import, if a retry has shown none."""
        if self.tries[-2].requeue_reason != "retry":
            return []
        collected: set[str] = set()
        for attempt in self.tries:
            collected |= attempt.collected
        if any(case.outcome in BAD_OUTCOMES and case.test not in collected for case in self.tries[-1].cases):
            return []
        return [case.test for case in earlier if case.is_failure and case.test not in collected]


def _index_by_test(cases: list[TestResult]) -> dict[str, TestResult]:
    """Keep one result for each test. If a test has several, a failure wins, and else the last one."""
    by_test: dict[str, TestResult] = {}
    for case in cases:
        kept = by_test.get(case.test)
        if kept is None or case.is_failure or not kept.is_failure:
            by_test[case.test] = case
    return by_test


def _combine(old: TestResult | None, new: TestResult) -> TestResult:
    """Combine two results of one test. Only a pass takes a failure back."""
    if old is None:
        return new
    if not old.was_tried and (new.was_tried or not old.is_failure):
        return new
    if not new.was_tried:
        return old
    if new.outcome != "passed" and not new.is_failure:
        return old
    earlier_failures = old.earlier_failures
    if old.is_failure:
        earlier_failures += (dataclasses.replace(old, earlier_failures=()),)
    return dataclasses.replace(new, earlier_failures=earlier_failures)
