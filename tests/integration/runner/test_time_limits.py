"""`test-timeout` and `scaled-timeout`, through real processes. The tests put the supervisor's clock ahead."""

import json
import textwrap

import pytest

from support.clocks import install_clock
from support.workspace import is_alive

LIMIT = {"test-timeout": 100, "timeout": 100_000}
TIMED_OUT = "the test timed out{} after 100 s (the lane's `test-timeout`)"
HELPERS = """
    import os, time

    def spend(seconds):
        # The supervisor must see the last message before and after its clock jumps.
        time.sleep(0.3)
        with open(os.environ["CLOCK_FILE"], "a") as file:
            file.write("." * seconds)
        time.sleep(0.3)

    def hang():
        while True:
            spend(101)
            time.sleep(2)

    def note(text):
        with open("notes", "a") as file:
            print(text, file=file)
"""
HANGS_FIRST = """
    def test_hangs(): hang()
    def test_later(): pass
"""
LAUNCHER = """\
    #!/usr/bin/env python
    import os, subprocess, sys

    ranks = [subprocess.Popen([sys.executable, *sys.argv[1:]], env={**os.environ, "RANK": rank}) for rank in "01"]
    sys.exit(any([rank.wait() for rank in ranks]))
"""


@pytest.fixture(autouse=True)
def _helpers(space):
    install_clock(space)
    space.write("helpers.py", HELPERS)


def write_tests(space, text):
    space.write("tests/test_a.py", "from helpers import *\nimport pytest\n" + textwrap.dedent(text))


def test_hangs_in_each_phase_fail_and_the_rest_runs_once(space):
    write_tests(
        space,
        """
        @pytest.fixture
        def slow_start(): hang()

        @pytest.fixture
        def slow_end():
            yield
            hang()

        def test_first(): note("first"); spend(90)
        def test_second(): note("second"); spend(90)
        def test_setup(slow_start): pass
        def test_call(): hang()
        def test_teardown(slow_end): assert 1 + 1 == 3
        def test_last(): note("last")
        """,
    )
    space.lane(**LIMIT)
    space.run().expect(1, "3 passed, 3 failed")
    cases = space.cases()
    assert cases["test_setup"] == ("failure", TIMED_OUT.format(" in its setup"))
    assert cases["test_call"] == ("failure", TIMED_OUT.format(""))
    assert cases["test_teardown"][1].startswith(TIMED_OUT.format(" in its teardown"))
    assert "assert (1 + 1) == 3" in "".join(list(space.junit().iter("failure"))[-1].itertext())
    assert space.read("notes").split() == ["first", "second", "last"]
    assert space.read("out/logs/tests.test_a@main.log").count("Stacks at the timeout") == 3
    space.cardlane("report", "out").expect(1, "3 passed, 3 failed")


def test_every_stack_is_logged_and_no_process_is_left_when_the_rest_starts(space):
    write_tests(
        space,
        """
        import ctypes, multiprocessing, signal, threading

        def stuck_in_thread(): time.sleep(600)

        def stuck_in_child(ready):
            os.setsid()
            ready.set()
            spend(101)
            while True:
                spend(3)

        def test_holds_the_gil():
            ready = multiprocessing.Event()
            child = multiprocessing.Process(target=stuck_in_child, args=(ready,))
            child.start()
            note(f"{os.getpid()} {child.pid}")
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            threading.Thread(target=stuck_in_thread).start()
            ready.wait()
            while True:
                ctypes.PyDLL(None).sleep(600)

        def test_later():
            assert not any(os.path.exists(f"/proc/{pid}") for pid in open("notes").read().split())
        """,
    )
    space.lane(**LIMIT)
    space.run().expect(1, "1 passed, 1 failed")
    log = space.read("out/logs/tests.test_a@main.log").partition("Stacks at the timeout")[2]
    for function in ("test_holds_the_gil", "stuck_in_thread", "stuck_in_child"):
        assert f"in {function}\n" in log
    assert not any(map(is_alive, space.read("notes").split()))


def test_a_hung_test_that_swallows_the_signal_has_still_failed(space):
    write_tests(
        space,
        """
        @pytest.mark.xfail
        def test_hangs():
            try:
                hang()
            except KeyboardInterrupt:
                pass

        def test_later(): pass
        """,
    )
    space.lane(**LIMIT)
    space.run().expect(1, "1 passed, 1 failed")


