"""One list of tests for both `run` and `unit`."""

import json
import re
import sys

import pytest

from cardlane.config import load_project
from cardlane.lanes.unit_scope import UnitScope, find_unit_entries

TWO_TESTS = """
def test_first(): pass
def test_second(): pass
"""


@pytest.fixture(autouse=True)
def _lanes_among_unit_tests(repo):
    repo.host()
    for name in ("e2e/test_a", "ut/test_b", "ut/test_half", "ut/cards/test_c", "lost/test_d"):
        repo.write(f"tests/{name}.py", TWO_TESTS)
    repo.write("tests/ut/helper.py", "")
    repo.configure("unit", paths=["tests/ut"], python=sys.executable)
    repo.lane(paths=["tests/e2e", "tests/ut/cards", "tests/ut/test_half.py::test_first"])


@pytest.mark.parametrize(
    ("entry", "targets", "has_tests_of_lanes"),
    [
        ("tests", ["tests/ut"], True),
        ("tests/ut/test_b.py::test_first", ["tests/ut/test_b.py::test_first"], False),
        ("tests/ut/cards", [], True),
        ("tests/ut/cards/test_c.py::test_first", [], True),
        ("tests/ut/test_half.py", ["tests/ut/test_half.py"], True),
        ("tests/ut/test_half.py::test_first[1]", [], True),
        ("tests/ut/test_half.py::test_second", ["tests/ut/test_half.py::test_second"], False),
        ("tests/**/test_[ab].py", ["tests/ut/test_b.py"], True),
        ("tests/ut/helper.py", [], False),
        ("tests/lost", [], False),
    ],
)
def test_whose_tests_an_entry_has(repo, entry, targets, has_tests_of_lanes):
    scope = UnitScope(load_project(repo.root))
    assert (scope.list_targets(entry), scope.has_tests_of_lanes(entry)) == (targets, has_tests_of_lanes)


def test_pytests_testpaths_say_where_unit_tests_are(repo):
    repo.write("pyproject.toml", repo.read("pyproject.toml").replace('paths = ["tests/ut"]\n', ""))
    entries = ["tests/ut/test_b.py", "tests/lost"]
    assert find_unit_entries(load_project(repo.root), entries) == []
    repo.write("pytest.ini", "[pytest]\ntestpaths = tests/u*")
    assert find_unit_entries(load_project(repo.root), entries) == ["tests/ut/test_b.py"]


def test_each_command_runs_its_part_and_counts_the_rest(repo):
    repo.write("list", "tests/e2e/test_a.py\ntests/ut/test_b.py::test_first\ntests/ut/test_gone.py\ntests/*/gone*.py")
    repo.cardlane("unit", "--tests-from=list").expect(2, "list:3", "--allow-stale")
    unit = repo.cardlane("unit", "--tests-from=list", "--allow-stale").expect(0, " 1 passed", "tests/ut/test_gone.py")
    assert unit.last_line.endswith("1 of the list left to `cardlane run`; 2 of the list stale")
    run = repo.run("--tests-from=list", "--allow-stale").expect(0, "2 passed")
    assert re.search("1 .*left to .*unit.*; 2 stale", run.last_line)


@pytest.mark.parametrize(
    ("entry", "run_status", "unit_status"),
    [("tests/ut/test_b.py", 0, 0), ("tests/e2e", 0, 0), ("tests/lost", 2, 2), ("tests/gone", 4, 4), ("", 4, 4)],
)
def test_a_list_passes_only_if_one_of_them_runs_something(repo, entry, run_status, unit_status):
    repo.write("list", entry)
    repo.run("--tests-from=list", "--allow-stale").expect(run_status)
    repo.cardlane("unit", "--tests-from=list", "--allow-stale").expect(unit_status)


def test_the_row_of_the_unit_tests_runs_the_listed_ones_and_is_in_the_report(repo):
    repo.write("tests/ut/test_b.py", TWO_TESTS + "def test_third(): assert False")
    for entry, status in {"tests/ut/test_b.py::test_first": 0, "tests/ut/test_b.py": 1}.items():
        repo.write("list", entry)
        matrix = repo.cardlane("plan", "--format=github", "--tests-from=list", "--out=plan").expect(0).stdout
        [row] = json.loads(matrix)["include"]
        repo.cardlane("unit", "--row", row["row"], "--out=unit").expect(status)
        repo.cardlane("report", "plan", "unit", "--out=out").expect(status)
    assert repo.outcomes() == {"unit tests": "failure"}
    repo.cardlane("report", "plan").expect(1, "ERROR row unit")
