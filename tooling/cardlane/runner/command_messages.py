"""Merge what all the pytest sessions beneath a job's command say, so that each test counts once."""

import dataclasses
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from cardlane import events
from cardlane.agent.command_session import MESSAGES_SUFFIX, read_process_id
from cardlane.results.case import BAD_OUTCOMES
from cardlane.runner.job_messages import MessageReader

# Of the results that sessions give one test, the first outcome here wins. Ranks often skip what one rank runs alone.
OUTCOME_ORDER = ("failed", "error", "passed", "xfailed", "needs-card", "skipped")
# Among failures, one that the host is to blame for explains the others, which are its echoes on other ranks.
PLAIN_CAUSE = "test"

OpenReader = Callable[[Path, events.Emit], MessageReader]


class Session:
    """What one pytest has said so far."""

    def __init__(self, file: Path, open_reader: OpenReader, emit: events.Emit) -> None:
        self.process_id = read_process_id(file)
        self.selection: events.TestsSelected | None = None
        self.collected: tuple[str, ...] = ()
        # An ordered set.
        self.running: dict[str, None] = {}
        self.finished: list[events.TestFinished] = []
        self._emit = emit
        self.reader = open_reader(file, self._add)

    def _add(self, event: events.Event) -> None:
        match event:
            case events.TestsSelected():
                self.selection = event
            case events.TestsCollected():
                self.collected = event.tests
            case events.TestStarted():
                self.running[event.test] = None
            case events.TestFinished():
                self.running.pop(event.test, None)
                self.finished.append(event)
            case _:
                self._emit(event)


class CommandMessages:
    """Reads the sessions of one try. A test's result is known only at the end, since any session may still fail it."""

    def __init__(self, folder: Path, job: int, open_reader: OpenReader, emit: events.Emit) -> None:
        self._folder = folder
        self._job = job
        self._open_reader = open_reader
        self._emit = emit
        self._sessions: dict[Path, Session] = {}
        self._notices: set[str] = set()
        folder.mkdir()

    @property
    def sessions(self) -> list[Session]:
        return list(self._sessions.values())

    def relay(self) -> None:
        """Take in the messages that have come since the last call."""
        for file in sorted(self._folder.glob(f"*{MESSAGES_SUFFIX}")):
            if file not in self._sessions:
                self._sessions[file] = Session(file, self._open_reader, self._emit_once)
            self._sessions[file].reader.relay()

    def drop_sessions_after_cut(self) -> None:
        """Forget each pytest that a script has started while it was being ended for a hung test."""
        self._sessions = {file: session for file, session in self._sessions.items() if session.reader.is_cut_off}

    def emit_results(self, ended_by_launcher: Collection[int]) -> None:
        """Emit the events of one pytest that has run all the tests.

        `ended_by_launcher` has the ids of the ranks that were ended because another had failed. The tests that they
        were running aren't to blame.
        """
        collected = dict.fromkeys(test for session in self.sessions for test in session.collected)
        selections = [session.selection for session in self.sessions if session.selection]
        if selections:
            self._emit(self._merge_selections(selections, collected))
            self._emit(events.TestsCollected(self._job, tuple(collected)))

        blamed: dict[str, None] = {}
        for session in self.sessions:
            if session.process_id not in ended_by_launcher:
                blamed |= session.running
        for result in self._merge_results():
            blamed.pop(result.test, None)
            self._emit(events.TestStarted(self._job, result.test))
            self._emit(result)
        for test in blamed:
            self._emit(events.TestStarted(self._job, test))

    def _emit_once(self, event: events.Event) -> None:
        """Pass an event on, unless it is a notice that another rank has given already."""
        if isinstance(event, events.Notice):
            if event.text in self._notices:
                return
            self._notices.add(event.text)
        self._emit(event)

    def _merge_selections(
        self, selections: list[events.TestsSelected], collected: Collection[str]
    ) -> events.TestsSelected:
        deselected = dict.fromkeys(test for selection in selections for test in selection.deselected)
        missing = dict.fromkeys(test for selection in selections for test in selection.missing)
        return events.TestsSelected(
            job=self._job,
            found=max(len({*collected, *deselected}), *(selection.found for selection in selections)),
            deselected=tuple(test for test in deselected if test not in collected),
            missing=tuple(test for test in missing if test not in collected),
        )

    def _merge_results(self) -> Iterator[events.TestFinished]:
        """Yield one result for each test that has failed anywhere, or that every session with the test has finished."""
        results_by_test: dict[str, list[events.TestFinished]] = {}
        unfinished: set[str] = set()
        for session in self.sessions:
            for result in session.finished:
                results_by_test.setdefault(result.test, []).append(result)
            unfinished |= set(session.collected) - {result.test for result in session.finished}
        for test, results in results_by_test.items():
            chosen = min(results, key=_rank_result)
            if chosen.outcome in BAD_OUTCOMES or test not in unfinished:
                yield dataclasses.replace(chosen, seconds=max(result.seconds for result in results))


def _rank_result(result: events.TestFinished) -> tuple[bool, int]:
    blames_the_host = result.fault is not None and result.fault.cause != PLAIN_CAUSE
    return not blames_the_host, OUTCOME_ORDER.index(result.outcome)
