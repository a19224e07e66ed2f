"""The code that a job imports, and the coverage that it leaves."""

import coverage
import pytest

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
