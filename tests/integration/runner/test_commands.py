"""Lanes with a `command`, through real processes. tests/stand_in has the real torchrun."""

import json

import pytest

from support.workspace import WITNESS

# Like torchrun, it starts a pytest for each rank, and ends the others as soon as one has failed.
LAUNCHER = """\
    #!/usr/bin/env python
    import os, subprocess, sys, time

    count = int(sys.argv[1])
    ranks = [
        subprocess.Popen(
            [sys.executable, *sys.argv[2:]], env={**os.environ, "RANK": str(rank), "LOCAL_WORLD_SIZE": str(count)}
        )
        for rank in range(count)
    ]
    while None in (statuses := [rank.poll() for rank in ranks]) and not any(statuses):
        time.sleep(0.01)
    for rank in ranks:
        if rank.poll() is None:
            print(f"Sending process {rank.pid} closing signal SIGTERM")
            rank.terminate()
    sys.exit(any(statuses))
"""
SHOWS_ITS_START = """
    import json, os, sys

    with open(os.environ.get("SEEN", "seen.jsonl"), "a") as file:
        print(json.dumps({"argv": sys.argv, "cwd": os.getcwd(), **os.environ}), file=file)
"""


@pytest.fixture
def ranks(space):
    space.program("launch", LAUNCHER)
    space.lane(command=["launch", "{cards}", "-m", "pytest", "{file}"])
    return space


def results(space):
    return {event["test"]: event["outcome"] for event in space.events("test-finished")}


def test_a_script_gets_its_lease_and_each_placeholder_as_one_word(space):
    space.write("sub/a b; touch hit.py", SHOWS_ITS_START)
    space.lane(
        paths=["sub/*.py"],
        cwd="sub",
        command=["{python}", "{file}", "--ranks={cards}", "{port}"],
        args=["$HOME", '{"a": 1}'],
        env={"SIZE": "{cards}", "SEEN": "../seen.jsonl"},
    )
    space.run("--", "--fast").expect(0, "1 passed")
    (seen,) = space.seen()
    assert seen["argv"] == ["a b; touch hit.py", "--ranks=2", seen["MASTER_PORT"], "$HOME", '{"a": 1}', "--fast"]
    assert (seen["cwd"], seen["SIZE"]) == (str(space.root / "sub"), "2")
    assert seen["ASCEND_RT_VISIBLE_DEVICES"] == "0,1"


def test_shell_scripts_are_judged_by_their_status_and_are_retried(space):
    space.write("tests/fine.sh", "true")
    space.write("tests/broken.sh", "echo 'the reason'; exit 7")
    space.write("tests/flaky.sh", "test -e again || { touch again; exit 1; }")
    space.write("tests/hung.sh", "sleep 100")
    space.lane(cards=1, paths=["tests/*.sh"], command=["bash", "{file}"], timeout=1)
    outcome = space.run("--retries", 1).expect(1, "exited with status 7", "the reason", "timed out after 1 s")
    for count in ("1 passed", "1 failed", "1 flaky", "1 error"):
        assert count in outcome.last_line

    space.run("--last-failed", "--", "--ignore=tests/hung.sh").expect(1)
    assert results(space) == {"tests/broken.sh": "failed"}


def test_a_command_has_the_guard_and_the_diagnosis_of_any_job(space):
    space.write("port.sh", "test -e port || { touch port; echo 'OSError: [Errno 98] Address already in use'; exit 1; }")
    space.write("ids.sh", "ASCEND_RT_VISIBLE_DEVICES=0,1 python -c pass")
    space.lane("port", cards=1, paths=[], command=["bash", "port.sh"])
    space.lane("ids", cards=1, paths=[], command=["bash", "ids.sh"])
    space.run("port").expect(0, "port clash")
    space.run("ids").expect(0, "which is outside its lease")


def test_each_test_counts_once_and_fails_if_any_rank_fails_it(ranks):
    ranks.write(
        "tests/test_a.py",
        """
        import os, time, pytest

        IS_FIRST = os.environ["RANK"] == "0"

        def test_second_rank_fails():
            assert IS_FIRST

        def test_first_rank_is_slow():
            time.sleep(0.5 * IS_FIRST)

        @pytest.mark.skipif(not IS_FIRST, reason="one rank is enough")
        def test_one_rank_runs():
            pass

        def test_second_rank_fails_once():
            if not IS_FIRST and not os.path.exists("again"):
                open("again", "w").close()
                assert False
        """,
    )
    outcome = ranks.run("--retries", 1).expect(1, "assert IS_FIRST")
    assert ranks.junit().get("tests") == "4"
    for count in ("2 passed", "1 failed", "1 flaky"):
        assert count in outcome.last_line
    assert [len(event["tests"]) for event in ranks.events("tests-collected")] == [4, 2]

    ranks.run("tests/test_a.py::test_one_rank_runs").expect(0, "1 passed")


def test_a_dead_rank_is_an_error_of_its_own_test_alone(ranks):
    ranks.write(
        "tests/test_a.py",
        """
        import os, time

        def test_first_rank_lags():
            while os.environ["RANK"] == "0" and not os.path.exists("died"):
                open("lags", "w").close()
                time.sleep(100)

        def test_second_rank_dies():
            while os.environ["RANK"] == "1":
                if os.path.exists("lags"):
                    open("died", "w").close()
                    os._exit(9)
        """,
    )
    ranks.run().expect(1)
    assert ranks.outcomes() == {"test_first_rank_lags": "passed", "test_second_rank_dies": "error"}


