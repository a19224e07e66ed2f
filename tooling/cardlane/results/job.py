"""The result of one job: its tries, and what they add up to for each of its tests."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cardlane import events
from cardlane.phrases import counted, name_some
from cardlane.results.attempt import AttemptResult
from cardlane.results.case import TestResult
from cardlane.results.merging import merge_last_try

FAILURE_NOT_RETESTED = (
    "it failed in the earlier run, and neither passed nor failed without the tests that were carried over; "
    "resume once more to run the whole job"
)


@dataclass
class JobResult:
    """One job, with all its tries."""

    plan: events.PlannedJob
    # The `--label` of the job's run.
    run_label: str | None = None
    tries: list[AttemptResult] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    # What the tries that have ended add up to.
    cases: list[TestResult] = field(default_factory=list)
    blocked: str | None = None
    # The kind and the name of each thing that stood in for a real one.
    substitutions: set[tuple[str, str]] = field(default_factory=set)
    carried: events.JobCarriedOver | None = None
    _cases_before_fresh_start: list[TestResult] = field(default_factory=list)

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
    def is_carried_whole(self) -> bool:
        """Whether all results are those of the run that is resumed, so that the job doesn't start."""
        return self.carried is not None and not self.carried.remaining

    @property
    def ran_in_parts(self) -> bool:
        """Whether the job's tests are spread over several runs, so that its time is not that of all its tests."""
        return self.carried is not None and (self.carried.ran_in_parts or not self.is_carried_whole)

    @property
    def chip(self) -> str | None:
        """The chip on which the job got its results."""
        origin = self.start or self.carried
        if origin is None:
            return None
        return origin.chip

    @property
    def seconds(self) -> float:
        if self.carried and self.is_carried_whole:
            return self.carried.seconds
        return sum(attempt.end.seconds for attempt in self.tries if attempt.end and not attempt.is_discarded)

    @property
    def has_failure(self) -> bool:
        return any(case.is_failure for case in self.cases)

    @property
    def deselected(self) -> tuple[str, ...]:
        """The tests that pytest left out. The first try names all of them, unless it couldn't collect the file."""
        lists = [attempt.selection.deselected for attempt in self.tries if attempt.selection]
        if self.carried:
            lists.append(self.carried.deselected)
        return max(lists, key=len, default=())

    @property
    def has_no_tests(self) -> bool:
        """Whether pytest found no test in the job's file, and had nothing to say about the file either."""
        if not self.tries or any(case.test == self.plan.target for case in self.cases):
            return False
        selection = self.tries[-1].selection
        return selection is not None and selection.found == 0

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
        origin = self.start or self.carried
        if origin and origin.lane_chip not in (None, origin.chip):
            return f"on {origin.chip}, not {origin.lane_chip}"
        return None

    @property
    def notes(self) -> list[str]:
        """What the reports say about the job, beside the results of its tests."""
        notes = []
        carried_count = sum(case.is_carried_over for case in self.cases)
        if carried_count:
            notes.append(f"Carried over from an earlier run: {counted(carried_count, 'test')}.")
        for attempt in self.tries:
            if attempt.selection and attempt.selection.missing:
                notes.append(describe_missing(attempt.selection.missing))
            if attempt.end and attempt.end.lingering:
                notes.append(attempt.end.lingering)
            if attempt.end and attempt.end.leftovers and not attempt.is_discarded:
                notes.append(f"It left processes behind, now ended: {', '.join(attempt.end.leftovers)}.")
            if attempt.requeue:
                notes.append(attempt.requeue.text)
        if self.deselected:
            notes.append(f"pytest deselected {counted(len(self.deselected), 'test')}.")
        if self.has_no_tests:
            notes.append("pytest found no test in this file.")
        return notes

    def add(self, event: events.Event) -> None:
        """Take in an event of this job. One that needs a try raises IndexError if the job has none."""
        match event:
            case events.JobStarted():
                self.tries.append(AttemptResult(event))
            case events.JobCarriedOver():
                self.carried = event
                self.cases = [TestResult.from_carried(test) for test in event.tests]
                self.versions.update(event.versions)
                self.substitutions.update(event.substitutions)
            case events.JobBlocked():
                self.blocked = event.reason
            case events.VersionsSeen():
                self.versions.update(event.versions)
            case events.Substituted():
                self.substitutions.add((event.kind, event.name))
            case events.TestsSelected() | events.TestsCollected() | events.TestStarted() | events.TestFinished():
                self.tries[-1].add(event)
            case events.JobFinished():
                self.tries[-1].close(event, self.plan.target)
                own_cases = merge_last_try([case for case in self.cases if not case.is_carried_over], self.tries)
                still_carried = self._list_still_carried(own_cases)
                if still_carried:
                    own_cases = [self._keep_earlier_failure(case) for case in own_cases]
                self.cases = [*still_carried, *own_cases]
            case events.JobRequeued():
                self.tries[-1].requeue = event
                if self.tries[-1].is_discarded:
                    self._start_afresh(set(event.unrelated_failures))

    def list_unrelated_failures(self, is_related: Callable[[events.Fault], bool]) -> tuple[str, ...]:
        """Name the tests whose failures a fresh start must not erase. `is_related` picks the faults that led to it."""
        related = [case for case in self.cases if case.fault and is_related(case.fault)]
        # A shared fixture that failed is an error of each test that uses it, and only the first one has its output.
        fixture_errors = {case.message for case in related if case.outcome == "error"}

        def is_unrelated(case: TestResult) -> bool:
            if not case.is_failure or not case.was_tried or (case.fault and is_related(case.fault)):
                return False
            return case.outcome != "error" or case.message not in fixture_errors

        return tuple(case.test for case in self.cases if any(map(is_unrelated, (case, *case.earlier_failures))))

    def reinstate_last_try(self) -> None:
        """Report the last try after all, because the try that was to replace it can't run."""
        self.tries[-1].requeue = None
        self.cases = self._cases_before_fresh_start

    def _list_still_carried(self, own_cases: list[TestResult]) -> list[TestResult]:
        """List the results that were carried over, and that the last try hasn't replaced."""
        selection = self.tries[-1].selection
        follows_crash = len(self.tries) > 1 and self.tries[-2].requeue_reason == "rest"
        if selection and selection.missing and not follows_crash:
            # The ids of the tests have changed, so all of the job has run.
            return []
        own_tests = {case.test for case in own_cases}
        return [case for case in self.cases if case.is_carried_over and case.test not in own_tests]

    def _keep_earlier_failure(self, case: TestResult) -> TestResult:
        """Let only a pass take back a failure of the resumed run. A test may skip when those before it are missing."""
        has_failed_before = self.carried is not None and case.test in self.carried.failed
        if has_failed_before and case.was_tried and case.outcome in ("skipped", "xfailed"):
            return replace(case, outcome="error", message=FAILURE_NOT_RETESTED)
        return case

    def _start_afresh(self, unrelated_failures: set[str]) -> None:
        self._cases_before_fresh_start = self.cases
        self.cases = [case for case in self.cases if case.is_carried_over or case.test in unrelated_failures]


def describe_missing(tests: tuple[str, ...]) -> str:
    """Say that some tests were to run again, and that pytest no longer knows their ids."""
    names = name_some(tests, 1)
    return f"pytest didn't collect {names} again. A test may be gone, or its id may differ in each collection."
