"""A run is green only for what ran and passed, and says what it left out."""

import json

import pytest

from support.workspace import WITNESS

PASSING = "def test_fine(): pass"
FIRST_CALL = """
    import os, pytest

    def is_first_call(name):
        return not os.path.exists(name) and open(name, "w")
"""
FAILING_UNDER_A_NEW_ID = """
    @pytest.mark.parametrize("port", [os.getpid()])
    def test_port(port):
        assert False
"""


class TestIdsThatDiffer:
    @pytest.mark.parametrize("again", [["--last-failed"], ["--", "--lf"]])
    def test_last_failed_runs_the_file(self, quick, again):
        quick.write(
            "tests/test_a.py",
            FIRST_CALL + FAILING_UNDER_A_NEW_ID + "    def test_once(): assert not is_first_call('a')",
        )
        quick.write("tests/test_b.py", PASSING)
        quick.lane()
        quick.run().expect(1, "2 failed")
        for _ in range(2):
            quick.run(*again).expect(1, "didn't collect tests/test_a.py::test_port[", ": 1 passed, 1 failed in")

    def test_a_failure_counts_once_under_all_its_ids(self, quick):
        quick.write("tests/test_a.py", FIRST_CALL + FAILING_UNDER_A_NEW_ID)
        quick.lane()
        quick.run("--retries", 2).expect(1, "): 1 failed in")
        assert len(list(quick.junit().iter("rerunFailure"))) == 2

    def test_a_test_that_is_gone_is_forgotten_after_its_file_has_run(self, quick):
        quick.write("tests/test_a.py", "def test_gone(): assert False")
        quick.write("tests/test_b.py", PASSING)
        quick.lane()
        quick.run().expect(1)
        quick.write("tests/test_a.py", PASSING)
        quick.run("--last-failed").expect(0, "): 1 passed in")
        quick.run("--last-failed").expect(0, "so all of them run", "): 2 passed in")

    def test_a_retry_runs_what_x_kept_from_running(self, quick):
        flaky = "    def test_flaky(): assert not is_first_call('a')"
        quick.write("tests/test_a.py", FIRST_CALL + flaky + FAILING_UNDER_A_NEW_ID)
        quick.lane()
        quick.run("--retries", 1, "--", "-x").expect(1, "): 1 flaky, 1 failed in")

    def test_a_test_that_never_ran_and_is_gone_in_the_retry_is_an_error(self, quick):
        quick.write(
            "tests/test_a.py",
            f"""{FIRST_CALL}
    def test_flaky(): assert not is_first_call("a")

    if is_first_call("b"):
        def test_gone(): pass
            """,
        )
        quick.lane()
        quick.run("--retries", 1, "--", "-x").expect(1, "ERROR tests/test_a.py::test_gone", "): 1 flaky, 1 error in")


@pytest.mark.parametrize(
    ("trouble", "reason"),
    [
        ("raise OSError(98, 'Address already in use')", "exclusive"),
        ("raise RuntimeError('UCE ERROR')", "hardware"),
        ("os.environ['ASCEND_RT_VISIBLE_DEVICES'] = '3'", "exclusive"),
    ],
    ids=["port", "hardware", "ids"],
)
def test_a_fresh_start_erases_no_failure_of_a_neighbour(quick, trouble, reason):
    quick.write(
        "tests/test_a.py",
        f"""{FIRST_CALL}
    def test_neighbour(): assert not is_first_call("a")

    def test_troubled():
        if is_first_call("b"):
            {trouble}
        """,
    )
    quick.lane()
    quick.run().expect(0, "FLAKY tests/test_a.py::test_neighbour", "): 1 passed, 1 flaky in")
    assert [event["reason"] for event in quick.events("job-requeued")] == [reason]
    quick.cardlane("report", "out", "--out", "again").expect(0, "): 1 passed, 1 flaky in")


def test_a_crash_in_a_shared_teardown_does_not_pass_by_being_left_out(quick):
    quick.write(
        "tests/test_a.py",
        """
        import os, pytest

        @pytest.fixture(scope="module")
        def server():
            yield
            os._exit(0)

        def test_first(server): pass
        def test_last(): pass
        """,
    )
    quick.lane()
    quick.run("--retries", 1).expect(1, "ERROR tests/test_a.py::test_last")


def test_a_conftest_that_failed_has_its_files_run_again(quick):
    quick.write("tests/sub/conftest.py", "import nothing_here")
    quick.write("tests/sub/test_a.py", PASSING)
    quick.write("tests/test_b.py", FIRST_CALL + "    def test_once(): assert not is_first_call('a')")
    quick.lane()
    quick.run().expect(1, "ERROR tests/sub/test_a.py")
    quick.run("--last-failed").expect(1, "): 1 passed, 1 error in")


def test_pytest_exit_while_a_file_is_imported_is_an_error(quick):
    quick.write("tests/test_a.py", "import pytest; pytest.exit('no card', returncode=0)")
    quick.write("tests/test_b.py", PASSING)
    quick.lane()
    quick.run().expect(1, "ERROR tests/test_a.py")


