"""The example workflow in place of vllm-ascend's own, right after `init`. CARDLANE_CLONE names a full clone of it.

The workflow's steps, the lanes and the files are real. The runners, the cards, pip and the tests' bodies are stand-ins.
"""

import json
import os
import shutil
from collections import Counter

import pytest

from e2e.test_vllm_ascend import COMMIT, adopt
from support.github_actions import GitHub
from support.tables import chips, info_table
from support.workspace import REPOSITORY

pytestmark = [
    pytest.mark.opt_in,
    pytest.mark.skipif(not os.environ.get("CARDLANE_CLONE"), reason="CARDLANE_CLONE names no clone of vllm-ascend"),
]

EXAMPLE = REPOSITORY / "docs/examples/kubernetes.yml"
PULL_REQUEST_WORKFLOW = ".github/workflows/pr_test.yaml"
PULL_REQUEST_TESTS = ("tests/e2e/pull_request", "tests/ut")
CHANGED_TEST = "tests/e2e/pull_request/two_card/test_data_parallel.py"
NEW_TEST = "tests/e2e/pull_request/one_card/test_new_310p.py"
NEW_CODE = "def test_new():\n    assert True\n"


@pytest.fixture
def project(repo):
    project = adopt(repo, COMMIT)
    repo.write(PULL_REQUEST_WORKFLOW, EXAMPLE.read_text())
    return project


def test_every_pull_request_test_runs(repo, project):
    repo.cardlane("check").expect(0)

    # Without the baseline, and the other workflows with their lists, only the example can reach a test.
    (repo.root / ".cardlane-baseline.json").unlink()
    shutil.rmtree(repo.root / ".github/workflows")
    repo.write(PULL_REQUEST_WORKFLOW, EXAMPLE.read_text())
    findings = json.loads(repo.cardlane("check", "--format", "json").stdout)
    never_run = [finding["path"] for finding in findings if finding["rule"] == "never-run"]
    assert [path for path in never_run if path.startswith(PULL_REQUEST_TESTS)] == []
    # The rule isn't silent: this workflow runs no nightly lane.
    assert any(path.startswith("tests/e2e/nightly") for path in never_run)


def describe_runners(project):
    """Give each runner the cards of the largest lane that names it."""
    tables = {}
    for lane in sorted(project.lanes.values(), key=lambda lane: lane.cards):
        if lane.default and lane.chip == "a3":
            tables[lane.runner[0]] = info_table("a3", chips(range(lane.cards // 2), each=2))
        elif lane.default:
            tables[lane.runner[0]] = info_table(lane.chip, chips(range(lane.cards)))
    return tables


def take_notes(log):
    notes = [json.loads(line) for line in log.read_text().splitlines()]
    log.unlink()
    return notes


def test_from_a_change_to_a_matrix_each_row_and_one_report(repo, project):
    log = repo.root.parent / "tests-that-ran"
    github = GitHub(repo, EXAMPLE, "kubernetes", describe_runners(project))
    github.env = {
        "PYTEST_ADDOPTS": "--noconftest -p hollow_tests",
        "PYTHONPATH": str(REPOSITORY / "tests/support/image"),
        "HOLLOW_TESTS_LOG": str(log),
    }
    # It needs vLLM. test_vllm_ascend.py compares it with the project's own script.
    github.taken_as_passed = ("typecheck",)
    repo.commit("Adopt cardlane")

    night = github.start("schedule").expect(report="success")
    print(list(night.jobs["test"]), night.job("report").steps["Merge the reports"].last_line)
    files = {
        str(file.relative_to(repo.root))
        for folder in PULL_REQUEST_TESTS
        for file in (repo.root / folder).rglob("test_*.py")
    }
    skipped = {test for lane in project.lanes.values() for test in lane.skip}
    assert Counter(note["file"] for note in take_notes(log)) == dict.fromkeys(files - skipped, 2)

    changed_code = f"{repo.read(CHANGED_TEST)}\n\n{NEW_CODE}"
    repo.commit(files={CHANGED_TEST: changed_code, NEW_TEST: NEW_CODE, "docs/source/new.md": "# New\n"})
    change = github.start("pull_request").expect(report="success")
    report = change.job("report").steps["Merge the reports"]
    print(list(change.jobs["test"]), report.last_line)
    assert Counter(job.row["lane"] for job in change.jobs["test"].values()) == {"2cards": 2, "1card-310p": 2, "": 2}
    on_cards = Counter((note["file"], note["cards"]) for note in take_notes(log) if note["cards"])
    assert on_cards == {(CHANGED_TEST, "0,1"): 2, (NEW_TEST, "0"): 2}
    assert "unaffected" in report.last_line
