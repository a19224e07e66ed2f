"""The code that a job imports, and the coverage that it leaves."""

import sys

import coverage
import pytest

from cardlane.paths import module_command
from support.workspace import WITNESS, finish


@pytest.fixture(autouse=True)
def _a_package(quick):
    quick.write("tests/__init__.py", "")
    quick.write("../image/tests/__init__.py", "")
    quick.write("tests/test_a.py", WITNESS)


@pytest.mark.parametrize("folder", [".", "src"])
def test_a_child_may_not_import_another_copy_than_pytest(quick, folder):
    quick.write(f"{folder}/product/__init__.py", "")
    quick.write(
        "pytest.ini",
        """
        [pytest]
        pythonpath = src
        """,
    )
    other = quick.write("../image/product/__init__.py", "raise SystemExit")
    quick.lane()
    image = str(other.parent.parent.resolve())
    quick.run(PYTHONPATH=image).expect(3, "two copies of product", f"{image}/product", "pip install", "PYTHONPATH=")
    assert quick.seen() == quick.events("job-started") == []
    quick.run(PYTHONPATH=f"{folder}:{image}").expect(0)


@pytest.mark.parametrize("module", ["product/__init__.py", "space/product/__init__.py", "space/product.py"])
def test_nor_where_a_conftest_changes_the_path(quick, module):
    name = module.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    quick.write(f"src/{module}", "")
    quick.write(f"../image/{module}", "")
    quick.write(
        "conftest.py",
        """
        import os, sys

        sys.path.insert(0, os.path.abspath("src"))
        """,
    )
    quick.write("tests/test_a.py", f"def test_a(): import {name}")
    quick.lane()
    image = (quick.root.parent / "image").resolve()
    quick.run(PYTHONPATH=str(image)).expect(3, f"two copies of {name}:", f"PYTHONPATH='{quick.root}/src'")
    quick.run(PYTHONPATH=f"src:{image}").expect(0)


def test_a_module_under_pytests_root_may_lie_outside_the_project(quick):
    quick.write("../beside/helper/__init__.py", "")
    quick.write("tests/test_a.py", "def test_a(): import helper")
    quick.lane()
    above = quick.root.parent
    quick.run("--", f"--rootdir={above}", PYTHONPATH=str(above / "beside")).expect(0, "1 passed")


def test_a_path_in_addopts_brings_no_other_lanes_tests(quick):
    quick.write("big/test_b.py", WITNESS)
    quick.write(
        "pytest.ini",
        """
        [pytest]
        addopts = big
        """,
    )
    quick.lane(paths=["tests/test_a.py"])
    quick.lane("big", cards=4, paths=["big"])
    quick.run("main").expect(0)
    assert [job["file"] for job in quick.seen()] == ["tests/test_a.py"]


def test_an_options_value_is_no_test_path(quick):
    quick.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--model')")
    quick.write("witness/model.py", "")
    quick.lane()
    quick.run("--", "--model", "witness/model.py", "-vk", "witness").expect(0, "1 passed")


def test_a_selection_stores_no_durations_and_says_so(quick):
    quick.lane()
    quick.run("--store-durations", "--", "-k", "witness").expect(0, "Stored the durations of 0 of 1 jobs")
    assert not (quick.root / ".test_durations").exists()


def test_a_run_needs_no_open_output(quick):
    quick.lane()
    command = ["sh", "-c", '"$@" >&- 2>&-', "sh", *module_command(sys.executable, "cardlane")]
    finish(quick.start("run", "--out", "out", command=command)).expect(0)
    assert quick.outcomes() == {"test_witness": "passed"}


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
        rank.start()
        rank.join()
    serve = "import time, product.code; product.code.in_server(); time.sleep(600)"
    server = subprocess.Popen([sys.executable, "-c", serve], cwd=tmp_path, stdout=subprocess.PIPE)
    server.stdout.readline()
    server.terminate()
    server.wait()
"""


def test_each_job_keeps_the_coverage_of_all_its_processes_under_the_projects_settings(quick):
    quick.write("product/__init__.py", "")
    code = quick.write("product/code.py", PRODUCT)
    quick.write("tests/test_b.py", RANKS)
    quick.write(
        "settings/coveragerc",
        """
        [run]
        branch = True
        source = product
        data_file = /nowhere/data
        """,
    )
    quick.lane(env={"COVERAGE_RCFILE": "settings/coveragerc", "PYTHONPATH": "."})
    # This repository's own measuring would reach into the jobs as well.
    quick.env = {name: value for name, value in quick.env.items() if not name.startswith("COVERAGE_")}
    finish(quick.start("run", "--out", "out", "--coverage")).expect(0)
    assert sorted(file.name for file in (quick.root / "out/coverage").iterdir()) == [
        "tests.test_a@main.coverage",
        "tests.test_a@main.record.json",
        "tests.test_b@main.coverage",
        "tests.test_b@main.record.json",
    ]
    data = coverage.CoverageData(str(quick.root / "out/coverage/tests.test_b@main.coverage"))
    data.read()
    assert data.has_arcs()
    assert set(data.lines(str(code))) & {3, 5, 7, 9, 11} == {3, 5, 7, 9}
    assert not [file for file in data.measured_files() if "/product/" not in file]
    quick.run().expect(0)
    assert list((quick.root / "out/coverage").iterdir()) == []


def test_the_targets_own_sitecustomize_still_runs(quick):
    quick.write("site/sitecustomize.py", "import os; os.environ['CUSTOM'] = str(os.getpid())")
    quick.write(
        "tests/test_a.py",
        """
        import os

        def test_a():
            assert os.environ["CUSTOM"] == str(os.getpid())
        """,
    )
    quick.lane(env={"PYTHONPATH": "site"})
    quick.run().expect(0)
