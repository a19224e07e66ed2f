"""`cardlane run` on plain pytest files: what jobs get, what is reported, and the exit status."""

import os
import subprocess

import pytest

from support.tables import Chip, chips, info_table
from support.workspace import WITNESS, finish, read_until

PASSING = "def test_fine(): pass"
SKIPPED = "import pytest\n@pytest.mark.skip(reason='fix me')\ndef test_later(): pass"


@pytest.fixture(autouse=True)
def _four_cards(space):
    space.host()


def test_each_file_is_a_process_with_cards_ports_and_the_whole_environment(space):
    space.write("tests/test_a.py", WITNESS)
    space.write("tests/deep/test_a.py", WITNESS)
    space.lane(env={"FROM_LANE": "1"})
    outcome = space.run("main", FROM_USER="2", MASTER_PORT="29999").expect(0, "has no torch_npu")
    assert outcome.last_line.startswith("cardlane: PASSED (ascend backend): 2 passed in ")
    assert [job["file"] for job in space.seen()] == ["tests/deep/test_a.py", "tests/test_a.py"]
    job, started = space.seen()[0], space.events("job-started")[0]
    assert (job["ASCEND_RT_VISIBLE_DEVICES"], job["FROM_LANE"], job["FROM_USER"]) == ("0,1", "1", "2")
    assert (int(job["HCCL_IF_BASE_PORT"]), job["MASTER_PORT"]) == (started["ports"][0], "29999")
    assert space.properties() == {"lane": "main", "backend": "ascend", "cards": "0,1", "chip": "a2"}
    first, *_, last = space.events()
    assert (first["event"], first["version"], last["event"]) == ("run-started", 1, "run-finished")
    assert all("1 passed" in (space.root / "out" / job["log"]).read_text() for job in first["jobs"])


def test_every_outcome_reaches_junit(space):
    space.write(
        "tests/test_all.py",
        """
        import pytest, torch

        @pytest.fixture
        def bad_teardown():
            yield
            raise OSError("in teardown")

        class TestKind:
            @pytest.mark.parametrize("x", ["a::b.c"])
            def test_passes(self, x): pass

        def test_fails(): assert 1 == 2, "the cause"
        def test_errors(bad_teardown): pass
        def test_skips(): pytest.skip("not today")
        @pytest.mark.xfail(reason="known")
        def test_xfails(): assert False
        """,
    )
    space.write("tests/torch.py", "__version__ = '9.9'")
    space.write("tests/test_broken.py", "import nothing_here")
    space.lane()
    space.run().expect(1, "FAILED tests/test_all.py::test_fails [main]\n  | AssertionError: the cause")
    assert space.cases() == {
        "test_passes[a::b.c]": ("passed", ""),
        "test_fails": ("failure", "AssertionError: the cause\nassert 1 == 2"),
        "test_errors": ("error", "OSError: in teardown"),
        "test_skips": ("skipped", "not today"),
        "test_xfails": ("skipped", "known"),
        "tests/test_broken.py": ("error", "ModuleNotFoundError: No module named 'nothing_here'"),
    }
    junit = space.junit()
    assert next(junit.iter("testcase")).get("classname") == "tests.test_all.TestKind"
    assert [junit.get(count) for count in ("tests", "failures", "errors", "skipped")] == ["6", "1", "2", "2"]
    assert space.properties()["torch"] == "9.9"


def test_output_is_live(space):
    space.write(
        "tests/test_a.py",
        """
        import os, time
        def test_waits():
            print("said early")
            while not os.path.exists("go"): time.sleep(0.02)
        """,
    )
    space.lane()
    process = space.start("run", "--out", "out")
    read_until(process, "said early")
    assert space.events("job-started")
    space.write("go", "")
    finish(process).expect(0)


def test_a_tests_text_stays_text_and_does_not_flood(space):
    space.write(
        "tests/test_a.py",
        r"""
        import os
        def test_odd():
            os.write(1, b"\n::error::one\r::error::two ##[error]three \x1b]0;title\x07 \xff\n")
            assert False, "<b>\x00\udcff\n::error::four"
        def test_loud():
            print(("x" * 99 + "\n") * 50000)
        """,
    )
    space.lane()
    text = space.run().expect(1, "::error::two", "goes to its log alone", "passed: tests/test_a.py::test_loud").text
    assert not [line for line in text.splitlines() if line.strip().startswith("::") or "##[" in line or "\x1b" in line]
    assert len(text) < 400_000
    assert next((space.root / "out/logs").iterdir()).stat().st_size > 5_000_000
    assert r"<b>\x00\udcff" in space.cases()["test_odd"][1]


def test_a_closed_pipe_does_not_lose_the_run(space):
    space.write("tests/test_a.py", PASSING)
    space.lane()
    process = space.start("run", "--out", "out")
    process.stdout.close()
    assert process.wait(60) == 0, process.stderr.read()
    assert space.outcomes() == {"test_fine": "passed"}


