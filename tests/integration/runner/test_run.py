"""`cardlane run` on plain pytest files: what jobs get, what is reported, and the exit status."""

import os

import pytest

from cardlane import events
from cardlane.config import load_project
from cardlane.lanes import Job
from cardlane.runner.request import RunRequest
from cardlane.runner.run import run_lanes
from support.workspace import WITNESS, read_until

PASSING = "def test_fine(): pass"
FAILING = "def test_bad(): assert False"
SKIPPED = """
    import pytest

    @pytest.mark.skip(reason="fix me")
    def test_later():
        pass
"""


def test_a_run_is_a_function_from_a_request_to_a_result(quick, tmp_path):
    quick.write("tests/test_a.py", WITNESS)
    quick.lane()
    project = load_project(quick.root)
    lane = project.lanes["main"]
    heard = []
    with quick.entered():
        env = {**os.environ, "FROM_REQUEST": "1"}
        request = RunRequest(project, [lane], [Job(lane, "tests/test_a.py")], [1], "ascend", tmp_path, env)
        result = run_lanes(request, [lambda event, so_far: heard.append(type(event))])
    assert [(case.test, case.outcome) for case in result.jobs[0].cases] == [("tests/test_a.py::test_witness", "passed")]
    assert (heard[0], heard[-1]) == (events.RunStarted, events.RunFinished)
    assert quick.seen()[0]["FROM_REQUEST"] == "1"
    assert "test-finished" in (tmp_path / "events.jsonl").read_text()


def test_each_file_is_a_process_with_cards_ports_and_the_whole_environment(space):
    space.write("tests/test_a.py", WITNESS)
    space.write("tests/deep/test_a.py", WITNESS)
    space.lane(env={"FROM_LANE": "1"})
    outcome = space.run("main", FROM_USER="2", MASTER_PORT="29999").expect(0, "has no torch_npu")
    assert outcome.last_line.startswith("cardlane: PASSED (ascend backend): 2 passed in ")
    assert [job["file"] for job in space.seen()] == ["tests/deep/test_a.py", "tests/test_a.py"]

    job = space.seen()[0]
    first_port, _ = space.events("job-started")[0]["ports"]
    assert (job["ASCEND_RT_VISIBLE_DEVICES"], job["FROM_LANE"], job["FROM_USER"]) == ("0,1", "1", "2")
    assert (int(job["HCCL_IF_BASE_PORT"]), job["MASTER_PORT"]) == (first_port, "29999")
    last_cards = space.leased_ids()[-1]
    assert space.properties() == {"lane": "main", "backend": "ascend", "cards": last_cards, "chip": "a2"}

    first, *_, last = space.events()
    assert (first["event"], first["version"], last["event"]) == ("run-started", 1, "run-finished")
    for planned in first["jobs"]:
        assert "1 passed" in space.read(f"out/{planned['log']}")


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


def test_output_is_live_and_a_closed_pipe_does_not_lose_the_run(space):
    space.write(
        "tests/test_a.py",
        """
        import os, time

        def test_waits():
            print("said early")
            while not os.path.exists("go"):
                time.sleep(0.02)
        """,
    )
    space.lane()
    process = space.start("run", "--out", "out", "--stream")
    read_until(process, "said early")
    assert space.events("job-started")
    process.stdout.close()
    space.write("go", "")
    assert process.wait(60) == 0, process.stderr.read()
    assert space.outcomes() == {"test_waits": "passed"}


