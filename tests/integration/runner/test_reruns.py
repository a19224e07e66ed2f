"""When a file runs again: as exclusive, on other cards, or as a retry. And when a run stops early."""

import shlex
import socket
import sys

import pytest

from cardlane.paths import module_command
from cardlane.results.diagnosis import Diagnosis
from support.tables import Chip, chips, info_table
from support.workspace import HOLDING, WITNESS, finish, read_until

# Sample tests call `wait_for_event`, to go on only after something has happened in the run.
WAITING = """
    import pathlib, time

    def wait_for_event(text):
        events = pathlib.Path("out/events.jsonl")
        while not events.exists() or text not in events.read_text():
            time.sleep(0.02)
"""
SETTING_ID_0 = """
    import os

    os.environ["ASCEND_RT_VISIBLE_DEVICES"] = "0"

    def test_id_0():
        pass
"""


class TestIdsOutsideTheLease:
    @pytest.mark.parametrize(
        "statement",
        [
            "monkeypatch.setenv(NAME, '0,1'); exec(CODE)",
            "subprocess.run(CHILD, env={'CARDLANE_CARDS': os.environ[NAME], NAME: '0'}, check=True)",
            "subprocess.run([sys.executable, '-c', f'import os; os.environ[{NAME!r}] = \"1\"; {CODE}'])",
            "os.system(NAME + '=0 ' + shlex.join(CHILD))",
            "subprocess.run(CHILD, env={k: v for k, v in os.environ.items() if k != NAME})",
            "subprocess.run(CHILD, env={'CARDLANE_CARDS': os.environ[NAME]})",
            "monkeypatch.delenv(NAME); exec(CODE)",
        ],
        ids=["environ", "child's env", "in a child", "shell", "unset", "bare env", "deleted"],
    )
    def test_never_take_effect_and_the_file_runs_once_more_as_exclusive(self, quick, statement):
        quick.write("tests/test_a.py", "def test_fine(): pass")
        quick.write(
            "tests/test_b.py",
            f"""
            import os, shlex, subprocess, sys

            NAME = "ASCEND_RT_VISIBLE_DEVICES"
            CODE = "import os; print(os.environ['CARDLANE_CARDS'], file=open('took-effect', 'a'))"
            CHILD = [sys.executable, "-c", CODE]

            def test_before():
                pass

            def test_ids(monkeypatch):
                {statement}
            """,
        )
        quick.lane()
        outcome = quick.run().expect(0, '[tool.cardlane.lanes.main]: exclusive = ["tests/test_b.py"]')
        assert ": 3 passed in" in outcome.last_line
        assert quick.starts() == [("test_a", [0, 1]), ("test_b", [2, 3]), ("test_b", [0, 1])]
        assert quick.read("took-effect") == "0,1\n"
        assert quick.read("out/logs/tests.test_b@main.log").count("test session starts") == 1

    def test_ids_within_it_cost_no_second_try(self, quick):
        quick.write(
            "tests/test_a.py",
            """
            import os, subprocess
            from unittest import mock

            @mock.patch.dict(os.environ, ASCEND_RT_VISIBLE_DEVICES="1,0,9")
            def test_ids():
                pass

            def test_no_card():
                subprocess.run(["/bin/true"], env={}, check=True)
            """,
        )
        quick.lane()
        quick.run().expect(0)
        assert len(quick.starts()) == 1

    def test_the_wasted_try_is_no_failure_for_maxfail(self, quick):
        quick.write("tests/test_a.py", WAITING + "    def test_a(): wait_for_event('job-requeued')")
        quick.write("tests/test_b.py", SETTING_ID_0)
        quick.lane()
        quick.run("--maxfail", 1).expect(0, ": 2 passed in")

    def test_where_the_first_ids_are_not_ours_it_is_exit_3(self, space):
        space.write("tests/test_a.py", SETTING_ID_0)
        space.lane()
        space.run(ASCEND_RT_VISIBLE_DEVICES="2,3").expect(3, "needs ids 0 to 1")
        assert space.outcomes() == {"tests/test_a.py": "error"}


SERVING = """
    import socket

    server = socket.create_server({address})

    def test_serves():
        print("serving")
        wait_for_event("job-requeued")
"""


class TestPortClashes:
    def test_two_runs_with_one_literal_port_both_pass(self, quick):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = probe.getsockname()
        quick.write("tests/test_a.py", WAITING + SERVING.format(address=address))
        quick.lane()
        first = quick.start("run", "--stream")
        read_until(first, "serving")
        quick.run().expect(0, "port clash (a port is in use), so it runs once more as exclusive")
        finish(first).expect(0)
        assert quick.outcomes() == {"test_serves": "passed"}

    def test_a_port_that_stays_taken_is_classed_as_ports(self, quick):
        with socket.create_server(("127.0.0.1", 0)) as other_server:
            quick.write(
                "tests/test_a.py",
                f"""
                import socket

                def test_a():
                    socket.create_server({other_server.getsockname()})
                """,
            )
            quick.lane()
            quick.run(ASCEND_RT_VISIBLE_DEVICES="2,3").expect(1, "Cause: ports")
        assert len(quick.starts()) == 2