class TestDeselection:
    @pytest.fixture(autouse=True)
    def _a_fast_test_and_a_slow_one(self, quick):
        quick.write("tests/test_a.py", "def test_fast(): pass\ndef test_slow(): assert False")
        quick.write("tests/test_b.py", WITNESS)
        quick.lane()

    @pytest.mark.parametrize(
        ("files", "env"),
        [
            ({}, {"PYTEST_ADDOPTS": "-k 'not slow'"}),
            ({"pytest.ini": "[pytest]\naddopts = -k 'not slow'"}, {}),
            ({"conftest.py": "def pytest_collection_modifyitems(items): del items[1:]"}, {}),
        ],
        ids=["variable", "addopts", "conftest"],
    )
    def test_stores_no_time_for_the_file_and_forgets_no_failure(self, quick, files, env):
        quick.run().expect(1)
        paths = [quick.write(name, text) for name, text in files.items()]
        assert quick.run("--store-durations", **env).expect(0).last_line.endswith("; 1 deselected")
        durations = quick.root / ".test_durations"
        assert not durations.exists() or "tests/test_a.py" not in json.loads(durations.read_text())
        for path in paths:
            path.unlink()
        quick.run("--last-failed").expect(1, "): 1 failed in")

    @pytest.mark.parametrize("option", ["--collect-only", "--setup-only"])
    def test_a_run_that_calls_no_test_forgets_no_failure(self, quick, option):
        quick.run().expect(1)
        quick.run("--", option).expect(4)
        quick.run("--last-failed").expect(1, "): 1 failed in")


class TestFilesWithoutTests:
    SCRIPT = "def main(): assert False\nif __name__ == '__main__':\n    main()"

    @pytest.mark.parametrize("paths", [["tests"], ["tests/test_a.py", "tests/test_script.py"]])
    def test_a_script_is_an_error_that_names_the_cure(self, quick, paths):
        quick.write("tests/test_a.py", PASSING + "\n" + self.SCRIPT)
        quick.write("tests/test_script.py", self.SCRIPT)
        quick.lane(paths=paths)
        quick.run().expect(1, "ERROR tests/test_script.py", "Add a test function", "): 1 passed, 1 error in")

    def test_others_are_counted(self, quick):
        quick.write("tests/test_a.py", PASSING)
        quick.write("tests/test_helpers.py", "DATA = 1")
        quick.write("tests/test_ignored_script.py", self.SCRIPT)
        quick.write("tests/conftest.py", "collect_ignore = ['test_ignored_script.py']")
        quick.lane()
        assert quick.run().expect(0).last_line.endswith("; 2 files with no tests")

    def test_a_folder_without_test_files_is_named(self, quick):
        quick.write("tests/test_a.py", PASSING)
        quick.write("cases/one.yaml", "")
        quick.lane(paths=["tests", "cases"])
        quick.cardlane("plan", "--cards", 2).expect(0, "lane main runs nothing of 'cases'")


class TestFilesThatOnlyPytestFinds:
    @pytest.fixture(autouse=True)
    def _doctests_beside_two_lanes(self, quick):
        for folder in ("tests", "tests/big"):
            quick.write(f"{folder}/test_of_{len(folder)}.py", PASSING)
            quick.write(f"{folder}/more/test_notes.txt", ">>> 1\n2\n")
        quick.lane()
        quick.lane("big", cards=4, paths=["tests/big"])

    def test_run_once_and_in_their_own_lane(self, quick):
        quick.write("tests/test_b.py", PASSING)
        outcome = quick.run().expect(1, "): 3 passed, 2 failed in")
        assert "FAILED tests/more/test_notes.txt::test_notes.txt [main]" in outcome.text
        assert "FAILED tests/big/more/test_notes.txt::test_notes.txt [big]" in outcome.text

    def test_run_again_whichever_job_met_their_failure(self, quick):
        quick.run("--", "tests/more/test_notes.txt").expect(1)
        quick.run("main", "--last-failed").expect(1, "): 1 failed in")
        quick.write("tests/more/test_notes.txt", ">>> 1\n1\n")
        quick.run("main", "--last-failed").expect(0, "): 1 passed in")
        quick.run("main", "--last-failed").expect(0, "so all of them run")

    def test_can_be_skipped(self, quick):
        skip = '[tool.cardlane.lanes.main.skip]\n"tests/more/test_notes.txt" = "old"'
        quick.write("pyproject.toml", quick.read("pyproject.toml") + skip)
        quick.run("main").expect(0, "): 1 passed, 1 skipped in")

    def test_can_be_named_and_ignored(self, quick):
        repeat = "tests/more/test_notes.txt::test_notes.txt"
        quick.run("main").expect(1, f" -- {repeat}")
        quick.run("--", repeat).expect(1, "): 1 failed in")
        quick.run("main", "--", "--ignore=tests/more").expect(0, "): 1 passed in")


@pytest.mark.parametrize("entry", ["tests/test_b.py", "tests/test_b.py::test_fine"])
def test_a_test_that_only_a_lane_with_default_false_runs_is_named(quick, entry):
    quick.write("tests/test_a.py", PASSING)
    quick.write("tests/test_b.py", PASSING)
    quick.lane()
    quick.lane("night", paths=[entry], default=False)
    sentence = f"No default lane runs {entry}: lane night"
    quick.cardlane("plan", "--format", "github").expect(0, sentence)
    assert "1 left to lane night" in quick.run().expect(0, sentence).last_line
    assert sentence not in quick.run("main", "night").expect(0, "): 2 passed in").text
