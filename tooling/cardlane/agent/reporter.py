"""Tell the runner of each step of a job's pytest session, as it happens."""

import contextlib
from collections import defaultdict
from collections.abc import Generator, Sequence

import pytest

from cardlane.agent import protocol
from cardlane.agent.card_skips import NEEDED_CARDS
from cardlane.agent.channel import Channel
from cardlane.agent.job_files import JobFiles
from cardlane.agent.job_filter import NEEDS_CARD
from cardlane.agent.job_spec import JobSpec
from cardlane.agent.process_facts import find_outermost_modules, find_versions

LONGEST_TEXT = 1 << 16

Report = pytest.TestReport | pytest.CollectReport


class Reporter:
    """Sends the messages that `protocol` lists."""

    def __init__(self, spec: JobSpec, files: JobFiles, channel: Channel) -> None:
        self._spec = spec
        self._files = files
        self._channel = channel
        self._needs_card_reasons = {NEEDS_CARD + reason for reason in spec.needs_card.values()}
        self._has_collected = False
        self._short_of_cards: dict[str, int] = {}
        # The reports of each unfinished test, by pytest's node id: for its setup, its call and its teardown.
        self._reports: dict[str, list[Report]] = defaultdict(list)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._send_result(self._files.name_collector(report.nodeid), [report])

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        node_ids = []
        if not session.config.option.collectonly:
            node_ids = [item.nodeid for item in session.items]
        self._send_collected(node_ids)
        self._send_modules()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        if not self._has_collected:
            self._has_collected = True
            self._send_collected(ids)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._channel.send(protocol.STARTED, test=self._files.name_test(nodeid), offset=self._measure_log())

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports[report.nodeid].append(report)
        if report.when == "setup" and report.passed:
            self._channel.send(protocol.CALLING, test=self._files.name_test(report.nodeid))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        # If the teardown hangs, the test never finishes, and this is all that the runner hears of its failure.
        failure = ""
        # The test's patches are still in place, and an error here would keep its fixtures from being torn down.
        with contextlib.suppress(Exception):
            failure = "\n".join(report.longreprtext for report in self._reports.get(item.nodeid, ()) if report.failed)
        self._channel.send(protocol.TEARING_DOWN, test=self._files.name_test(item.nodeid), failure=_shorten(failure))

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        reports = self._reports.pop(nodeid, [])
        # pytest-rerunfailures marks an attempt that another will follow.
        if not any(str(report.outcome) == "rerun" for report in reports):
            self._send_result(self._files.name_test(nodeid), reports)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None, None, None]:
        """Say that the session is over before any conftest hears of it, since one may call `os._exit` there."""
        # xdist reports a test that killed its worker, and never finishes it.
        for node_id, reports in self._reports.items():
            if any(report.failed for report in reports):
                self._send_result(self._files.name_test(node_id), reports)
        if self._short_of_cards:
            self._channel.send(protocol.SHORT_OF_CARDS, tests=self._short_of_cards, cards=self._spec.cards)
        self._send_modules()
        self._channel.send(protocol.SESSION_OVER)
        yield

    def _send_collected(self, node_ids: Sequence[str]) -> None:
        self._channel.send(protocol.COLLECTED, tests=[self._files.name_test(node_id) for node_id in node_ids])

    def _send_modules(self) -> None:
        # These use much of the standard library, which the tests may have left patched. No verdict depends on them.
        with contextlib.suppress(Exception):
            self._channel.send(protocol.IMPORTED, modules=find_outermost_modules(self._spec.root))
            self._channel.send(protocol.VERSIONS, versions=find_versions())

    def _send_result(self, test: str, reports: Sequence[Report]) -> None:
        outcome, message = _decide_outcome(reports)
        if outcome == "skipped" and message in self._needs_card_reasons:
            outcome = "needs-card"
            message = message.removeprefix(NEEDS_CARD)
        needed_cards = [getattr(report, NEEDED_CARDS) for report in reports if hasattr(report, NEEDED_CARDS)]
        if needed_cards and not self._spec.is_sized_by_tests:
            self._short_of_cards[test] = max(needed_cards)
        failures = [report for report in reports if report.failed]
        self._channel.send(
            protocol.FINISHED,
            test=test,
            outcome=outcome,
            seconds=_add_durations(reports),
            message=_shorten(message),
            details=_shorten("\n".join(report.longreprtext for report in failures)),
            line=_find_line(failures),
            in_teardown=any(report.when == "teardown" for report in failures),
            after_refusal=self._channel.measure(self._spec.refusals) > 0,
            offset=self._measure_log(),
        )

    def _measure_log(self) -> int:
        """Return an offset into the log. What lies between a test's two offsets is its own output."""
        return self._channel.measure(self._spec.log)


def _add_durations(reports: Sequence[Report]) -> float:
    return float(sum(getattr(report, "duration", 0) for report in reports))


def _find_line(failures: Sequence[Report]) -> int | None:
    """Return the line of the test's own file at which it failed, or else the line at which it begins."""
    for report in failures:
        if isinstance(report, pytest.TestReport):
            file, first_line, _ = report.location
            crash = getattr(report.longrepr, "reprcrash", None)
            if crash and crash.path.endswith(f"/{file}"):
                return int(crash.lineno)
            # pytest counts this one from 0.
            return (first_line or 0) + 1
    return None


def _decide_outcome(reports: Sequence[Report]) -> tuple[str, str]:
    """Return the outcome that the reports of one test add up to, and its message."""
    for report in reports:
        if report.failed and isinstance(report.longrepr, str) and hasattr(report, NEEDED_CARDS):
            return "error", report.longrepr
        if report.failed and report.when == "call":
            return "failed", _describe_failure(report)
        if report.failed:
            return "error", _describe_failure(report)

    # With subtests a test has several calls, and its own comes last.
    calls = [report for report in reports if report.when == "call"]
    if calls and calls[-1].passed:
        return "passed", ""

    for report in reversed(reports):
        if report.skipped and hasattr(report, "wasxfail"):
            if report.wasxfail.startswith("[NOTRUN]"):
                return "skipped", report.wasxfail
            return "xfailed", report.wasxfail
        if report.skipped and isinstance(report.longrepr, tuple):
            _, _, reason = report.longrepr
            return "skipped", reason.removeprefix("Skipped: ")
    return "skipped", protocol.NOT_CALLED


def _describe_failure(report: Report) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        return str(crash.message)
    last_line = report.longreprtext.strip().rpartition("\n")[2]
    return last_line.removeprefix("E ").strip()


def _shorten(text: str) -> str:
    if len(text) <= LONGEST_TEXT:
        return text
    half = LONGEST_TEXT // 2
    return f"{text[:half]}\n[cut; the log has the whole text]\n{text[-half:]}"
