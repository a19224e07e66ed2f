"""Run pytest without cardlane, and note what pytest itself calls the outcome of each test."""

import json
import sys
import time
from collections import defaultdict
from dataclasses import dataclass

from cardlane.processes.supervisor import CommandSpec
from support.quick_runs import ForkedPytest

RECORDER = """
import json, os, pathlib, pytest

record = pathlib.Path(__file__).with_name("record").open("w", buffering=1)
encode = json.JSONEncoder().encode
root = os.getcwd()

def note(node, word):
    name = os.path.relpath(node.path, root) + "".join(node.nodeid.partition("::")[1:])
    record.write(encode([name, word]) + "\\n")

@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    global current
    current = item
    return (yield)

def pytest_runtest_logreport(report):
    word, _, _ = current.config.hook.pytest_report_teststatus(report=report, config=current.config)
    note(current, "error" if report.failed and "Failed: a crash" in report.longreprtext else word)

@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if not report.passed:
        note(collector, "error" if report.failed else "skipped")
    return report
"""
# A test has a word for each of its steps. Its outcome is that of the first word here which it has.
OUTCOMES = {
    "failed": "failed",
    "error": "error",
    "xfailed": "xfailed",
    "skipped": "skipped",
    "xpassed": "passed",
    "passed": "passed",
}


@dataclass
class PlainResult:
    status: int
    outcomes: dict[str, str]
    log: str


def run_plain_pytest(root, scratch, words, env):
    """Run pytest in `root`. Like cardlane, it goes on after a file that can't be collected."""
    scratch.mkdir(exist_ok=True)
    (scratch / "recorder.py").write_text(RECORDER)
    (scratch / "sitecustomize.py").touch()
    log = scratch / "log"
    log.write_text("")
    command = [sys.executable, "-m", "pytest", "-p", "recorder", "--continue-on-collection-errors", *words]
    process = ForkedPytest(CommandSpec(command, env | {"PYTHONPATH": str(scratch)}, str(root), str(log)))
    while (result := process.answer()) is None:
        time.sleep(0.01)

    words_by_test = defaultdict(set)
    for line in (scratch / "record").read_text().splitlines():
        test, word = json.loads(line)
        words_by_test[test].add(word)
    outcomes = {
        test: next(outcome for word, outcome in OUTCOMES.items() if word in words)
        for test, words in words_by_test.items()
    }
    return PlainResult(result.returncode, outcomes, log.read_text())