def test_a_retry_runs_only_the_hung_test(space):
    write_tests(
        space,
        """
        def test_hangs_once():
            if not os.path.exists("notes"):
                hang()

        def test_later(): note("later")
        """,
    )
    space.lane(**LIMIT)
    space.run("--retries", 1).expect(0, "1 flaky")
    assert space.read("notes").split() == ["later"]


def test_maxfail_stops_at_a_hung_test(space):
    write_tests(space, HANGS_FIRST)
    space.lane(**LIMIT)
    space.run("--maxfail", 1).expect(1, "1 failed")
    assert space.outcomes() == {"test_hangs": "failure", "test_later": "skipped"}


def test_collection_counts_only_for_the_job_whose_limit_is_named(space):
    write_tests(
        space,
        """
        spend(450)
        def test_passes(): pass
        def test_too_late(): spend(90); time.sleep(600)
        """,
    )
    space.lane(**LIMIT | {"timeout": 500})
    space.run().expect(1)
    assert space.cases() == {
        "test_passes": ("passed", ""),
        "test_too_late": ("error", "pytest timed out after 500 s (the lane's `timeout`)"),
    }


def test_a_test_beside_the_hung_one_runs_again(space):
    write_tests(
        space,
        """
        def test_hangs():
            spend(60)
            note("late")
            while not os.path.exists("beside"):
                time.sleep(0.02)
            spend(41)
            time.sleep(600)

        def test_waits():
            while not os.path.exists("notes"):
                time.sleep(0.02)

        def test_quick(): pass

        def test_beside():
            if not os.path.exists("beside"):
                open("beside", "w")
                time.sleep(600)
        """,
    )
    space.lane(args=["-p", "xdist", "-n", "2", "--dist=loadgroup"], **LIMIT)
    space.run().expect(1, "3 passed, 1 failed")
    assert space.outcomes()["test_hangs"] == "failure"


def test_beneath_a_launcher_only_the_test_of_the_last_rank_fails(space):
    write_tests(
        space,
        """
        def test_one_rank_hangs():
            if os.environ["RANK"] == "0":
                while not os.path.exists("notes"):
                    time.sleep(0.02)
                hang()

        def test_collective():
            if not os.path.exists("notes"):
                note("waiting")
                time.sleep(600)
        """,
    )
    space.program("launch", LAUNCHER)
    space.lane(command=["launch", "-m", "pytest", "{file}"], **LIMIT)
    space.run().expect(1)
    assert space.cases() == {
        "test_one_rank_hangs": ("failure", TIMED_OUT.format("")),
        "test_collective": ("passed", ""),
    }


def test_a_script_is_one_test_and_the_rest_beneath_a_script_is_not_green(space):
    write_tests(space, HANGS_FIRST)
    space.write("train.py", "import helpers; helpers.hang()")
    space.write("run.sh", "python -m pytest tests/test_a.py")
    space.env.pop("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    space.lane("script", paths=[], command=["python", "train.py"], **LIMIT)
    space.lane("shell", paths=[], command=["bash", "run.sh"], **LIMIT)
    space.run("script").expect(1, "1 failed", "the command timed out after 100 s (the lane's `test-timeout`)")
    space.run("shell").expect(1)
    assert space.outcomes() == {"test_hangs": "failure", "test_later": "error"}


def test_a_scaled_limit_ends_a_hang_and_lets_a_file_grow(space):
    write_tests(
        space,
        """
        def test_old(): spend(90)
        def test_new(): spend(90)
        def test_hangs(): hang()
        """,
    )
    space.write("other/test_b.py", "import helpers; helpers.hang()")
    space.write(".test_durations", json.dumps({"tests/test_a.py": 20, "other/test_b.py": 20}))
    limits = {"scaled-timeout": {"factor": 2, "extra": 60}, "timeout": 100_000}
    space.lane(**limits)
    space.lane("import", paths=["other"], **limits)
    origin = "(the lane's `scaled-timeout`, for a file that has 20 s in .test_durations)"
    space.run("main").expect(1, "2 passed, 1 failed", f"after 100 s {origin}")
    space.run("import").expect(1, f"after 100 s in which no test started or ended {origin}")
