"""One selection on many hosts: lists, shards, the job matrix, and the merged report."""

import json
import shutil
from xml.etree import ElementTree

import pytest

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


def planned(space, *words, **options):
    plan = json.loads(space.cardlane("plan", "--json", "--cards", 4, *words, **options).expect(0).stdout)
    return sorted((job["lane"], job["target"]) for job in plan["jobs"])


class TestLists:
    def test_each_entry_goes_to_its_lane(self, space):
        text = "\ufeff# 选择\r\n./one\\test_a.py  # changed\r\n\r\ntwo/test_c.py::test_other\r\nnight/\r\none/test_a.py"
        space.write("list", "").write_bytes(text.encode())
        expected = [("night", "night/test_d.py"), ("one", "one/test_a.py"), ("two", "two/test_c.py::test_other")]
        assert planned(space, "--tests-from", "../list", cwd=space.root / "one") == expected
        space.run("two", "--tests-from", "list").expect(0)
        assert space.outcomes() == {"test_other": "passed"}

    @pytest.mark.parametrize(
        ("text", "status", "fragment"),
        [
            ("one/test_a.py\none/test_gone.py", 2, "list:2: 'one/test_gone.py' doesn't exist"),
            ("unit/test_e.py", 2, "which is in no lane"),
            ("# nothing", 4, "NO TEST RAN"),
        ],
    )
    def test_no_entry_is_lost_in_silence(self, space, text, status, fragment):
        space.write("list", text)
        space.run("--tests-from", "list").expect(status, fragment)


def test_the_matrix_carries_each_lanes_runner_and_image(space):
    matrix = json.loads(space.cardlane("plan", "--format", "github", "--shards", 3).expect(0).stdout)
    assert [(job["lane"], job["shard"], job["runner"], job["image"]) for job in matrix["include"]] == [
        ("one", "1/2", "a2-1", "vendor/x:1"),
        ("one", "2/2", "a2-1", "vendor/x:1"),
        ("two", "1/1", ["self-hosted", "a3"], ""),
    ]


def shard(space, index, count):
    return space.cardlane("run", "--shard", f"{index}/{count}", "--out", f"shard{index}")


def test_shards_run_each_file_once_and_merge_into_one_report(space):
    for index in (1, 2, 3, 4):
        assert shard(space, index, 4).expect(0).last_line.endswith(f"shard {index}/4")
    assert sorted(job["file"] for job in space.seen()) == ["one/test_a.py", "one/test_b.py", "two/test_c.py"]
    space.cardlane("report", "shard1", "shard2", "shard3", "shard4", "--out", "out").expect(0, "6 passed")
    assert space.junit().get("tests") == "6"
    assert 'href="./../shard1/logs/two.test_c%40two.log"' in space.read("out/report.html")
    space.cardlane("report", "shard1", "shard2", "shard3").expect(1, "ERROR shard 4/4", "the shard is missing")
    (merged,) = (space.root / ".cardlane/runs").iterdir()
    assert ElementTree.parse(merged / "junit.xml").getroot().get("errors") == "1"
    space.cardlane("report", "shard1", "--out", "shard2").expect(2, "holds another run")
    shutil.copytree(space.root / "shard1", space.root / "twin")
    space.cardlane("report", "shard1", "twin").expect(2, "are both shard 1/4")


def test_shards_that_were_cut_differently_make_no_whole(space):
    shard(space, 1, 2).expect(0)
    space.write(".test_durations", '{"one/test_a.py": 900, "one/test_b.py": 1, "two/test_c.py": 1}')
    shard(space, 2, 2).expect(0)
    space.cardlane("report", "shard1", "shard2").expect(1, "other durations")


def test_a_share_that_one_host_left_out_is_an_error_in_the_whole(space):
    space.write("two/test_f.py", WITNESS)
    shard(space, 1, 2).expect(0)
    space.host(info_table("a2", chips([0])))
    shard(space, 2, 2).expect(0, "left out: two")
    space.cardlane("report", "shard1", "shard2").expect(3, "1 error")


@pytest.mark.parametrize(("skipped", "status"), [("a", 0), ("ab", 4)])
def test_only_the_whole_tells_whether_a_divided_lane_ran_a_test(space, skipped, status):
    for name in skipped:
        space.write(f"one/test_{name}.py", "import pytest\ndef test_it(): pytest.skip()")
    for index in (1, 2):
        space.cardlane("run", "one", "--shard", f"{index}/2", "--out", f"runs/{index}").expect(0)
    for _ in range(2):
        space.cardlane("report", *(space.root / "runs").iterdir(), "--out", "runs/all").expect(status)
