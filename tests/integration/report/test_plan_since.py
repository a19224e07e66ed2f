"""What `plan` shows of a choice by `--since`, and what its rows carry of it."""

import json
import shutil

import pytest

from support.in_process import InProcessCardlane

SHOP = """\
def price():
    return 1


def tax():
    return 2
"""
SINCE = ("--since", "HEAD", "--coverage-from", "../records")


@pytest.fixture
def cardlane(repo, capfd):
    """The command in the test's own process, for a project whose three jobs have a record."""
    repo.host()
    repo.lane("one", cards=1, paths=["one"])
    repo.lane("two", paths=["two"], skip={"two/test_later.py": "waits for a driver"})
    files = {".gitignore": "__pycache__", "shop.py": SHOP, "two/test_later.py": "def test_later(): pass"}
    for name, function in {"one/test_price": "price", "one/test_tax": "tax", "two/test_more_tax": "tax"}.items():
        files[f"{name}.py"] = f"import shop\ndef test_it(): assert shop.{function}()"
    repo.commit(files=files)
    cardlane = InProcessCardlane(repo, capfd)
    repo.env = {name: value for name, value in repo.env.items() if not name.startswith("COVERAGE_")}
    repo.cardlane("run", "--coverage", "--out", "../records/night").expect(0)
    return cardlane


def test_a_plan_gives_each_reason_and_lists_the_rest(repo, cardlane):
    # A path that the command itself names is no change.
    repo.write("list", "one\ntwo")
    nothing = cardlane("plan", "--cards=2", "--tests-from=list", *SINCE).expect(0, "unaffected: one/test_tax.py [one]")
    assert nothing.last_line == "Nothing to run: the changes since HEAD affect no job. Left out as unaffected: 3 jobs."
    (repo.root / "list").unlink()

    repo.write("shop.py", SHOP.replace("1", "3"))
    text = cardlane("plan", "--cards=2", *SINCE).expect(0, "one/test_price.py [one]\n", "because it ran shop.py::price")
    assert text.last_line.endswith("Left out as unaffected: 2 jobs.")
    plan = json.loads(cardlane("plan", "--cards=2", "--json", *SINCE, "--coverage-from", "gone").expect(0).stdout)
    assert ["shop.py::price" in job["chosen_because"] for job in plan["jobs"]] == [True]
    assert [job["target"] for job in plan["unaffected"]] == ["one/test_tax.py", "two/test_more_tax.py"]

    without_record = cardlane("plan", "--cards=2", "--since=HEAD", "--coverage-from=gone").expect(0, "Warning")
    assert without_record.last_line.startswith("3 jobs take")


def test_rows_need_neither_the_record_nor_git(repo, cardlane):
    cardlane("plan", "--format=github", *SINCE, "--out=../runs/plan").expect(0, "The matrix is empty")
    cardlane("report", "../runs/plan").expect(0, "3 unaffected jobs", "1 skipped")

    repo.write("shop.py", SHOP.replace("1", "3"))
    outcome = cardlane("plan", "--format=github", *SINCE, "--out=../runs/plan").expect(0)
    assert "Warning" not in outcome.stderr
    [row] = json.loads(outcome.stdout)["include"]
    shutil.rmtree(repo.root / "../records")
    shutil.rmtree(repo.root / ".git")
    repo.run("--row", row["row"]).expect(0, "1 passed", "shop.py::price", "1 unaffected job")
    cardlane("report", "../runs/plan", "out", "--out=all").expect(0, "1 passed, 1 skipped", "2 unaffected jobs")
