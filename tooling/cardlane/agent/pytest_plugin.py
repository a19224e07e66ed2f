"""The runner's plugin inside a job's pytest.

It picks the job's tests, and appends a message for each thing that happens, as it happens. `protocol` lists the
messages, and `cardlane.runner.job_messages` reads them.
"""

import importlib.metadata
import inspect
import json
import os
import sys
from collections import defaultdict
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from cardlane.agent import protocol

LONGEST_TEXT = 1 << 16
PACKAGES = ("vllm-ascend", "vllm", "torch", "torch-npu")
NEEDS_CARD = "needs a card: "

Report = pytest.TestReport | pytest.CollectReport


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(protocol.JOB_SPEC_OPTION, dest="cardlane_job", help="the job's spec; cardlane passes this itself")


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """Report a conftest that fails. pytest has one exit status for that and for bad usage."""
    try:
        return (yield)
    except Exception:
        spec = _read_job_spec(early_config.known_args_namespace.cardlane_job)
        _send(spec["messages"], protocol.BROKEN_CONFTEST)
        raise


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    spec = _read_job_spec(config.getoption("cardlane_job"))
    # To pytest, a test that needs a card is a skipped one. The reporter tells them apart by the reason.
    set_aside = {node: NEEDS_CARD + reason for node, reason in spec["needs_card"].items()}
    skips = [*spec["skips"].items(), *set_aside.items()]
    config.pluginmanager.register(_LaneFilter(spec["file"], spec["without"], skips, spec["keep"]))
    if hasattr(config, "workerinput"):
        # An xdist worker's reports reach its controller, which sends them.
        return

    config.pluginmanager.register(_Reporter(spec["messages"], spec["log"], set(set_aside.values())))
    basetemp = getattr(config.option, "basetemp", None)
    if basetemp:
        # pytest empties this folder as it starts, and other jobs are using it.
        os.makedirs(basetemp, exist_ok=True)
        config.option.basetemp = os.path.join(basetemp, Path(spec["log"]).stem)


def _read_job_spec(path: str) -> Any:
    return json.loads(Path(path).read_text(encoding="utf-8"))


def _send(messages_file: str, kind: str, **fields: object) -> None:
    with open(messages_file, "a", encoding="utf-8") as file:
        file.write(json.dumps({"kind": kind, **fields}) + "\n")


