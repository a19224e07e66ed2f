"""The steps of the example workflows, carried out on a small project with stand-in cards."""

import pytest

from support.github_actions import GitHub
from support.tables import chips, info_table
from support.workspace import REPOSITORY

RELEASE = "v0.27.1"
MAIN = "cdc4824a21eaa986d4d1fee90a7e6465c9f706e6"
CARDS = {"npu-1": info_table("a2", chips([0])), "npu-2": info_table("a2", chips([0, 1]))}

CONFIG = """\
[tool.cardlane.lanes.1card]
cards = 1
paths = ["tests/one"]
runner = "npu-1"
image = "registry.example/cann:9"

[tool.cardlane.lanes.2cards]
cards = 2
paths = ["tests/two"]
runner = "npu-2"
image = "registry.example/cann:9"

[tool.cardlane.typecheck]
targets = ["shop"]

[tool.cardlane.unit]
paths = ["tests/ut"]
python = "python"
"""
SHOP = """\
def price() -> int:
    return 1


def tax() -> int:
    return 2
"""
TEST = """\
import os

import shop


def test_{name}():
    assert shop.{function}()
    assert os.environ.get("BROKEN_TEST") != "{name}"
"""
PROJECT = {
    "pyproject.toml": CONFIG,
    ".gitignore": "__pycache__\n",
    "README.md": "A shop.\n",
    "shop/__init__.py": SHOP,
    "tests/one/test_price.py": TEST.format(name="price", function="price"),
    "tests/one/test_refund.py": TEST.format(name="refund", function="price"),
    "tests/two/test_tax.py": TEST.format(name="tax", function="tax"),
    "tests/ut/test_unit.py": TEST.format(name="unit", function="tax"),
}


def adopt(repo, workflow, engine, files=()):
    repo.commit(files=PROJECT)
    repo.commit(files={".github/workflows/npu.yml": workflow.read_bytes(), **dict(files)})
    return GitHub(repo, workflow, engine, CARDS)


def adopt_example(repo, engine, files=()):
    return adopt(repo, REPOSITORY / f"docs/examples/{engine}.yml", engine, files)


def read_report(run):
    return run.job("report").steps["Merge the reports"]


def name_rows(*names):
    return [f"{name}@{label}" for label in (RELEASE, MAIN) for name in names]


@pytest.mark.parametrize("engine", ["docker", "kubernetes"])
def test_from_a_nightly_record_to_one_report_of_a_change(repo, engine):
    github = adopt_example(repo, engine)
    night = github.start("schedule").expect(report="success")
    assert list(night.jobs["test"]) == name_rows("1card-1", "2cards-1", "unit")
    assert f"install git+https://github.com/vllm-project/vllm@{RELEASE}" in repo.read(github.folder / "pip-calls")

    repo.commit(files={"shop/__init__.py": SHOP.replace("return 1", "return 3")})
    github.env["BROKEN_TEST"] = "refund"
    change = github.start("pull_request").expect(test="failure", report="failure")
    assert list(change.jobs["test"]) == name_rows("1card-1", "unit")
    report = read_report(change).expect(1, "shop/__init__.py::price", "tests/two/test_tax.py")
    assert "2 failed" in report.last_line
    assert "2 unaffected jobs" in report.last_line

    # Without the row of the unit tests, a change to the docs leaves an empty matrix.
    repo.commit(files={"shop/__init__.py": SHOP})
    repo.commit(files={"README.md": "A small shop.\n"})
    [plan_step] = [step for step in github.workflow["jobs"]["plan"]["steps"] if step.get("id") == "plan"]
    plan_step["run"] = plan_step["run"].replace(" --unit", "")
    docs = github.start("pull_request").expect(test="skipped", report="success")
    read_report(docs).expect(0, "NOTHING TO RUN", "3 unaffected jobs")


def test_a_row_that_runs_again_keeps_what_has_passed(repo):
    # The variables of a job must be the same in each attempt, so a file outside the checkout breaks the test.
    flaky = f'import os\n\n\ndef test_flaky():\n    assert os.path.exists("{repo.bin}/mended")\n'
    github = adopt_example(repo, "docker", {"tests/one/test_refund.py": flaky, "ruff.toml": "line-length = 200\n"})
    run = github.start("pull_request", lose=[f"2cards-1@{MAIN}"]).expect(test="failure", report="failure")
    read_report(run).expect(1, f"ERROR row 2cards-1@{MAIN}")

    repo.write(repo.bin / "mended", "")
    github.rerun_failed_jobs(run).expect(test="success", report="success")
    assert "2 carried over" in read_report(run).expect(0, "8 passed").last_line


def test_a_change_that_fails_lint_books_no_card_and_is_not_green(repo):
    github = adopt_example(repo, "kubernetes", {"shop/unused.py": "import os\n"})
    github.start("pull_request").expect(plan="failure", test="skipped", report="failure")


def test_a_copy_of_the_first_example_still_works(repo):
    on_the_host = CONFIG.replace('image = "registry.example/cann:9"\n', "")
    # That workflow runs no unit tests.
    files = {"pyproject.toml": on_the_host, "tests/ut/test_unit.py": ""}
    github = adopt(repo, REPOSITORY / "tests/support/first_example_workflow.yml", "docker", files)
    run = github.start("pull_request").expect(check="success", e2e="success", report="success")
    assert list(run.jobs["e2e"]) == ["1card-1", "1card-2", "2cards-1"]
    assert "3 passed" in run.job("report").log
