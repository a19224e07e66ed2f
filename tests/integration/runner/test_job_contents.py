"""The code that a job imports, and the coverage that it leaves."""

import sys

import coverage
import pytest

from cardlane.paths import module_command
from support.workspace import WITNESS


@pytest.fixture(autouse=True)
def _a_package(space):
    space.host()
    space.write("tests/__init__.py", "")
    space.write("../image/tests/__init__.py", "")
    space.write("tests/test_a.py", WITNESS)


@pytest.mark.parametrize("folder", [".", "src"])
def test_a_child_may_not_import_another_copy_than_pytest(space, folder):
    space.write(f"{folder}/product/__init__.py", "")
    space.write("pytest.ini", "[pytest]\npythonpath = src")
    other = space.write("../image/product/__init__.py", "raise SystemExit")
    space.lane()
    image = str(other.parent.parent.resolve())
    space.run(PYTHONPATH=image).expect(3, "two copies of product", f"{image}/product", "pip install", "PYTHONPATH=")
    assert space.seen() == space.events("job-started") == []
    space.run(PYTHONPATH=f"{folder}:{image}").expect(0)


@pytest.mark.parametrize("module", ["product/__init__.py", "space/product/__init__.py", "space/product.py"])
def test_nor_where_a_conftest_changes_the_path(space, module):
    name = module.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    space.write(f"src/{module}", "")
    space.write(f"../image/{module}", "")
    space.write("conftest.py", "import os, sys\nsys.path.insert(0, os.path.abspath('src'))")
    space.write("tests/test_a.py", f"def test_a(): import {name}")
    space.lane()
    image = (space.root.parent / "image").resolve()
    space.run(PYTHONPATH=str(image)).expect(3, f"two copies of {name}:", f"PYTHONPATH='{space.root}/src'")
    space.run(PYTHONPATH=f"src:{image}").expect(0)


def test_a_module_under_pytests_root_may_lie_outside_the_project(space):
    space.write("../beside/helper/__init__.py", "")
    space.write("tests/test_a.py", "import helper\ndef test_a(): pass")
    space.lane()
    above = space.root.parent
    space.run("--", f"--rootdir={above}", PYTHONPATH=str(above / "beside")).expect(0, "1 passed")


def test_a_path_in_addopts_brings_no_other_lanes_tests(space):
    space.write("big/test_b.py", WITNESS)
    space.write("pytest.ini", "[pytest]\naddopts = big")
    space.lane(paths=["tests/test_a.py"])
    space.lane("big", cards=4, paths=["big"])
    space.run("main").expect(0)
    assert [job["file"] for job in space.seen()] == ["tests/test_a.py"]


def test_an_options_value_is_no_test_path(space):
    space.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--model')")
    space.write("witness/model.py", "")
    space.lane()
    space.run("--", "--model", "witness/model.py", "-vk", "witness").expect(0, "1 passed")


def test_an_option_that_cannot_add_files_says_so(space):
    space.lane()
    space.run("--", "-o", "python_files=*.py").expect(0, "Warning: python_files=*.py adds no file")


def test_a_selection_stores_no_durations_and_says_so(space):
    space.lane()
    space.run("--store-durations", "--", "-k", "witness").expect(0, "Stored the durations of 0 of 1 jobs")
    assert not (space.root / ".test_durations").exists()


def test_a_run_needs_no_open_output(space):
    space.lane()
    command = ["sh", "-c", '"$@" >&- 2>&-', "sh", *module_command(sys.executable, "cardlane")]
    space.run(command=command).expect(0)
    assert space.outcomes() == {"test_witness": "passed"}


PRODUCT = """
def in_pytest():
    return 1
def in_spawned():
    return 2
def in_forked():
    return 3
def in_server():
    print(flush=True)
def never():
    return 5
"""
RANKS = """
import multiprocessing, subprocess, sys
from product import code

def test_ranks(tmp_path):
    code.in_pytest()
    for method, function in (("spawn", code.in_spawned), ("fork", code.in_forked)):
        rank = multiprocessing.get_context(method).Process(target=function)
        rank.start(); rank.join()
    serve = "import time, product.code; product.code.in_server(); time.sleep(600)"
    server = subprocess.Popen([sys.executable, "-c", serve], cwd=tmp_path, stdout=subprocess.PIPE)
    server.stdout.readline(); server.terminate(); server.wait()
"""


def test_each_job_keeps_the_coverage_of_all_its_processes_under_the_projects_settings(space):
    space.write("product/__init__.py", "")
    code = space.write("product/code.py", PRODUCT)
    space.write("tests/test_b.py", RANKS)
    space.write("settings/coveragerc", "[run]\nbranch = True\nsource = product\ndata_file = /nowhere/data")
    space.lane(env={"COVERAGE_RCFILE": "settings/coveragerc", "PYTHONPATH": "."})
    # This repository's own measuring would reach into the jobs as well.
    space.env = {name: value for name, value in space.env.items() if not name.startswith("COVERAGE_")}
    space.run("--coverage").expect(0)
    assert sorted(file.name for file in (space.root / "out/coverage").iterdir()) == [
        "tests.test_a@main.coverage",
        "tests.test_b@main.coverage",
    ]
    data = coverage.CoverageData(str(space.root / "out/coverage/tests.test_b@main.coverage"))
    data.read()
    assert data.has_arcs()
    assert set(data.lines(str(code))) & {3, 5, 7, 9, 11} == {3, 5, 7, 9}
    assert not [file for file in data.measured_files() if "/product/" not in file]
    space.run().expect(0)
    assert list((space.root / "out/coverage").iterdir()) == []


def test_the_targets_own_sitecustomize_still_runs(space):
    space.write("site/sitecustomize.py", "import os; os.environ['CUSTOM'] = str(os.getpid())")
    space.write("tests/test_a.py", "import os\ndef test_a(): assert os.environ['CUSTOM'] == str(os.getpid())")
    space.lane(env={"PYTHONPATH": "site"})
    space.run().expect(0)
