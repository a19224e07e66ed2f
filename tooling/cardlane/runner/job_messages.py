"""What a job's pytest says through `cardlane.agent.pytest_plugin`, as events."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from cardlane import events
from cardlane.results.diagnosis import diagnose, diagnose_gap
from cardlane.runner import log_reader
from cardlane.store.run_folder import require_space

SEARCHED_BYTES = 1 << 22

# From a test and a reason, it makes the advice that sets the test aside.
GapCure = Callable[[str, str], str]


class Messages:
    def __init__(
        self,
        inbox: Path,
        log: Path,
        job: int,
        ruled_out: str | None,
        emit: events.Emit,
        gap_cure: GapCure | None = None,
    ) -> None:
        """Only a job on the virtual backend has a `gap_cure`."""
        self.gap_cure = gap_cure
        self.inbox, self.log, self.job, self.ruled_out, self.emit = inbox, log, job, ruled_out, emit
        self.kinds: set[str] = set()
        self.collected: set[str] = set()
        self.waiting: dict[str, None] = {}
        # With the place in the log at which each began.
        self.running: dict[str, int] = {}
        self.faults: dict[str, events.Fault] = {}
        # The modules that pytest has from the checkout, with their files.
        self.imported: dict[str, str] = {}
        self._log_start = self._last_offset = log_reader.size_of(log)
        self._position = 0
        inbox.touch()

    def relay(self) -> None:
        for message in self._new():
            self.kinds.add(kind := message.pop("kind"))
            if kind == "versions":
                self.emit(events.VersionsSeen(self.job, message["versions"]))
            elif kind == "imported":
                self.imported |= message["modules"]
            elif kind == "collected":
                self.collected, self.waiting = set(message["tests"]), dict.fromkeys(message["tests"])
                self.emit(events.TestsCollected(self.job, tuple(message["tests"])))
            elif kind == "started":
                self.waiting.pop(message["test"], None)
                self.running[message["test"]] = message["offset"]
                self.emit(events.TestStarted(self.job, message["test"]))
            elif kind == "finished":
                self._finish(message)

    def blame_the_unfinished(self, file: str) -> events.Fault:
        """After pytest's untimely end: the tests that were running, else the file."""
        start = min(self.running.values(), default=self._last_offset)
        fault = self._fault(next(iter(self.running), file), "", start, log_reader.size_of(self.log))
        self.faults |= dict.fromkeys(self.running or [file], fault)
        return fault

    def _new(self) -> Iterator[dict[str, Any]]:
        with open(self.inbox, "rb") as stream:
            stream.seek(self._position)
            for line in stream:
                if not line.endswith(b"\n"):
                    return
                self._position += len(line)
                try:
                    yield json.loads(line)
                except ValueError:
                    # Only a write that failed leaves half a line. Its test stays unfinished, and so is an error.
                    require_space(self.inbox.parent)

    def _finish(self, message: dict[str, Any]) -> None:
        test, in_teardown, fault = message["test"], message.pop("in_teardown"), None
        start, self._last_offset = self.running.pop(test, self._log_start), message.pop("offset")
        if message["outcome"] in ("failed", "error"):
            require_space(self.log.parent)
            # Not the whole traceback, whose source lines may spell a signature that never occurred.
            raised = [line[1:].strip() for line in message["details"].splitlines() if line.startswith("E ")]
            error = "\n".join(raised) or message["message"]
            fault = self.faults[test] = self._fault(test, error, start, self._last_offset, in_teardown)
        self.emit(events.TestFinished(job=self.job, fault=fault, **message))

    def _fault(self, test: str, error: str, start: int, end: int, in_teardown: bool = False) -> events.Fault:
        output = log_reader.both_ends(self.log, start, end, SEARCHED_BYTES).replace(f"{test} ", "")
        tail = log_reader.tail(self.log, start, end)
        if self.gap_cure:
            gap = diagnose_gap(error, output)
            if gap:
                cure = self.gap_cure(test, gap.meaning)
                return events.Fault(gap.cause, gap.meaning, gap.evidence, tail, in_teardown, cure)
        found = diagnose(f"{output}\n{error}", self.ruled_out)
        return events.Fault(found.cause, found.meaning, found.evidence, tail, in_teardown)