def test_ranks_that_find_no_test_are_exit_4(ranks):
    ranks.write("tests/test_a.py", "VALUE = 1")
    ranks.run().expect(4)


def test_pytest_beneath_a_script_reports_its_tests(space):
    del space.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    space.write("tests/inner.py", "def test_inner(): assert False")
    space.write("tests/test_b.py", "def test_b(): assert False")
    space.write(
        "tests/test_a.py",
        """
        import subprocess, sys

        def test_starts_a_pytest_of_its_own():
            assert subprocess.run([sys.executable, "-m", "pytest", "tests/inner.py"]).returncode == 1
        """,
    )
    space.write("ci.sh", "python -m pytest tests/test_a.py\ncd tests\npython -m pytest -n1 test_b.py || true")
    space.lane(paths=[], command=["bash", "ci.sh"])
    space.run().expect(1)
    assert results(space) == {
        "tests/test_a.py::test_starts_a_pytest_of_its_own": "passed",
        "tests/test_b.py::test_b": "failed",
    }


@pytest.mark.parametrize(
    ("test", "after", "status"),
    [
        ("pass", "python -m pytest -p cardlane.agent.command_plugin gone.py; true", 1),
        ("pass", "python -m tests.test_a", 1),
        ("pass", "exit 3", 1),
        ("import os; os._exit(0)", "", 1),
        ("import pytest; pytest.skip()", "", 4),
    ],
)
def test_a_script_with_pytest_is_never_green_for_what_did_not_pass(space, test, after, status):
    space.write("tests/test_a.py", f"def test_a(): {test}")
    space.write("ci.sh", f"python -m pytest -p cardlane.agent.command_plugin tests\n{after}")
    space.lane(paths=[], command=["bash", "ci.sh"])
    space.run().expect(status)


def test_a_script_cannot_pass_by_giving_python_a_file_of_pytest_tests(space):
    space.write("tests/test_a.py", "def test_a(): assert False")
    space.lane(command=["bash", "-c", 'cd tests && python "../$1"', "bash", "{file}"])
    space.run().expect(1, "only defines pytest tests")
    assert results(space) == {"tests/test_a.py": "error"}


def test_a_variant_that_chooses_no_test_is_exit_4(quick):
    quick.write("tests/test_a.py", "def test_a(): pass")
    quick.lane(variants=[{"name": "all"}, {"name": "typo", "args": ["-k", "test_b"]}])
    quick.run().expect(4, "lane main (typo) ran no test")


def test_a_missing_program_is_told_before_a_card_is_used(space):
    space.lane(paths=[], command=["no-such-launcher", "--now"])
    space.run().expect(3, "needs no-such-launcher")
    assert space.starts() == []


def test_each_variant_has_its_own_cards_log_history_and_duration(space):
    space.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--size')")
    failing = "\ndef test_size(request): assert request.config.getoption('size') != '1' or os.path.exists('mended')\n"
    space.write("tests/test_a.py", WITNESS + failing)
    variants = [{"name": "wide", "env": {"MODE": "w"}}, {"name": "narrow", "cards": 1, "args": ["--size={cards}"]}]
    space.lane(env={"MODE": "lane"}, variants=variants)
    outcome = space.run().expect(1, "--variant=narrow")
    assert "3 passed" in outcome.last_line
    assert {(seen["MODE"], len(seen["CARDLANE_CARDS"].split(","))) for seen in space.seen()} == {
        ("w", 2),
        ("lane", 1),
    }
    logs = sorted(log.name for log in space.root.glob("out/logs/*.log"))
    assert logs == ["tests.test_a@main@narrow.log", "tests.test_a@main@wide.log"]

    space.write("mended", "")
    space.run("--last-failed").expect(0, "1 passed")
    assert [job["variant"] for job in space.events()[0]["jobs"]] == ["narrow"]

    space.run("--variant", "w*", "--store-durations").expect(0, "2 passed")
    assert "tests/test_a.py@main@wide" in json.loads(space.read(".test_durations"))


def test_a_small_host_runs_the_sizes_that_fit_and_counts_the_others(space):
    space.write("run.sh", "true")
    space.lane(paths=[], command=["sh", "run.sh"], variants=[{"name": "small"}, {"name": "big", "cards": 8}])
    assert "left out: main's 8-card jobs" in space.run().expect(0, "1 passed").last_line
    space.run("main").expect(3, "run.sh (big), which needs 8 cards")
    assert space.starts() == []


def test_pytest_gets_the_lanes_folder_and_arguments_and_no_excluded_file(space):
    space.write("sub/tests/test_a.py", "import os\ndef test_here(): assert os.path.isdir('tests')\ndef test_no(): 1/0")
    space.write("sub/tests/test_on_cpu.py", "def test_b(): assert False")
    space.write("sub/tests/test_ignored.py", "def test_c(): assert False")
    space.write("sub/tests/test_on_cpu.txt", ">>> 1\n2\n")
    args = ["-k", "not test_no", "--ignore=tests/test_ignored.py"]
    space.lane(paths=["sub/tests"], cwd="sub", exclude=["**/*_on_cpu.*"], args=args)
    space.run().expect(0, "1 deselected")
    assert results(space) == {"sub/tests/test_a.py::test_here": "passed"}


def test_a_script_whose_unittest_skips_every_test_has_run_nothing(space):
    space.write(
        "check.py",
        """
        import unittest

        class Check(unittest.TestCase):
            @unittest.skip("no card")
            def test_it(self): pass

        unittest.main()
        """,
    )
    space.lane(paths=["check.py"], command=["python", "{file}"])
    space.run().expect(4, "1 skipped")
