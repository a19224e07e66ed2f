"""Turn what a job's pytest says through `cardlane.agent.pytest_plugin` into events."""

import dataclasses
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cardlane import events
from cardlane.agent import protocol
from cardlane.agent.channel import read_lines
from cardlane.phrases import counted, name_some
from cardlane.results.case import BAD_OUTCOMES
from cardlane.results.diagnosis import diagnose, diagnose_gap
from cardlane.runner import log_reader
from cardlane.runner.time_limits import Limit
from cardlane.store.write_errors import require_space

SEARCHED_BYTES = 1 << 22
MOST_NAMED_TESTS = 5

# From a test and a reason, it makes the advice that sets the test aside.
GapCure = Callable[[str, str], str]


@dataclass(frozen=True)
class PytestVerdict:
    """pytest has nothing left to do, though its process may live on."""

    status: int
    # The threads and processes that Python waits for before it exits.
    waits_for: list[str]
    # By `time.monotonic`.
    heard_at: float


class MessageReader:
    """Reads the messages of one try. It gives each failure a fault, from that test's part of the log."""

    def __init__(
        self, file: Path, log: Path, job: int, emit: events.Emit, ruled_out: str | None, gap_cure: GapCure | None
    ) -> None:
        """`ruled_out` is as for `diagnose`. Only a job on the virtual backend has a `gap_cure`."""
        self.file = file
        self.has_read_file = False
        self.session_is_over = False
        self.verdict: PytestVerdict | None = None
        self.conftest_is_broken = False
        # The modules that pytest has from the checkout, with their files.
        self.imported: dict[str, str] = {}
        self._log = log
        self._job = job
        self._emit = emit
        self._ruled_out = ruled_out
        self._gap_cure = gap_cure
        self._bytes_read = 0
        # Offsets into the log: where this try began, where each unfinished test began, and where the last test ended.
        self._try_start = log_reader.size_of(log)
        self._test_starts: dict[str, int] = {}
        self._last_test_end = self._try_start
        self._test_in_teardown: str | None = None
        # The unfinished tests whose setup has passed.
        self._called_tests: set[str] = set()
        self._failure_before_teardown = ""
        # The size of the log when the supervisor began to end a hung test.
        self._cut_offset: int | None = None
        file.touch()

    @property
    def is_cut_off(self) -> bool:
        """Whether this pytest was there when the supervisor began to end a hung test."""
        return self._cut_offset is not None

    def relay(self) -> None:
        """Emit the events for the messages that have come since the last call."""
        for message in self._read_new_messages():
            match message["kind"]:
                case protocol.SELECTED:
                    self.has_read_file = message["has_read_file"]
                    deselected = tuple(message["deselected"])
                    self._emit(events.TestsSelected(self._job, message["found"], deselected, tuple(message["missing"])))
                case protocol.COLLECTED:
                    self._emit(events.TestsCollected(self._job, tuple(message["tests"])))
                case protocol.STARTED:
                    self._test_starts[message["test"]] = message["offset"]
                    self._called_tests.discard(message["test"])
                    self._test_in_teardown = None
                    self._emit(events.TestStarted(self._job, message["test"]))
                case protocol.CALLING:
                    self._called_tests.add(message["test"])
                case protocol.TEARING_DOWN:
                    self._test_in_teardown = message["test"]
                    self._failure_before_teardown = message["failure"]
                case protocol.CUT_OFF:
                    self._cut_offset = message["offset"]
                case protocol.FINISHED:
                    self._emit(self._describe_test(message))
                case protocol.SHORT_OF_CARDS:
                    self._emit(events.Notice(_describe_shortage(message["tests"], message["cards"])))
                case protocol.WARNING:
                    self._emit(events.Notice(f"Warning: {message['text']}"))
                case protocol.VERSIONS:
                    self._emit(events.VersionsSeen(self._job, message["versions"]))
                case protocol.IMPORTED:
                    self.imported |= message["modules"]
                case protocol.BROKEN_CONFTEST:
                    self.conftest_is_broken = True
                case protocol.SESSION_OVER:
                    self.session_is_over = True
                case protocol.VERDICT:
                    self.verdict = PytestVerdict(message["status"], message["waits_for"], time.monotonic())

    def diagnose_early_end(self, blamed: str, *, after_refusal: bool) -> events.Fault:
        """Find the cause of pytest's early end, in the output that no finished test accounts for."""
        start = min(self._test_starts.values(), default=self._last_test_end)
        fault = self._diagnose(blamed, "", start, log_reader.size_of(self._log))
        return dataclasses.replace(fault, in_teardown=blamed == self._test_in_teardown, after_refusal=after_refusal)

    def describe_hung_test(self, test: str, limit: Limit, stacks: str) -> events.TestFinished:
        """Make the failure of a test that was still running when this pytest was cut off."""
        failure = ""
        phase = ""
        if test == self._test_in_teardown:
            phase = " in its teardown"
            failure = self._failure_before_teardown
        elif test not in self._called_tests:
            phase = " in its setup"
        message = f"the test timed out{phase} after {limit.seconds:g} s ({limit.origin})"
        error = _extract_error(failure)
        if error:
            message += f"\nIt had failed before that: {error}"

        # The log after the cut has only what the signal to stop has caused.
        end = self._cut_offset or log_reader.size_of(self._log)
        fault = self._diagnose(test, error, self._test_starts.get(test, self._try_start), end)
        fault = dataclasses.replace(fault, in_teardown=test == self._test_in_teardown)
        details = "\n\n".join(text for text in (failure, stacks.strip()) if text)
        return events.TestFinished(self._job, test, "failed", limit.seconds, message, details, fault=fault)

    def _read_new_messages(self) -> Iterator[dict[str, Any]]:
        for line in read_lines(self.file, self._bytes_read):
            if self.is_cut_off:
                return
            self._bytes_read += len(line)
            try:
                yield json.loads(line)
            except ValueError:
                # Only a write that failed leaves half a line. Its test stays unfinished, and so is an error.
                require_space(self.file.parent)

    def _describe_test(self, message: dict[str, Any]) -> events.TestFinished:
        test = message["test"]
        start = self._test_starts.pop(test, self._try_start)
        self._last_test_end = message["offset"]
        fault = None
        if message["outcome"] in BAD_OUTCOMES:
            require_space(self._log.parent)
            error = _extract_error(message["details"]) or message["message"]
            fault = self._diagnose(test, error, start, self._last_test_end)
            fault = dataclasses.replace(
                fault, in_teardown=message["in_teardown"], after_refusal=message["after_refusal"]
            )
        return events.TestFinished(
            job=self._job,
            test=test,
            outcome=message["outcome"],
            seconds=message["seconds"],
            message=message["message"],
            details=message["details"],
            line=message["line"],
            fault=fault,
        )

    def _diagnose(self, test: str, error: str, start: int, end: int) -> events.Fault:
        """Make the fault of a test from its error, and from the log between two offsets."""
        # pytest prints the test's name, and a parameter in it may spell a signature.
        output = log_reader.read_both_ends(self._log, start, end, SEARCHED_BYTES).replace(f"{test} ", "")
        tail = log_reader.read_tail(self._log, start, end)
        if self._gap_cure:
            gap = diagnose_gap(error, output)
            if gap:
                cure = self._gap_cure(test, gap.meaning)
                return events.Fault(gap.cause, gap.meaning, gap.evidence, tail, cure=cure)
        found = diagnose(f"{output}\n{error}", self._ruled_out)
        return events.Fault(
            cause=found.cause,
            meaning=found.meaning,
            evidence=found.evidence,
            output=tail,
            cure=found.cure or "",
            seen_on_other_cards=found.seen_on_other_cards,
            devices=found.devices,
            retry_after=found.retry_after,
        )


def _describe_shortage(needed_by_test: dict[str, int], cards: int) -> str:
    names = name_some(list(needed_by_test), MOST_NAMED_TESTS)
    needed = max(needed_by_test.values()) or "N"
    return (
        f"Warning: {counted(len(needed_by_test), 'test')} had too few cards in a job with {cards}: {names}. "
        f'Set `cards = "auto"` in the lane, or move such tests to a lane with `cards = {needed}`.'
    )


def _extract_error(traceback: str) -> str:
    """Keep only what was raised. The source lines of a traceback may spell a signature that never occurred."""
    raised = [line.removeprefix("E").strip() for line in traceback.splitlines() if line.startswith("E ")]
    return "\n".join(raised)
