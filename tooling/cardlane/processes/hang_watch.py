"""Follow the messages of a job's pytest sessions, and tell when a test has run past its time limit.

The supervisor does this, and not pytest or the runner. A pytest that hangs in C can't act, and the runner stands still
while the user debugs another job.
"""

import contextlib
import json
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from cardlane.agent import protocol
from cardlane.agent.channel import Channel, read_lines
from cardlane.agent.command_session import MESSAGES_SUFFIX


@dataclass(frozen=True)
class RunningTest:
    name: str
    seconds: float


class _Session:
    """How far one pytest has come."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.collected: tuple[str, ...] = ()
        # By test, the time of its start. With xdist there are several.
        self.running: dict[str, float] = {}
        self.finished_count = 0
        self._bytes_read = 0

    def read(self, now: float) -> bool:
        """Take in the new messages, and tell whether there were any."""
        bytes_before = self._bytes_read
        for line in read_lines(self.file, self._bytes_read):
            self._bytes_read += len(line)
            with contextlib.suppress(ValueError):
                self._add(json.loads(line), now)
        return self._bytes_read > bytes_before

    def _add(self, message: dict[str, object], now: float) -> None:
        match message:
            case {"kind": protocol.COLLECTED, "tests": list(tests)}:
                self.collected = tuple(tests)
            case {"kind": protocol.STARTED, "test": str(test)}:
                self.running[test] = now
            case {"kind": protocol.FINISHED, "test": str(test)}:
                self.running.pop(test, None)
                self.finished_count += 1
            case {"kind": protocol.SESSION_OVER}:
                self.running.clear()


class HangWatch:
    """Times the tests of one try of a job."""

    def __init__(self, messages: Path) -> None:
        """`messages` is the file of one pytest, or the folder for all those beneath a command."""
        self._messages = messages
        self._sessions: dict[Path, _Session] = {}
        self._now = time.monotonic()
        self._last_message_at = self._now

    @property
    def has_seen_pytest(self) -> bool:
        return bool(self._sessions)

    @property
    def silent_seconds(self) -> float:
        """The time since the last message, or else since the job's start."""
        return self._now - self._last_message_at

    def update(self) -> None:
        """Read the clock, and what the sessions have written."""
        self._now = time.monotonic()
        # A test may delete the job's folder. The job's own limit then still holds.
        with contextlib.suppress(OSError):
            for file in self._list_files():
                if file not in self._sessions:
                    self._sessions[file] = _Session(file)
                if self._sessions[file].read(self._now):
                    self._last_message_at = self._now

    def find_longest_test(self) -> RunningTest | None:
        """Return the test that has been running for the longest time."""
        ranks_by_tests = defaultdict(list)
        for session in self._sessions.values():
            if session.running:
                ranks_by_tests[session.collected].append(session)
        tests = [test for ranks in ranks_by_tests.values() for test in self._time_tests(ranks)]
        return max(tests, key=lambda test: test.seconds, default=None)

    def cut_off(self, log: str) -> None:
        """End each file of messages, so that what the signal to stop does to the tests isn't taken for their result."""
        self.update()
        for file in self._sessions:
            with contextlib.suppress(OSError):
                channel = Channel(str(file))
                channel.send(protocol.CUT_OFF, offset=channel.measure(log))

    def _list_files(self) -> list[Path]:
        if self._messages.is_dir():
            return list(self._messages.glob(f"*{MESSAGES_SUFFIX}"))
        return [self._messages]

    def _time_tests(self, ranks: list[_Session]) -> list[RunningTest]:
        """Time the tests of sessions that have the same tests to run.

        A rank that is ahead may only be waiting in a collective. So only the test of the last rank is timed, and from
        the moment at which the last rank started it.
        """
        last_rank = min(ranks, key=lambda rank: rank.finished_count)
        tests = []
        for test in last_rank.running:
            start = max(rank.running[test] for rank in ranks if test in rank.running)
            tests.append(RunningTest(test, self._now - start))
        return tests
