"""The result of one test."""

from dataclasses import dataclass

from cardlane import events

RAN_OUTCOMES = ("passed", "failed", "xfailed")
BAD_OUTCOMES = ("failed", "error")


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
    # True for a result of the run that this run resumes.
    is_carried_over: bool = False

    @classmethod
    def from_event(cls, event: events.TestFinished) -> "TestResult":
        """Make the result of a test that has finished."""
        return cls(event.test, event.outcome, event.seconds, event.message, event.details, event.line, event.fault)

    @classmethod
    def from_carried(cls, carried: events.CarriedTest) -> "TestResult":
        """Make the result of a test that is carried over."""
        failures = tuple(cls.from_event(failure) for failure in carried.earlier_failures)
        return cls(
            carried.test,
            carried.outcome,
            carried.seconds,
            carried.message,
            earlier_failures=failures,
            is_carried_over=True,
        )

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
