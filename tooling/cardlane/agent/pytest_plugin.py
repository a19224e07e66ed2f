"""The runner's ears inside a job's pytest. It appends a JSON line for each thing that happens, as it happens."""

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

LONGEST_TEXT = 1 << 16
PACKAGES = ("vllm-ascend", "vllm", "torch", "torch-npu")
NEEDS_CARD = "needs a card: "

Report = pytest.TestReport | pytest.CollectReport


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--cardlane-job", help="the job's brief; cardlane passes this itself")


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """pytest has one exit status for a conftest that fails and for bad usage, and the runner tells them apart."""
    try:
        return (yield)
    except Exception:
        _send(_brief(early_config.known_args_namespace.cardlane_job)["messages"], "broken-conftest")
        raise


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    brief = _brief(config.getoption("cardlane_job"))
    # To pytest, a test that needs a card is a skipped one. The messenger tells them apart by the reason.
    set_aside = {node: NEEDS_CARD + reason for node, reason in brief["needs_card"].items()}
    skips = [*brief["skips"].items(), *set_aside.items()]
    config.pluginmanager.register(_LaneFilter(brief["file"], brief["without"], skips, brief["keep"]))
    # An xdist worker's reports reach its controller, which sends them.
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Messenger(brief["messages"], brief["log"], set(set_aside.values())))
        if base := getattr(config.option, "basetemp", None):
            # pytest empties this folder as it starts, and other jobs are using it.
            os.makedirs(base, exist_ok=True)
            config.option.basetemp = os.path.join(base, Path(brief["log"]).stem)


def _brief(path: str) -> Any:
    return json.loads(Path(path).read_text(encoding="utf-8"))


def _send(inbox: str, kind: str, **fields: object) -> None:
    with open(inbox, "a", encoding="utf-8") as file:
        file.write(json.dumps({"kind": kind, **fields}) + "\n")


class _LaneFilter:
    """Not pytest's `--deselect`, which goes by prefix and would take `test_ab` along with `test_a`."""

    def __init__(
        self, file: str | None, without: Sequence[str], skips: Sequence[tuple[str, str]], keep: Sequence[str]
    ) -> None:
        self.file, self.without, self.skips, self.keep = file, without, skips, set(keep)

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Of its lane's folder, a job takes one file. Whether to leave that out too is for pytest to say."""
        return True if self.file and not Path(self.file).is_relative_to(collection_path) else None

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self.file:
            # A path in `addopts` brings files that are other jobs', perhaps with more cards.
            items[:] = [item for item in items if item.path == Path(self.file)]
        items[:] = [item for item in items if not any(self._holds(node, item) for node in self.without)]
        if self.keep:
            items[:] = [item for item in items if item.nodeid in self.keep]
        for item in items:
            for node, reason in self.skips:
                if self._holds(node, item):
                    item.add_marker(pytest.mark.skip(reason=reason))

    @staticmethod
    def _holds(node: str, item: pytest.Item) -> bool:
        return item.nodeid == node or item.nodeid.startswith((f"{node}::", f"{node}["))


class _Messenger:
    def __init__(self, inbox: str, log: str, needs_card_messages: set[str]) -> None:
        self.inbox, self.log = inbox, log
        self.needs_card_messages = needs_card_messages
        self.has_collected = False
        self.phases: dict[str, list[Report]] = defaultdict(list)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._finish(report.nodeid, [report])

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        tests = [] if session.config.option.collectonly else [item.nodeid for item in session.items]
        _send(self.inbox, "collected", tests=tests)
        self._describe_modules(session)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        if not self.has_collected:
            self.has_collected = True
            _send(self.inbox, "collected", tests=list(ids))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        _send(self.inbox, "started", test=nodeid, offset=self._log_size())

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.phases[report.nodeid].append(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        reports = self.phases.pop(nodeid, [])
        # pytest-rerunfailures marks an attempt that another will follow.
        if not any(str(report.outcome) == "rerun" for report in reports):
            self._finish(nodeid, reports)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # xdist reports a test that killed its worker, and never finishes it.
        for test, reports in self.phases.items():
            if any(report.failed for report in reports):
                self._finish(test, reports)
        self._describe_modules(session)
        _send(self.inbox, "session-over")

    def _describe_modules(self, session: pytest.Session) -> None:
        _send(self.inbox, "versions", versions=_versions())
        _send(self.inbox, "imported", modules=_outermost_modules_in(session.config.rootpath))

    def _finish(self, test: str, reports: Sequence[Report]) -> None:
        outcome, message = _verdict(reports)
        if outcome == "skipped" and message in self.needs_card_messages:
            outcome = "needs-card"
            message = message.removeprefix(NEEDS_CARD)
        _send(
            self.inbox,
            "finished",
            test=test,
            outcome=outcome,
            seconds=sum(getattr(report, "duration", 0) for report in reports),
            message=_clipped(message),
            details=_clipped("\n".join(report.longreprtext for report in reports if report.failed)),
            line=_line_of_failure(reports),
            in_teardown=any(report.failed and report.when == "teardown" for report in reports),
            offset=self._log_size(),
        )

    def _log_size(self) -> int:
        """What lies between a test's two offsets is its own output."""
        return os.path.getsize(self.log) if os.path.exists(self.log) else 0


def _line_of_failure(reports: Sequence[Report]) -> int | None:
    """In the test's own file: where it failed, else where it begins."""
    for report in reports:
        if report.failed and isinstance(report, pytest.TestReport):
            file, begins, _ = report.location
            crash = getattr(report.longrepr, "reprcrash", None)
            return int(crash.lineno) if crash and crash.path.endswith(os.sep + file) else (begins or 0) + 1
    return None


def _verdict(reports: Sequence[Report]) -> tuple[str, str]:
    for report in reports:
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            last_line = report.longreprtext.strip().rpartition("\n")[2].removeprefix("E ").strip()
            return "failed" if report.when == "call" else "error", crash.message if crash else last_line
    # With subtests a test has several calls, and its own comes last.
    calls = [report for report in reports if report.when == "call"]
    if calls and calls[-1].passed:
        return "passed", ""
    for report in reversed(reports):
        if report.skipped and hasattr(report, "wasxfail"):
            return "skipped" if report.wasxfail.startswith("[NOTRUN]") else "xfailed", report.wasxfail
        if report.skipped and isinstance(report.longrepr, tuple):
            return "skipped", report.longrepr[2].removeprefix("Skipped: ")
    return "skipped", "pytest did not call the test"


def _clipped(text: str) -> str:
    half = LONGEST_TEXT // 2
    return text if len(text) <= LONGEST_TEXT else f"{text[:half]}\n[cut; the log has it whole]\n{text[-half:]}"


def _outermost_modules_in(root: Path) -> dict[str, str]:
    """Those at the top or in a namespace package. No attribute is asked for, since a lazy module would import."""
    files = {name: inspect.getattr_static(module, "__file__", None) for name, module in list(sys.modules.items())}
    return {
        name: file
        for name, file in files.items()
        if isinstance(file, str) and file.startswith(f"{root}{os.sep}") and not files.get(name.rpartition(".")[0])
    }


def _versions() -> dict[str, str]:
    """An imported module speaks for itself. Otherwise it is the installed one, which ranks and servers import."""
    versions = {}
    for package in PACKAGES:
        module = sys.modules.get(package.replace("-", "_"))
        if isinstance(version := getattr(module, "__version__", None), str):
            versions[package] = version
        elif installed := next(iter(importlib.metadata.distributions(name=package)), None):
            versions[package] = installed.version
    return versions
