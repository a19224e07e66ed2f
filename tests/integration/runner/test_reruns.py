"""When a file runs again: as exclusive, on other cards, or as a retry. And when a run stops early."""

import shlex
import socket
import sys

import pytest

from cardlane.paths import module_command
from support.tables import Chip, chips, info_table
from support.workspace import HOLDING, WITNESS, finish, read_until


@pytest.fixture(autouse=True)
def _four_cards(space):
    space.host()


CHILD = "[sys.executable, '-c', CODE]"
NOTING = "import os; print(os.environ['CARDLANE_CARDS'], file=open('took-effect', 'a'))"


class TestIdsOutsideTheLease:
    @pytest.mark.parametrize(
        "code",
        [
            "monkeypatch.setenv(NAME, '0,1'); exec(CODE)",
            f"subprocess.run({CHILD}, env={{'CARDLANE_CARDS': os.environ[NAME], NAME: '0'}}, check=True)",
            "subprocess.run([sys.executable, '-c', f'import os; os.environ[{NAME!r}] = \"1\"; {CODE}'])",
            f"os.system(NAME + '=0 ' + shlex.join({CHILD}))",
            f"subprocess.run({CHILD}, env={{k: v for k, v in os.environ.items() if k != NAME}})",
            f"subprocess.run({CHILD}, env={{'CARDLANE_CARDS': os.environ[NAME]}})",
            "monkeypatch.delenv(NAME); exec(CODE)",
        ],
        ids=["environ", "child's env", "in a child", "shell", "unset", "bare env", "deleted"],
    )
    def test_never_take_effect_and_the_file_runs_once_more_as_exclusive(self, space, code):
        head = f"import os, shlex, subprocess, sys\nNAME, CODE = 'ASCEND_RT_VISIBLE_DEVICES', {NOTING!r}\n"
        space.write("tests/test_a.py", "def test_fine(): pass")
        space.write("tests/test_b.py", f"{head}def test_before(): pass\ndef test_ids(monkeypatch): {code}")
        space.lane()
        outcome = space.run().expect(0, '[tool.cardlane.lanes.main]: exclusive = ["tests/test_b.py"]')
        assert ": 3 passed in" in outcome.last_line
        assert space.starts() == [("test_a", [0, 1]), ("test_b", [2, 3]), ("test_b", [0, 1])]
        assert space.read("took-effect") == "0,1\n"
        assert space.read("out/logs/tests.test_b@main.log").count("test session starts") == 1

    def test_ids_within_it_cost_no_second_try(self, space):
        code = "@mock.patch.dict(os.environ, ASCEND_RT_VISIBLE_DEVICES='1,0,9')\ndef test_ids(): pass"
        code += "\ndef test_no_card(): import subprocess; subprocess.run(['/bin/true'], env={}, check=True)"
        space.write("tests/test_a.py", f"import os\nfrom unittest import mock\n{code}")
        space.lane()
        space.run().expect(0)
        assert len(space.starts()) == 1

    def test_the_wasted_try_is_no_failure_for_maxfail(self, space):
        wasted = "'requeued' in open('out/events.jsonl').read()"
        space.write("tests/test_a.py", f"import time\ndef test_a():\n  while not {wasted}: time.sleep(.02)")
        space.write("tests/test_b.py", "import os\nos.environ['ASCEND_RT_VISIBLE_DEVICES'] = '0'\ndef test_b(): pass")
        space.lane()
        space.run("--maxfail", 1).expect(0, ": 2 passed in")

    def test_where_the_first_ids_are_not_ours_it_is_exit_3(self, space):
        space.write("tests/test_a.py", "import os\nos.environ['ASCEND_RT_VISIBLE_DEVICES'] = '0'\ndef test_a(): pass")
        space.lane()
        space.run(ASCEND_RT_VISIBLE_DEVICES="2,3").expect(3, "needs ids 0 to 1")
        assert space.outcomes() == {"tests/test_a.py": "error"}


