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