def test_a_tests_text_stays_text_and_does_not_flood(quick):
    quick.write(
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
    quick.lane()
    text = quick.run().expect(1, "::error::two", "1 passed, 1 failed").text
    assert not [line for line in text.splitlines() if line.strip().startswith("::")]
    assert "##[" not in text
    assert "\x1b" not in text
    assert len(text) < 10_000
    assert next((quick.root / "out/logs").iterdir()).stat().st_size > 5_000_000
    assert r"<b>\x00\udcff" in quick.cases()["test_odd"][1]
    assert quick.run("--stream").expect(1).stdout.count("x" * 99) == 50000


def test_pytests_help_is_shown_once_and_needs_no_card(quick, capfd):
    for name in "ab":
        quick.write(f"tests/test_{name}.py", PASSING)
    quick.write("tests/conftest.py", "def pytest_addoption(parser): parser.addoption('--own', help='Our own option')")
    quick.lane()
    quick.run("--", "--help").expect(0, "cardlane run --help")
    assert capfd.readouterr().out.count("Our own option") == 1
    assert not (quick.bin / "calls").exists()


class TestNothingRan:
    @pytest.fixture(autouse=True)
    def _two_lanes(self, quick):
        quick.write("tests/test_a.py", PASSING)
        quick.lane()
        quick.lane("other", paths=["other"])

    @pytest.mark.parametrize(
        ("name", "text"),
        [("README", ""), ("test_a.py", ""), ("test_a.py", SKIPPED)],
        ids=["no file", "no test", "skipped"],
    )
    def test_is_exit_4_even_if_another_lane_passed(self, quick, name, text):
        quick.write(f"other/{name}", text)
        assert quick.run().expect(4).last_line.endswith("lane other ran no test")

    def test_a_failure_outranks_it(self, quick):
        quick.write("tests/test_a.py", FAILING)
        quick.write("other/test_a.py", SKIPPED)
        quick.run().expect(1)

    @pytest.mark.parametrize(
        ("words", "status"),
        [
            (["-k", "fine"], 0),
            (["tests"], 0),
            (["--ignore-glob=other/*"], 0),
            (["-k", "nothing"], 4),
            (["--collect-only"], 4),
            (["--setup-only"], 4),
        ],
    )
    def test_a_selection_may_empty_a_lane_while_some_test_runs(self, quick, words, status):
        quick.write("other/test_a.py", FAILING)
        quick.run("--", *words).expect(status)

    def test_an_argument_that_selects_nothing_excuses_no_empty_lane(self, quick):
        quick.write(
            "pytest.ini",
            """
            [pytest]
            addopts = -k 'not slow'
            """,
        )
        quick.write("other/test_a.py", "def test_slow(): pass")
        quick.run("--", "-q").expect(4)


def test_pytests_own_rules_for_leaving_files_out_apply(quick):
    quick.root = quick.root.rename(quick.root.with_name("in [brackets]"))
    quick.write(
        "pytest.ini",
        """
        [pytest]
        addopts = --ignore=tests/test_b.py tests
        """,
    )
    quick.write("tests/conftest.py", "collect_ignore = ['test_c.py']")
    quick.write("tests/test_[a].py", PASSING)
    quick.write("tests/test_b.py", "raise ImportError")
    quick.write("tests/test_c.py", "raise ImportError")
    quick.lane(exclusive=["test_a.py"])
    outcome = quick.run().expect(0, "exclusive entry 'test_a.py' names none of its files")
    assert ": 1 passed in" in outcome.last_line


def test_a_rerun_by_pytest_rerunfailures_is_one_result(quick):
    quick.write(
        "tests/test_a.py",
        """
        import pytest

        tries = []

        @pytest.mark.flaky(reruns=1)
        def test_flaky():
            tries.append(1)
            assert len(tries) > 1
        """,
    )
    quick.lane()
    quick.run("--", "-p", "pytest_rerunfailures").expect(0, "): 1 passed in")


def test_a_test_that_kills_its_xdist_worker_is_an_error(quick):
    quick.write(
        "tests/test_a.py",
        """
        import os

        def test_dies(): os._exit(0)
        def test_fine(): pass
        """,
    )
    quick.lane()
    quick.run("--", "-p", "xdist.plugin", "-n1").expect(1)
    assert quick.outcomes() == {"test_dies": "error", "test_fine": "passed"}


def test_node_ids_and_skips_in_a_lane(quick):
    quick.write(
        "tests/test_a.py",
        """
        def test_a(): pass
        def test_ab(): pass
        def test_b(): assert False
        """,
    )
    quick.write("tests/test_x.py", "raise SystemExit")
    quick.lane(skip={"**/test_x.py": "needs a driver", "tests/test_a.py::test_b": "flaky"})
    quick.lane("big", cards=4, paths=["tests/test_a.py::test_a"])
    quick.run("main").expect(0)
    assert quick.cases() == {
        "test_ab": ("passed", ""),
        "test_b": ("skipped", "flaky"),
        "tests/test_x.py": ("skipped", "needs a driver"),
    }
    quick.run("big").expect(0)
    assert quick.outcomes() == {"test_a": "passed"}


@pytest.mark.parametrize(
    ("words", "fragment"),
    [
        (["run", "mian"], "Did you mean 'main'?"),
        (["run", "--wait", "-1"], "0 or more seconds"),
        (["run", "--wait", "nan"], "0 or more seconds"),
        (["run", "--max-cards", "0"], "1 or more cards"),
        (["run", "--back", "virtual"], "unrecognized arguments"),
        (["run", "--", "--no-such-option"], "unrecognized arguments: --no-such-option"),
        (["run", "--", "tests/test_a.py::test_gone"], "not found"),
        (["rnu"], "Did you mean 'run'?"),
        (["devices", "--", "x"], "takes nothing"),
        ([], "usage: cardlane"),
    ],
)
def test_bad_usage_is_exit_2(quick, words, fragment):
    quick.write("tests/test_a.py", PASSING)
    quick.lane()
    quick.cardlane(*words).expect(2, fragment)
