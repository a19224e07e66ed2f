"""One selection on many hosts: lists of tests, the job matrix, and real shards with their merged report."""

import json

import pytest

from support.in_process import InProcessCardlane
from support.tables import chips, info_table
from support.workspace import WITNESS


@pytest.fixture(autouse=True)
def _three_lanes(space):
    space.host()
    for name in ("one/test_a", "one/test_b", "two/test_c", "night/test_d", "unit/test_e"):
        space.write(f"{name}.py", WITNESS + "def test_other(): pass")
    space.lane("one", cards=1, paths=["one"], runner="a2-1", image="vendor/x:1")
    space.lane("two", paths=["two"], runner=["self-hosted", "a3"])
    space.lane("night", paths=["night"], default=False)


@pytest.fixture
def cardlane(space, capfd):
    """The command in the test's own process, for calls that start no job."""
    return InProcessCardlane(space, capfd)


class TestLists:
    def test_each_entry_goes_to_its_lane(self, space, cardlane):
        lines = ["# 选择", r"./one\test_a.py  # changed", "", "two/test_c.py::test_other", "night/", "one/test_a.py"]
        (space.root / "list").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
        outcome = cardlane("plan", "--json", "--cards", 4, "--tests-from", "../list", cwd=space.root / "one").expect(0)
        assert sorted((job["lane"], job["target"]) for job in json.loads(outcome.stdout)["jobs"]) == [
            ("night", "night/test_d.py"),
            ("one", "one/test_a.py"),
            ("two", "two/test_c.py::test_other"),
        ]
        space.run("two", "--tests-from", "list").expect(0)
        assert space.outcomes() == {"test_other": "passed"}

    @pytest.mark.parametrize(
        ("lines", "complaint"),
        [
            (["one/test_a.py", "one/test_gone.py"], "list:2: 'one/test_gone.py' doesn't exist"),
            (["unit/test_e.py"], "which is in no lane"),
        ],
    )
    def test_an_entry_that_would_never_run_is_refused(self, space, cardlane, lines, complaint):
        space.write("list", "\n".join(lines))
        cardlane("run", "--tests-from", "list").expect(2, complaint)

    def test_a_missing_list_is_refused(self, cardlane):
        cardlane("run", "--tests-from", "list").expect(2, "which is not a file")

    def test_an_empty_list_is_no_pass(self, space):
        space.write("list", "# nothing")
        space.run("--tests-from", "list").expect(4, "NO TEST RAN")


def test_the_matrix_carries_each_lanes_runner_and_image(cardlane):
    matrix = json.loads(cardlane("plan", "--format", "github", "--shards", 3).expect(0).stdout)
    assert [(job["lane"], job["shard"], job["runner"], job["image"]) for job in matrix["include"]] == [
        ("one", "1/2", "a2-1", "vendor/x:1"),
        ("one", "2/2", "a2-1", "vendor/x:1"),
        ("two", "1/1", ["self-hosted", "a3"], ""),
    ]


def test_a_matrix_stays_within_githubs_limit(space):
    for lane, files in {"small": 10, "wide": 200, "wider": 300}.items():
        for number in range(files):
            space.write(f"{lane}/test_{number}.py", "")
        space.lane(f"of-{lane}", paths=[lane])
    lanes = ["of-small", "of-wide", "of-wider"]
    outcome = space.cardlane("plan", *lanes, "--format", "github", "--shards", 300).expect(0, "fewer shards")
    shards = [job["shard"] for job in json.loads(outcome.stdout)["include"]]
    assert shards == [f"{index}/{count}" for count in (10, 123, 123) for index in range(1, count + 1)]


def run_shard(space, index, count):
    return space.cardlane("run", "--shard", f"{index}/{count}", "--out", f"shard{index}")


def read_divided_lanes(space, folder):
    run_started = json.loads(space.read(f"{folder}/events.jsonl").splitlines()[0])
    return run_started["shard"]["divided_lanes"]


def test_shards_run_each_file_once_and_merge_into_one_report(space, cardlane):
    folders = ["shard1", "shard2", "shard3", "shard4"]
    for index in (1, 2, 3, 4):
        assert run_shard(space, index, 4).expect(0).last_line.endswith(f"shard {index}/4")
    assert sorted(job["file"] for job in space.seen()) == ["one/test_a.py", "one/test_b.py", "two/test_c.py"]
    assert [read_divided_lanes(space, folder) for folder in folders] == [[], ["one"], ["one"], []]

    cardlane("report", *folders, "--out", "out").expect(0, "6 passed")
    assert space.junit().get("tests") == "6"
    assert 'href="./../shard1/logs/two.test_c%40two.log"' in space.read("out/report.html")

    # Other durations give another split, even though the last shard is empty in both.
    space.write(".test_durations", '{"one/test_a.py": 900, "one/test_b.py": 1, "two/test_c.py": 1}')
    run_shard(space, 4, 4).expect(0)
    cardlane("report", *folders).expect(1, "ERROR shard 4/4", "other durations")


def test_a_shard_leaves_out_a_lane_that_does_not_fit_its_host(space):
    (space.root / "one/test_b.py").unlink()
    space.write("two/test_f.py", WITNESS)
    space.host(info_table("a2", chips([0])))
    run_shard(space, 1, 2).expect(0, "left out: two")
