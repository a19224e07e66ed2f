"""Watch for breakpoints that a job reaches in a run without a terminal."""

import time
from pathlib import Path

from cardlane import events
from cardlane.agent.debugger_protocol import REFUSALS_FILE
from cardlane.runner import log_reader

# The breakpoint raises an error. If that has ended only a thread or a child, the test may wait for it for ever.
GRACE_SECONDS = 10


class BreakpointWatch:
    """Warns of each such breakpoint, and tells when its job has to be ended."""

    def __init__(self, job_folder: Path, emit: events.Emit) -> None:
        # It is set once the job has to be ended.
        self.problem = ""
        self._file = job_folder / REFUSALS_FILE
        self._emit = emit
        self._bytes_read = 0
        self._last_refusal = ""
        self._deadline: float | None = None
        self._finished_tests = 0

    def check(self, finished_tests: int) -> None:
        """Look for new breakpoints. A test that has finished since the last call shows that the job goes on."""
        size = log_reader.size_of(self._file)
        for refusal in dict.fromkeys(log_reader.read_tail(self._file, self._bytes_read, size).splitlines()):
            self._emit(events.Notice(f"Warning: {refusal}"))
            self._last_refusal = refusal
            self._deadline = self._deadline or time.monotonic() + GRACE_SECONDS
        self._bytes_read = size

        if finished_tests > self._finished_tests:
            self._finished_tests = finished_tests
            self._deadline = None
        if self._deadline and time.monotonic() > self._deadline:
            self.problem = f"{self._last_refusal} The job didn't go on within {GRACE_SECONDS} s, so it was ended."
