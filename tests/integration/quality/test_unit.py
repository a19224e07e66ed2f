"""`unit`, with the real pytest and coverage."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.quality import block, make_empty_venv

CONFIG = """
    [tool.coverage.run]
    source = ["src"]
"""
LIBRARY = block("""
    def here():
        return 1

    def in_a_child():
        return 2

    def in_a_fork():
        return 3
""")
TESTS = """
    import multiprocessing, subprocess, sys
    import library

    def test_here():
        assert library.here() == 1

    def test_children(tmp_path):
        subprocess.run([sys.executable, "-c", "import library; library.in_a_child()"], cwd=tmp_path, check=True)
        child = multiprocessing.get_context("fork").Process(target=library.in_a_fork)
        child.start()
        child.join()
"""


@pytest.fixture(autouse=True)
def _write_a_library(repo):
    repo.write("pyproject.toml", CONFIG)
    repo.write("src/library.py", LIBRARY)
    repo.write("tests/test_library.py", TESTS)


def configure(repo, **keys):
    repo.configure("unit", env={"PYTHONPATH": "src"}, **keys)


def test_subprocesses_count_and_all_reports_are_written_despite_generated_code(repo, cardlane):
    runs_code_without_a_file = """
        def test_it():
            exec(compile("x = 1", "src/made_up", "exec"), {})
    """
    repo.write("tests/test_generated.py", runs_code_without_a_file)
    configure(repo, floor=100)

    cardlane("unit").expect(0, "3 passed", "100%", "unit: tests passed")

    assert ElementTree.parse(repo.root / "coverage.xml").getroot().get("line-rate") == "1"
    assert (repo.root / "htmlcov/index.html").exists()


def test_the_floor_applies_to_a_whole_run_and_changed_lines_are_reported(repo, cardlane):
    untested_function = block("""

        def new():
            return 4
    """)
    configure(repo, floor=100)
    repo.commit()
    repo.write("src/library.py", LIBRARY + untested_function)
    cardlane("unit", "--since", "HEAD").expect(1, "src/library.py (50.0%): Missing lines 11", "below the floor")


@pytest.mark.parametrize("selection", [["--deselect", "tests/test_library.py::test_children"], ["-xk", "here"]])
def test_the_floor_does_not_apply_to_some_of_the_tests(repo, cardlane, selection):
    configure(repo, floor=100)
    cardlane("unit", "--", *selection).expect(0, "1 deselected", "floor doesn't apply")


def test_what_lanes_own_is_left_out(repo, cardlane):
    mixed_tests = """
        def test_card():
            assert False

        def test_cardless():
            pass
    """
    repo.write("tests/e2e/conftest.py", "import torch_npu")
    repo.write("tests/e2e/two/test_cards.py", "")
    repo.write("tests/test_mixed.py", mixed_tests)
    repo.lane(paths=["tests/e2e/two", "tests/test_mixed.py::test_card"])
    configure(repo, paths=["tests"])

    cardlane("unit").expect(0, "3 passed")
    cardlane("unit", "tests/e2e/two").expect(2, "belongs to a lane")


def test_a_commands_file_is_left_out_and_what_a_lane_excludes_is_not(repo, cardlane):
    repo.write("tests/ranks/test_script.py", "raise SystemExit('needs torchrun')")
    repo.write("tests/mixed/test_card.py", "import torch_npu")
    repo.write("tests/mixed/test_on_cpu.py", "def test_it(): pass")
    repo.lane("script", paths=[], command=["torchrun", "test_script.py"], cwd="tests/ranks")
    repo.lane("mixed", cards="auto", paths=["tests/mixed"], exclude=["**/*_on_cpu.py"], variants=[{"name": "a"}])
    configure(repo, paths=["tests/ranks", "tests/mixed"])
    cardlane("unit").expect(0, "1 passed")


FAILS = """
    def test_it():
        assert False
"""
ENDS_THE_PROCESS = """
    def test_it():
        os._exit(0)
"""
IS_SKIPPED = """
    def test_it():
        pytest.skip()
"""
ENDS_THE_SESSION = """
    def test_a():
        pass

    def test_b():
        pytest.exit("", 0)
"""


@pytest.mark.parametrize(
    ("tests", "status"),
    [
        pytest.param(FAILS, 1, id="fails"),
        pytest.param(ENDS_THE_PROCESS, 1, id="ends the process"),
        pytest.param(IS_SKIPPED, 4, id="is skipped"),
        pytest.param(ENDS_THE_SESSION, 1, id="ends the session"),
    ],
)
def test_only_tests_that_ran_and_passed_are_green(repo, cardlane, tests, status):
    repo.write("tests/test_library.py", "import os, pytest, library\n" + block(tests))
    configure(repo)
    cardlane("unit").expect(status)
    assert not list(repo.root.glob(".coverage.*"))


ENDS_WITH_THE_SESSION = """
    import os

    def pytest_sessionfinish(exitstatus):
        os._exit(0)