def test_two_runs_with_one_literal_port_both_pass(space):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    serving = f"import socket\nserver = socket.create_server(('127.0.0.1', {port}))\n"
    space.write("tests/test_a.py", serving + HOLDING)
    space.lane()
    read_until(first := space.start("run"), "holding")
    second = space.start("run", "--out", "out")
    assert "port clash" in read_until(second, "runs once more as exclusive")
    space.write("go", "")
    assert [finish(process).status for process in (first, second)] == [0, 0]
    assert space.outcomes() == {"test_witness": "passed", "test_holds": "passed"}


def test_a_port_that_stays_taken_is_classed_as_ports(space):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        space.write("tests/test_a.py", f"import socket\ndef test_a(): socket.create_server({stranger.getsockname()})")
        space.lane()
        space.run(ASCEND_RT_VISIBLE_DEVICES="2,3").expect(1, "Cause: ports")
    assert len(space.starts()) == 2


FAULTY = """
import os
def test_fine(): print("an old log said UCE ERROR")
def test_card():
    if {condition}:
        print("\\n[rank1]: E39999 HBM MULTI BIT ECC ERROR\\n[rank0]: EI0002 waited\\n[rank1]: in all_reduce")
        assert False
"""


class TestHardwareFaults:
    def test_the_cards_are_set_aside_and_the_job_passes_elsewhere(self, space):
        space.write("tests/test_a.py", FAULTY.format(condition="'0' in os.environ['CARDLANE_CARDS']"))
        space.write("tests/test_b.py", WITNESS)
        space.lane()
        space.run("--max-cards", 2).expect(0, "Set aside cards 0,1 for this run: hardware fault in tests/test_a.py")
        assert space.starts() == [("test_a", [0, 1]), ("test_a", [2, 3]), ("test_b", [2, 3])]

    def test_the_same_fault_elsewhere_is_the_tests_and_the_cards_return(self, space):
        space.write("tests/test_a.py", FAULTY.format(condition="True"))
        space.write("big/test_b.py", WITNESS)
        space.write(".test_durations", '{"tests/test_a.py": 1, "big/test_b.py": 1}')
        space.lane()
        space.lane("big", cards=4, paths=["big"])
        outcome = space.run().expect(1, "Took back cards 0,1", "so the fault is the test's", "2 passed, 1 failed")
        assert "Cause: test: memory fault on other cards as well.\n  | [rank1]: E39999" in outcome.text
        assert "ECC ERROR\n  | [rank1]: in all_reduce\n" in outcome.text
        assert space.leased_ids() == ["0,1,2,3"]

    def test_with_no_other_cards_the_failure_stands(self, space):
        space.host(info_table("a2", [*chips([0, 1]), Chip(2, health="Alarm")]))
        space.write("tests/test_a.py", FAULTY.format(condition="True"))
        space.lane()
        space.run().expect(1, "Cause: hardware: memory fault")
        assert next(space.junit().iter("failure")).get("type") == "hardware"

    def test_the_failure_stands_where_the_other_cards_fail_before_its_second_try(self, space):
        wait = "import time\n        while not os.path.exists('go'): time.sleep(.02)\n        print("
        space.write("tests/test_a.py", FAULTY.format(condition="True"))
        space.write("tests/test_b.py", FAULTY.format(condition="True").replace("   print(", f"   {wait}"))
        space.lane()
        read_until(process := space.start("run", "--out", "out"), "once more on other cards")
        space.write("go", "")
        finish(process).expect(1, "FAILED tests/test_a.py::test_card", "2 passed, 2 failed")
        assert "ECC ERROR" in space.read("out/logs/tests.test_a@main.log")

    def test_a_signature_in_a_tests_name_or_source_or_in_another_tests_output_is_none(self, space):
        code = "@pytest.mark.parametrize('text', ['EJ0003'])\ndef test_b(text):\n  unused = 'UCE ERROR'\n  assert False"
        space.write("tests/test_a.py", FAULTY.format(condition="False") + f"import pytest\n{code}")
        space.lane()
        space.run().expect(1, "Cause: test.")
        assert len(space.starts()) == 1


FLAKY = """
import os, pytest
def first_time(name):
    with open("calls", "a") as calls: print(name, file=calls)
    return open("calls").read().split().count(name) == 1
def test_fine(): first_time("fine")
def test_flaky(): assert not first_time("flaky")
def test_crashes_once(): first_time("crashes") and os._exit(1)
"""