class TestNothingRan:
    @pytest.mark.parametrize("files", [{"README": ""}, {"test_a.py": ""}, {"test_a.py": SKIPPED}])
    def test_is_exit_4_even_if_another_lane_passed(self, space, files):
        space.write("tests/test_a.py", PASSING)
        space.lane()
        for name, text in files.items():
            space.write(f"other/{name}", text)
        space.lane("other", paths=["other"])
        assert space.run().expect(4).last_line.endswith("lane other ran no test")

    def test_a_failure_outranks_it(self, space):
        space.write("tests/test_a.py", "def test_bad(): assert False")
        space.write("other/test_a.py", SKIPPED)
        space.lane()
        space.lane("other", paths=["other"])
        space.run().expect(1)

    @pytest.mark.parametrize(
        ("words", "status"),
        [(["-k", "fine"], 0), (["tests"], 0), (["-k", "nothing"], 4), (["--collect-only"], 4), (["--setup-only"], 4)],
    )
    def test_a_selection_may_empty_a_lane_while_some_test_runs(self, space, words, status):
        space.write("tests/test_a.py", PASSING)
        space.write("other/test_a.py", "def test_bad(): assert False")
        space.lane()
        space.lane("other", paths=["other"])
        space.run("--", *words).expect(status)


def test_an_argument_that_selects_nothing_excuses_no_empty_lane(space):
    space.write("pytest.ini", "[pytest]\naddopts = -k 'not slow'")
    space.write("tests/test_a.py", PASSING)
    space.write("other/test_a.py", "def test_slow(): pass")
    space.lane()
    space.lane("other", paths=["other"])
    space.run("--", "-q").expect(4)


def test_pytests_own_rules_for_leaving_files_out_hold(space):
    space.root = space.root.rename(space.root.with_name("in [brackets]"))
    space.write("pytest.ini", "[pytest]\naddopts = --ignore=tests/test_b.py tests")
    space.write("tests/conftest.py", "collect_ignore = ['test_c.py']")
    space.write("tests/test_[a].py", PASSING)
    for name in "bc":
        space.write(f"tests/test_{name}.py", "raise ImportError")
    space.lane(exclusive=["test_a.py"])
    outcome = space.run().expect(0, "exclusive entry 'test_a.py' names none of its files")
    assert ": 1 passed in" in outcome.last_line


def test_xdist_and_reruns(space):
    flaky = "tries = []\n@pytest.mark.flaky(reruns=1)\ndef test_flaky(): tries.append(1); assert len(tries) > 1"
    space.write("tests/test_a.py", f"import os, pytest\n{flaky}\ndef test_dies(): os._exit(0)\n{PASSING}")
    space.lane()
    space.run("--", "-p", "pytest_rerunfailures", "-k", "flaky").expect(0, "): 1 passed in")
    space.run("--", "-p", "xdist.plugin", "-n1", "-k", "not flaky").expect(1)
    assert space.outcomes() == {"test_dies": "error", "test_fine": "passed"}


def test_node_ids_and_skips_in_a_lane(space):
    space.write("tests/test_a.py", "def test_a(): pass\ndef test_ab(): pass\ndef test_b(): assert False")
    space.write("tests/test_x.py", "raise SystemExit")
    space.lane(skip={"**/test_x.py": "needs a driver", "tests/test_a.py::test_b": "flaky"})
    space.lane("big", cards=4, paths=["tests/test_a.py::test_a"])
    space.run("main").expect(0)
    expected = {
        "test_ab": ("passed", ""),
        "test_b": ("skipped", "flaky"),
        "tests/test_x.py": ("skipped", "needs a driver"),
    }
    assert space.cases() == expected
    space.run("big").expect(0)
    assert space.outcomes() == {"test_a": "passed"}


class TestFit:
    @pytest.fixture(autouse=True)
    def _a_test(self, space):
        space.write("tests/test_a.py", WITNESS)

    @pytest.mark.parametrize(
        ("keys", "words", "env", "fragment"),
        [
            ({"cards": 8}, [], {}, "needs 8 cards, and this host has 4"),
            ({}, [], {"ASCEND_RT_VISIBLE_DEVICES": "3,4"}, "leaves 1 of this host's logic ids (0,1,2,3)"),
            ({}, ["--max-cards", 1], {}, "--max-cards allows 1"),
            ({"chip": "a3"}, [], {}, "--any-chip"),
            ({"exclusive": ["tests"]}, [], {"ASCEND_RT_VISIBLE_DEVICES": "2,3"}, "needs ids 0 to 1"),
        ],
    )
    def test_a_lane_that_does_not_fit_is_exit_3_before_anything_runs(self, space, keys, words, env, fragment):
        space.lane("small", cards=1)
        space.lane(**keys)
        space.run("small", "main", *words, **env).expect(3, fragment)
        assert space.seen() == []
        assert set(space.outcomes().values()) == {"error"}

    @pytest.mark.parametrize(
        ("table", "fragment"),
        [
            (info_table("a2", [Chip(0), Chip(1, health="Critical")]), "card 1 is Critical"),
            (info_table("910a", chips([3, 4])), "within NPUs 0-3 or 4-7"),
            ("There is no NPU card on this server.", "this host has 0"),
        ],
        ids=["health", "rule", "none"],
    )
    def test_a_host_that_can_never_serve_is_not_waited_for(self, space, table, fragment):
        space.host(table)
        space.lane()
        space.run().expect(3, fragment)

    def test_default_lanes_that_do_not_fit_are_left_out_and_named(self, space):
        space.lane()
        space.lane("huge", cards=8)
        space.lane("nightly", default=False)
        assert space.run().expect(0).last_line.endswith("left out: huge")
        assert len(space.seen()) == 1

    def test_any_chip_is_on_record(self, space):
        space.lane(chip="a3")
        assert space.run("--any-chip").expect(0).last_line.endswith("lane main ran on a2, not a3")
        assert space.properties()["any-chip"] == "on a2, not a3"