def faulty_if(condition):
    """Return a test file whose second test has a memory fault under a condition."""
    return rf"""{WAITING}
    import os

    def test_fine():
        print("an old log said UCE ERROR")

    def test_card():
        if {condition}:
            print("\n[rank1]: E39999 HBM MULTI BIT ECC ERROR\n[rank0]: EI0002 waited\n[rank1]: in all_reduce")
            assert False
"""


class TestHardwareFaults:
    def test_the_cards_are_set_aside_and_the_job_passes_elsewhere(self, quick):
        quick.write("tests/test_a.py", faulty_if("'0' in os.environ['CARDLANE_CARDS']"))
        quick.write("tests/test_b.py", WITNESS)
        quick.lane()
        quick.run("--max-cards", 2).expect(0, "Set aside cards 0,1 for this run: hardware fault in tests/test_a.py")
        assert quick.starts() == [("test_a", [0, 1]), ("test_a", [2, 3]), ("test_b", [2, 3])]

    def test_the_same_fault_elsewhere_is_the_tests_and_the_cards_return(self, quick):
        quick.write("tests/test_a.py", faulty_if("True"))
        quick.write("big/test_b.py", WITNESS)
        quick.write(".test_durations", '{"tests/test_a.py": 1, "big/test_b.py": 1}')
        quick.lane()
        quick.lane("big", cards=4, paths=["big"])
        outcome = quick.run().expect(1, "Took back cards 0,1", "so the fault is the test's", "2 passed, 1 failed")
        assert "Cause: test: memory fault on other cards as well.\n  | [rank1]: E39999" in outcome.text
        assert "ECC ERROR\n  | [rank1]: in all_reduce\n" in outcome.text
        assert quick.leased_ids() == ["0,1,2,3"]

    def test_only_the_card_that_the_log_names_is_set_aside(self, quick):
        quick.write(
            "tests/test_a.py",
            r"""
            import os

            def test_card():
                if os.environ["CARDLANE_CARDS"] == "2,3":
                    raise RuntimeError("UCE ERROR\n[ERROR] (PID:7, Device:1, RankID:1) ERR00100")
            """,
        )
        quick.host(info_table("a2", chips(range(5))))
        quick.lane()
        quick.run(ASCEND_RT_VISIBLE_DEVICES="2,3,4").expect(0, "Set aside card 3 for this run")
        assert [cards for _, cards in quick.starts()] == [[2, 3], [2, 4]]

    def test_with_no_other_cards_the_failure_stands(self, quick):
        quick.host(info_table("a2", [*chips([0, 1]), Chip(2, health="Alarm")]))
        quick.write("tests/test_a.py", faulty_if("True"))
        quick.lane()
        quick.run().expect(1, "Cause: hardware: memory fault")
        assert next(quick.junit().iter("failure")).get("type") == "hardware"

    def test_the_failure_stands_where_the_other_cards_fail_before_its_second_try(self, quick):
        quick.write("tests/test_a.py", faulty_if("True"))
        quick.write("tests/test_b.py", faulty_if("wait_for_event('job-requeued') is None"))
        quick.lane()
        quick.run().expect(1, "once more on other cards", "FAILED tests/test_a.py::test_card", "2 passed, 2 failed")
        assert "ECC ERROR" in quick.read("out/logs/tests.test_a@main.log")

    def test_a_signature_in_a_tests_name_or_source_or_in_another_tests_output_is_none(self, quick):
        quick.write(
            "tests/test_a.py",
            """
            import pytest

            def test_fine():
                print("an old log said UCE ERROR")

            @pytest.mark.parametrize("text", ["EJ0003"])
            def test_b(text):
                unused = "UCE ERROR"
                assert False
            """,
        )
        quick.lane()
        quick.run().expect(1, "Cause: test.")
        assert len(quick.starts()) == 1


COUNTING = """
    import os, pytest

    def is_first_call(name):
        with open("calls", "a") as calls:
            print(name, file=calls)
        return open("calls").read().split().count(name) == 1
"""
FLAKY = f"""{COUNTING}
    def test_fine():
        is_first_call("fine")

    def test_flaky():
        assert not is_first_call("flaky")

    def test_crashes_once():
        if is_first_call("crashes"):
            os._exit(1)
"""
FAILING_AT_FIRST_IMPORT = """
    import os

    if not os.path.exists("imported"):
        open("imported", "w")
        raise ImportError

    def test_b():
        pass
"""
NEVER_PASSING = f"""{COUNTING}
    def test_bad():
        is_first_call("bad")
        assert False

    def test_skips_on_retry():
        assert not is_first_call("skips")
        pytest.skip()
"""