class TestRetries:
    def test_a_pass_on_retry_is_flaky(self, space):
        space.write("tests/test_a.py", FLAKY)
        space.write("tests/test_b.py", "import os\nos.path.exists('x') or (open('x', 'w'), 1 / 0)\ndef test_b(): pass")
        space.lane()
        outcome = space.run("--retries", 2).expect(0, "FLAKY tests/test_a.py::test_flaky")
        assert "1 passed, 3 flaky" in outcome.last_line
        assert space.read("calls").split() == ["fine", "flaky", "crashes", "flaky", "crashes"]
        assert len(list(space.junit().iter("flakyFailure"))) == 3
        assert space.junit().get("failures") == "0"

    def test_a_failure_or_a_skip_on_retry_takes_nothing_back(self, space):
        code = "def test_bad(): first_time('bad'); 1 / 0\ndef test_skips(): 1 / 0 if first_time('s') else pytest.skip()"
        space.write("tests/test_a.py", FLAKY + code)
        space.lane()
        space.run("--retries", 2, "--", "-k", "bad or skips").expect(1, ": 2 failed in")
        assert space.read("calls").split().count("bad") == 3


@pytest.mark.parametrize("again", [["--retries", 1], ["--last-failed"]])
def test_a_shared_fixtures_teardown_does_not_pass_by_being_left_out(space, again):
    fixture = "import pytest\n@pytest.fixture(scope='module')\ndef server():\n  yield\n  1 / 0\n"
    space.write("tests/test_a.py", fixture + "def test_first(server): pass\ndef test_last(): pass")
    space.lane()
    space.run().expect(1)
    space.run(*again).expect(1, "ERROR tests/test_a.py::test_last")


def test_last_failed_takes_only_what_failed_and_forgets_what_is_gone(space):
    space.write("tests/test_a.py", FLAKY + "def test_gone(): 1 / 0")
    space.write("tests/test_b.py", WITNESS)
    space.lane()
    space.run().expect(1)
    space.write("tests/test_a.py", FLAKY)
    space.run("--last-failed").expect(0)
    assert space.outcomes() == {"test_flaky": "passed", "test_crashes_once": "passed"}
    space.run("--last-failed").expect(0, "so all of them run", "4 passed")


def test_maxfail_stops_every_job(space):
    waits = "import os, time\ndef test_one():\n  while not os.path.exists('seen.jsonl'): time.sleep(.02)\n  1 / 0\n"
    space.write("tests/test_a.py", waits + "def test_two(): 1 / 0\ndef test_three(): 1 / 0")
    space.write("tests/test_b.py", HOLDING)
    space.write("tests/test_c.py", WITNESS)
    space.lane()
    space.run("--maxfail", 2).expect(1, "2 failed")
    cases = space.cases()
    assert cases["test_three"][0] == "skipped"
    assert cases["test_holds"] == ("skipped", "not run: the run stopped at --maxfail")
    assert cases["tests/test_c.py"] == ("skipped", "not run: the run stopped at --maxfail 2")


def test_a_crash_counts_for_maxfail(space):
    space.write("tests/test_a.py", "import os\ndef test_crashes(): os._exit(1)\ndef test_after(): pass")
    space.lane()
    assert "the rest of the file" not in space.run("--maxfail", 1).expect(1).text


def test_the_summarys_command_repeats_a_failure_with_its_lanes_settings(space):
    code = "@pytest.mark.parametrize('x', ['a b', \"it's $HOME\"])\ndef test_a(x): assert x == os.environ['WANTED']"
    space.write("tests/test_a.py", f"import os, pytest\n{code}")
    space.lane(env={"WANTED": "a b"}, chip="a3")
    space.program("cardlane", f'#!/bin/sh\nexec {shlex.join(module_command(sys.executable, "cardlane"))} "$@"')
    *_, command, _ = space.run("--any-chip", cwd=space.root / "tests").expect(1).stdout.splitlines()
    again = space.cardlane(command, command=["sh", "-c"], cwd=space.root / "tests").expect(1, "== 'a b'")
    assert ": 1 failed in" in again.last_line
