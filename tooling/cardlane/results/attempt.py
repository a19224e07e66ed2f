"""The result of one try of a job."""

from dataclasses import dataclass, field

from cardlane import events
from cardlane.results.case import TestResult

STOPPED = "the run stopped at --maxfail"


@dataclass
class AttemptResult:
    """One try of a job, which is one pytest process."""

    start: events.JobStarted
    end: events.JobFinished | None = None
    selection: events.TestsSelected | None = None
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
        """Whether the job starts afresh after this try, so that the reports leave out its passes and its time."""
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
            case events.TestsSelected():
                self.selection = event
            case events.TestsCollected():
                self.collected = frozenset(event.tests)
                self.waiting = dict.fromkeys(event.tests)
            case events.TestStarted():
                self.waiting.pop(event.test, None)
                self.running[event.test] = None
            case events.TestFinished():
                self.running.pop(event.test, None)
                self.cases.append(TestResult.from_event(event))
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
        not_run = list(self.waiting)
        if end.hung_test:
            # The tests that ran beside the hung one aren't to blame.
            not_run = [*blamed, *not_run]
            blamed = []
        elif not blamed and end.problem:
            blamed = [file]
        details = "\n\n".join(text for text in (end.stacks.strip(), end.log_tail) if text)
        for test in blamed:
            self.cases.append(
                TestResult(test, "error", 0, problem, details, fault=end.fault, was_tried=counts, counts=counts)
            )
            if end.fault:
                self.faults[test] = end.fault
        for test in not_run:
            self.cases.append(
                TestResult(test, outcome_of_waiting, message=f"not run: {problem}", was_tried=False, counts=counts)
            )