class _LaneFilter:
    """Leaves pytest with this job's tests.

    pytest's `--deselect` can't do that. It goes by prefix, and would take `test_ab` along with `test_a`.
    """

    def __init__(
        self, file: str | None, without: Sequence[str], skips: Sequence[tuple[str, str]], keep: Sequence[str]
    ) -> None:
        self.file = file
        self.without = without
        self.skips = skips
        self.keep = set(keep)

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Ignore all of the lane's folder but the job's file. Whether to ignore that too is for pytest to say."""
        if self.file and not Path(self.file).is_relative_to(collection_path):
            return True
        return None

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if self._belongs_to_job(item)]
        for item in items:
            for node, reason in self.skips:
                if _covers(node, item):
                    item.add_marker(pytest.mark.skip(reason=reason))

    def _belongs_to_job(self, item: pytest.Item) -> bool:
        # A path in `addopts` brings files that are other jobs', perhaps with more cards.
        if self.file and item.path != Path(self.file):
            return False
        if self.keep and item.nodeid not in self.keep:
            return False
        return not any(_covers(node, item) for node in self.without)


def _covers(node: str, item: pytest.Item) -> bool:
    """Tell whether a node id names this test, or the file, class or function that it is part of."""
    return item.nodeid == node or item.nodeid.startswith((f"{node}::", f"{node}["))


class _Reporter:
    """Sends the runner a message for each step of the session."""

    def __init__(self, messages_file: str, log: str, needs_card_reasons: set[str]) -> None:
        self.messages_file = messages_file
        self.log = log
        self.needs_card_reasons = needs_card_reasons
        self.has_collected = False
        # The reports of each unfinished test: for its setup, its call and its teardown.
        self.reports: dict[str, list[Report]] = defaultdict(list)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._send_result(report.nodeid, [report])

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        tests = []
        if not session.config.option.collectonly:
            tests = [item.nodeid for item in session.items]
        _send(self.messages_file, protocol.COLLECTED, tests=tests)
        self._send_modules(session)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        if not self.has_collected:
            self.has_collected = True
            _send(self.messages_file, protocol.COLLECTED, tests=list(ids))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        _send(self.messages_file, protocol.STARTED, test=nodeid, offset=self._log_size())

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports[report.nodeid].append(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        reports = self.reports.pop(nodeid, [])
        # pytest-rerunfailures marks an attempt that another will follow.
        if not any(str(report.outcome) == "rerun" for report in reports):
            self._send_result(nodeid, reports)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # xdist reports a test that killed its worker, and never finishes it.
        for test, reports in self.reports.items():
            if any(report.failed for report in reports):
                self._send_result(test, reports)
        self._send_modules(session)
        _send(self.messages_file, protocol.SESSION_OVER)

    def _send_modules(self, session: pytest.Session) -> None:
        _send(self.messages_file, protocol.VERSIONS, versions=_find_versions())
        _send(self.messages_file, protocol.IMPORTED, modules=_find_outermost_modules(session.config.rootpath))

    def _send_result(self, test: str, reports: Sequence[Report]) -> None:
        outcome, message = _decide_outcome(reports)
        if outcome == "skipped" and message in self.needs_card_reasons:
            outcome = "needs-card"
            message = message.removeprefix(NEEDS_CARD)
        failures = [report for report in reports if report.failed]
        _send(
            self.messages_file,
            protocol.FINISHED,
            test=test,
            outcome=outcome,
            seconds=sum(getattr(report, "duration", 0) for report in reports),
            message=_shorten(message),
            details=_shorten("\n".join(report.longreprtext for report in failures)),
            line=_find_line(failures),
            in_teardown=any(report.when == "teardown" for report in failures),
            offset=self._log_size(),
        )

    def _log_size(self) -> int:
        """Return an offset into the log. What lies between a test's two offsets is its own output."""
        if not os.path.exists(self.log):
            return 0
        return os.path.getsize(self.log)


def _find_line(failures: Sequence[Report]) -> int | None:
    """Return the line of the test's own file at which it failed, or else the line at which it begins."""
    for report in failures:
        if isinstance(report, pytest.TestReport):
            file, first_line, _ = report.location
            crash = getattr(report.longrepr, "reprcrash", None)
            if crash and crash.path.endswith(os.sep + file):
                return int(crash.lineno)
            # pytest counts this one from 0.
            return (first_line or 0) + 1
    return None


def _decide_outcome(reports: Sequence[Report]) -> tuple[str, str]:
    """Return the outcome that the reports of one test add up to, and its message."""
    for report in reports:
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
    return "skipped", "pytest did not call the test"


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


def _find_outermost_modules(root: Path) -> dict[str, str]:
    """Return the files of the imported modules under `root` that are at the top, or in a namespace package."""
    # No attribute is asked for, since a lazy module would import.
    files = {name: inspect.getattr_static(module, "__file__", None) for name, module in list(sys.modules.items())}
    outermost = {}
    for name, file in files.items():
        parent = name.rpartition(".")[0]
        if isinstance(file, str) and file.startswith(f"{root}{os.sep}") and not files.get(parent):
            outermost[name] = file
    return outermost


def _find_versions() -> dict[str, str]:
    """Return the version of each imported package, or else of the installed one, which ranks and servers import."""
    versions = {}
    for package in PACKAGES:
        module = sys.modules.get(package.replace("-", "_"))
        version = getattr(module, "__version__", None)
        if isinstance(version, str):
            versions[package] = version
            continue
        installed = next(iter(importlib.metadata.distributions(name=package)), None)
        if installed:
            versions[package] = installed.version
    return versions
