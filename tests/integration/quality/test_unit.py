"""`unit`, with the real pytest and coverage."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

LIBRARY = "def here():\n    return 1\n\ndef in_a_child():\n    return 2\n\ndef in_a_fork():\n    return 3\n"
TESTS = """
import multiprocessing, os, subprocess, sys
import library

def test_here(): assert library.here() == 1

def test_children(tmp_path):
    subprocess.run([sys.executable, "-c", "import library; library.in_a_child()"], cwd=tmp_path, check=True)
    child = multiprocessing.get_context("fork").Process(target=library.in_a_fork)
    child.start()
    child.join()
"""


@pytest.fixture(autouse=True)
def _a_library(repo):
    # Or the coverage that measures these tests would start in theirs too.
    repo.env = {name: value for name, value in repo.env.items() if not name.startswith("COVERAGE_")}
    repo.write("pyproject.toml", '[tool.coverage.run]\nsource = ["src"]\n')
    repo.write("src/library.py", LIBRARY)
    repo.write("tests/test_library.py", TESTS)


def configure(repo, **keys):
    repo.configure("unit", env={"PYTHONPATH": "src"}, **keys)


def test_subprocesses_count_and_all_reports_are_written(repo):
    configure(repo, floor=100)
    repo.cardlane("unit").expect(0, "2 passed", "100%", "unit: tests passed")
    assert ElementTree.parse(repo.root / "coverage.xml").getroot().get("line-rate") == "1"
    assert (repo.root / "htmlcov/index.html").exists()


def test_the_floor_holds_for_a_whole_run_and_changed_lines_are_reported(repo):
    configure(repo, floor=100)
    repo.commit()
    repo.write("src/library.py", LIBRARY + "\ndef new():\n    return 4\n")
    repo.cardlane("unit", "--since", "HEAD").expect(1, "src/library.py (50.0%): Missing lines 11", "below the floor")
    repo.cardlane("unit", "--", "--deselect", "tests/test_library.py::test_children").expect(0, "1 deselected")
    repo.cardlane("unit", "--", "-k", "here").expect(0, "floor doesn't apply")


def test_generated_code_without_a_file_does_not_stop_the_reports(repo):
    repo.write("tests/test_made.py", "def test_it(): exec(compile('x = 1', 'src/made_up', 'exec'), {})")
    configure(repo, floor=100)
    repo.cardlane("unit").expect(0, "3 passed", "100%")


def test_what_lanes_own_is_left_out(repo):
    repo.write("tests/e2e/conftest.py", "import torch_npu")
    repo.write("tests/e2e/two/test_cards.py", "")
    repo.write("tests/test_mixed.py", "def test_card(): assert False\ndef test_cardless(): pass")
    repo.lane(paths=["tests/e2e/two", "tests/test_mixed.py::test_card"])
    configure(repo, paths=["tests"])
    repo.cardlane("unit").expect(0, "3 passed")
    repo.cardlane("unit", "tests/e2e/two").expect(2, "belongs to a lane")


@pytest.mark.parametrize(
    ("test", "status"),
    [
        ("assert False", 1),
        ("import os; os._exit(0)", 1),
        ("import pytest; pytest.skip()", 4),
        ("pass\nimport pytest\ndef test_b(): pytest.exit('', 0)", 1),
    ],
)
def test_only_tests_that_ran_and_passed_are_green(repo, test, status):
    repo.write("tests/test_library.py", f"import library\ndef test_it(): {test}")
    configure(repo)
    repo.cardlane("unit").expect(status)
    assert not list(repo.root.glob(".coverage.*"))


def test_the_projects_python_gets_nothing_installed(repo, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "own"], check=True)
    site = next(tmp_path.glob("own/lib/*/site-packages"))
    configure(repo, python="../own", floor=100, args=["-q"])
    repo.cardlane("unit").expect(3, "has no pytest")
    for package in Path(pytest.__file__).parents[1].iterdir():
        if "coverage" not in package.name:
            (site / package.name).symlink_to(package)
    before = sorted(site.iterdir())
    repo.cardlane("unit").expect(0, "2 passed", "100%")
    assert sorted(site.iterdir()) == before
    # Tests start its own programs, though another environment comes first on PATH.
    asking = "subprocess.check_output(['python', '-c', 'import sys; print(sys.prefix)'], text=True)"
    repo.write("tests/test_which.py", f"import subprocess\ndef test_it(): assert {asking}.endswith('/own\\n')")
    repo.cardlane("unit").expect(0, "3 passed")