class TestPrepare:
    def test_runs_once_and_without_a_lease(self, space):
        space.write("tests/test_a.py", WITNESS)
        space.write("tests/test_b.py", WITNESS)
        space.write("fetch.py", WITNESS + "test_witness()")
        space.lane(prepare=["python", "fetch.py"], env={"MODEL": "m"})
        space.run().expect(0)
        prepared, *jobs = space.seen()
        assert (prepared["file"], prepared["MODEL"], len(jobs)) == ("fetch.py", "m", 2)
        assert "ASCEND_RT_VISIBLE_DEVICES" not in prepared

    @pytest.mark.parametrize(
        ("command", "fragment"), [("false", "exited with status 1"), ("nope", "could not be started")]
    )
    def test_a_failure_blocks_its_lane_alone(self, space, command, fragment):
        space.write("tests/test_a.py", WITNESS)
        space.lane(prepare=[command])
        space.lane("other")
        space.run().expect(3, f"Its prepare command {fragment}", "1 passed, 1 error")


@pytest.mark.parametrize(
    ("words", "fragment"),
    [
        (["run", "mian"], "Did you mean 'main'?"),
        (["run", "--wait", "-1"], "0 or more seconds"),
        (["run", "--max-cards", "0"], "1 or more cards"),
        (["run", "--back", "virtual"], "unrecognized arguments"),
        (["run", "--", "--no-such-option"], "unrecognized arguments: --no-such-option"),
        (["run", "--", "tests/test_a.py::test_gone"], "not found"),
        (["rnu"], "Did you mean 'run'?"),
        (["devices", "--", "x"], "takes nothing"),
        ([], "usage: cardlane"),
    ],
)
def test_bad_usage_is_exit_2(space, words, fragment):
    space.write("tests/test_a.py", PASSING)
    space.lane()
    space.cardlane(*words).expect(2, fragment)


class TestFolder:
    @pytest.fixture(autouse=True)
    def _a_lane(self, space):
        space.write("tests/test_a.py", PASSING)
        space.lane()

    def test_each_run_gets_a_new_one_that_git_ignores(self, space):
        subprocess.run(["git", "init", "--quiet"], cwd=space.root, check=True)
        for _ in range(2):
            space.cardlane("run", cwd=space.root / "tests").expect(0)
        space.cardlane("run", "nope").expect(2)
        assert [(run / "junit.xml").exists() for run in (space.root / ".cardlane/runs").iterdir()] == [True, True]
        assert b".cardlane" not in subprocess.check_output(["git", "status", "--short"], cwd=space.root)

    def test_the_cache_takes_it_where_the_checkout_cannot(self, space):
        space.write(".cardlane", "a file in the way stops root as well")
        space.cardlane("run").expect(0, f"are in {space.env['CARDLANE_CACHE_DIR']}/runs/")

    def test_out_replaces_an_earlier_run_and_nothing_else(self, space):
        space.write("tests/test_old.py", PASSING)
        space.cardlane("run", "--out", "../out", cwd=space.root / "tests").expect(0)
        mine = [space.write(f"out/{name}", "mine") for name in ("notes.txt", "logs/001-mine.log")]
        os.remove(space.root / "tests/test_old.py")
        space.run().expect(0)
        assert [path.read_text() for path in mine] == ["mine", "mine"]
        assert len(list((space.root / "out/logs").iterdir())) == 2
        assert len(space.events("run-started")) == 1

    def test_an_earlier_green_report_does_not_survive_a_run_that_fails_to_start(self, space):
        space.run().expect(0)
        space.run("nope").expect(2)
        assert not (space.root / "out/junit.xml").exists()

    @pytest.mark.parametrize(
        ("name", "fragment"),
        [
            ("out", "not a folder"),
            ("out/events.jsonl", "not from a cardlane run"),
            ("out/junit.xml", "not from a cardlane run"),
        ],
    )
    def test_what_is_not_ours_is_refused(self, space, name, fragment):
        path = space.write(name, "mine")
        space.run().expect(2, fragment)
        assert path.read_text() == "mine"

    def test_one_that_another_run_is_using_is_refused(self, space):
        space.write("tests/test_a.py", "import time\ndef test_slow(): print('going'); time.sleep(600)")
        read_until(space.start("run", "--out", "out"), "going")
        space.run().expect(3, "Another run is using")
        assert space.events()[0]["event"] == "run-started"