"""
LEAVES_PATCHES = """
    from unittest import mock

    def test_zzz():
        for name in ("builtins.open", "json.dumps", "json.load", "os.mkdir", "os.write"):
            mock.patch(name, mock.mock_open()).start()
"""


def test_a_conftest_may_end_the_process_after_the_tests_and_patches_may_stay(repo, cardlane):
    repo.write("tests/conftest.py", ENDS_WITH_THE_SESSION)
    repo.write("tests/test_patches.py", LEAVES_PATCHES)
    configure(repo, floor=100)
    cardlane("unit").expect(0, "100%", "unit: tests passed")


def test_a_conftests_status_0_hides_no_failure(repo, cardlane):
    repo.write("tests/conftest.py", ENDS_WITH_THE_SESSION)
    repo.write("tests/test_library.py", FAILS)
    configure(repo)
    cardlane("unit").expect(1, "unit: tests failed")


def test_the_workers_of_a_pool_count_and_damaged_data_is_named(repo, cardlane):
    tests = """
        import multiprocessing, pathlib, library

        def test_it():
            for method, function in [("fork", library.in_a_fork), ("spawn", library.in_a_child)]:
                with multiprocessing.get_context(method).Pool(1) as pool:
                    assert pool.apply(function) > library.here()
            pathlib.Path(".coverage.host.1.a").write_bytes(b"SQLite format 3\\0 cut short")
    """
    repo.write("tests/test_library.py", tests)
    repo.write(".coverage", "damaged too")
    configure(repo, floor=100)
    cardlane("unit").expect(0, "100%", ".coverage.host.1.a is damaged")
    assert not list(repo.root.glob(".coverage.*"))


def test_pytest_cov_measures_if_the_project_turns_it_on(repo, cardlane):
    repo.env["PYTEST_ADDOPTS"] = "-p pytest_cov --cov=library --cov-config=other.ini"
    repo.write("other.ini", "[run]\nbranch = true\ndata_file = data\n[report]\nexclude_also = def in_a_")
    repo.write("tests/test_library.py", "import library\ndef test_it(): assert library.here()")
    repo.write("pyproject.toml", 'dependency-groups.test = ["pytest", "pytest-cov"]\n')
    configure(repo, floor=100)
    cardlane("unit").expect(0, "100%", "unit: tests passed")


def test_the_folder_after_a_conftests_option_is_its_value_and_xdist_leaves_out_a_lanes_test(repo, cardlane):
    conftest = """
        def pytest_addoption(parser):
            parser.addoption("--data")
    """
    tests = """
        import library

        def test_it(pytestconfig):
            assert pytestconfig.option.data == "src"

        def test_card():
            assert False
    """
    repo.write("tests/conftest.py", conftest)
    repo.write("tests/test_library.py", tests)
    repo.lane(paths=["tests/test_library.py::test_card"])
    configure(repo, paths=["tests"], args="-p xdist.plugin -n 1")
    outcome = cardlane("unit", "--", "--data", "src", "-q").expect(0, "1 passed")
    assert outcome.last_line == "unit: tests passed"


def test_the_projects_python_needs_pytest(repo, cardlane, tmp_path):
    make_empty_venv(tmp_path / "own")
    configure(repo, python="../own")
    cardlane("unit").expect(3, "has no pytest")


def test_the_projects_python_gets_nothing_installed_and_comes_first_on_path(repo, cardlane, tmp_path):
    site_packages = make_empty_venv(tmp_path / "own")
    for package in Path(pytest.__file__).parents[1].iterdir():
        if "coverage" not in package.name:
            (site_packages / package.name).symlink_to(package)
    packages_before = sorted(site_packages.iterdir())
    # For cardlane, another environment comes first on PATH.
    asks_for_python = """
        import subprocess

        def test_it():
            prefix = subprocess.check_output(["python", "-c", "import sys; print(sys.prefix)"], text=True)
            assert prefix.strip().endswith("/own")
    """
    # A user may keep the cache inside the project, where coverage would count its own files.
    asks_for_coverage = """
        import os, pathlib, coverage

        def test_it():
            cache = pathlib.Path(os.environ["CARDLANE_CACHE_DIR"]).resolve()
            assert not pathlib.Path(coverage.__file__).resolve().is_relative_to(cache)
    """
    repo.write("tests/test_python.py", asks_for_python)
    repo.write("tests/test_coverage.py", asks_for_coverage)
    configure(repo, python="../own", floor=100, args=["-q"])

    cardlane("unit").expect(0, "4 passed", "100%")

    assert sorted(site_packages.iterdir()) == packages_before