def test_a_fault_that_passes_with_time_gets_one_more_try_after_a_pause(quick, monkeypatch):
    lingering = Diagnosis("environment", "HCCL lingers", "", retry_after=0.5, cure="Wait.")
    monkeypatch.setattr("cardlane.runner.job_messages.diagnose", lambda output, ruled_out: lingering)
    quick.write("tests/test_a.py", "def test_a(): assert False")
    quick.lane()
    quick.run().expect(1, "(HCCL lingers), so the job runs once more after 0.5 s.", "cardlane: Wait.")
    (requeue,) = quick.events("job-requeued")
    _, second_start = quick.events("job-started")
    assert second_start["time"] >= requeue["time"] + 0.5


class TestRetries:
    def test_a_pass_on_retry_is_flaky(self, quick):
        quick.write("tests/test_a.py", FLAKY)
        quick.write("tests/test_b.py", FAILING_AT_FIRST_IMPORT)
        quick.lane()
        outcome = quick.run("--retries", 2).expect(0, "FLAKY tests/test_a.py::test_flaky")
        assert "1 passed, 3 flaky" in outcome.last_line
        assert quick.read("calls").split() == ["fine", "flaky", "crashes", "flaky", "crashes"]
        assert len(list(quick.junit().iter("flakyFailure"))) == 3
        assert quick.junit().get("failures") == "0"

    def test_a_failure_or_a_skip_on_retry_takes_nothing_back(self, quick):
        quick.write("tests/test_a.py", NEVER_PASSING)
        quick.lane()
        quick.run("--retries", 2).expect(1, ": 2 failed in")
        assert quick.read("calls").split().count("bad") == 3


@pytest.mark.parametrize("again", [["--retries", 1], ["--last-failed"]])
def test_a_shared_fixtures_teardown_does_not_pass_by_being_left_out(quick, again):
    quick.write(
        "tests/test_a.py",
        """
        import pytest

        @pytest.fixture(scope="module")
        def server():
            yield
            assert False

        def test_first(server): pass
        def test_last(): pass
        """,
    )
    quick.lane()
    quick.run().expect(1)
    quick.run(*again).expect(1, "ERROR tests/test_a.py::test_last")


def test_last_failed_takes_only_what_failed(quick):
    quick.write("tests/test_a.py", FLAKY)
    quick.write("tests/test_b.py", WITNESS)
    quick.lane()
    quick.run().expect(1)
    quick.run("--last-failed").expect(0)
    assert quick.outcomes() == {"test_flaky": "passed", "test_crashes_once": "passed"}
    quick.run("--last-failed").expect(0, "so all of them run", "4 passed")


FAILING_BESIDE_ANOTHER_JOB = f"""{WAITING}
    def test_one():
        wait_for_event("::test_holds")
        assert False

    def test_two(): assert False
    def test_three(): assert False
"""


def test_maxfail_stops_every_job(quick):
    quick.write("tests/test_a.py", FAILING_BESIDE_ANOTHER_JOB)
    quick.write("tests/test_b.py", HOLDING)
    quick.write("tests/test_c.py", WITNESS)
    quick.lane()
    quick.run("--maxfail", 2).expect(1, "2 failed")
    cases = quick.cases()
    assert cases["test_three"][0] == "skipped"
    assert cases["test_holds"] == ("skipped", "not run: the run stopped at --maxfail")
    assert cases["tests/test_c.py"] == ("skipped", "not run: the run stopped at --maxfail 2")


def test_a_crash_counts_for_maxfail(quick):
    quick.write(
        "tests/test_a.py",
        """
        import os

        def test_crashes(): os._exit(1)
        def test_after(): pass
        """,
    )
    quick.lane()
    assert "the rest of the file" not in quick.run("--maxfail", 1).expect(1).text


def test_the_summarys_command_repeats_a_failure_with_its_lanes_settings(quick):
    quick.write(
        "tests/test_a.py",
        """
        import os, pytest

        @pytest.mark.parametrize("x", ["a b", "it's $HOME"])
        def test_a(x):
            assert x == os.environ["WANTED"]
        """,
    )
    quick.lane(env={"WANTED": "a b"}, chip="a3")
    cardlane = shlex.join(module_command(sys.executable, "cardlane"))
    quick.program("cardlane", f'#!/bin/sh\nexec {cardlane} "$@"')
    *_, command, _ = quick.run("--any-chip", cwd=quick.root / "tests").expect(1).stdout.splitlines()
    again = finish(quick.start(command, command=["sh", "-c"], cwd=quick.root / "tests")).expect(1, "== 'a b'")
    assert ": 1 failed in" in again.last_line
