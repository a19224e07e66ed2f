"""Several jobs at once: the plan, the run that follows it, and cards that come and go."""

import json
import time

import pytest

from support.tables import Chip, chips, info_table
from support.workspace import HOLDING, WITNESS, eventually, finish, read_until


@pytest.fixture(autouse=True)
def _four_cards(space):
    space.host()


def plan(space, *words):
    return json.loads(space.cardlane("plan", "--json", *words).expect(0).stdout)


def test_the_files_of_all_lanes_share_the_host_and_nothing_else(space):
    for name in ("one/test_a", "one/test_b", "two/test_c"):
        space.write(f"{name}.py", HOLDING)
    space.lane("one", cards=1, paths=["one"])
    space.lane("two", paths=["two"])
    process = space.start("run", "--out", "out", "--", "--basetemp", "base")
    eventually(lambda: len(space.seen()) == 3)
    space.write("go", "")
    finish(process).expect(0, "6 passed")
    assert sorted(",".join(space.leased_ids()).split(",")) == ["0", "1", "2", "3"]
    for name in ("MASTER_PORT", "TORCH_EXTENSIONS_DIR", "VLLM_CACHE_ROOT", "ASCEND_PROCESS_LOG_PATH"):
        assert len({job[name] for job in space.seen()}) == 3
    planned = {job["target"]: job["cards"] for job in plan(space, "--cards", 4)["jobs"]}
    assert sorted(map(len, planned.values())) == [1, 1, 2]


def test_max_cards_leaves_the_rest_alone(space):
    for name in "abc":
        space.write(f"tests/test_{name}.py", WITNESS)
    space.lane(cards=1)
    space.run("--max-cards", 2, VLLM_CACHE_ROOT="/mine").expect(0)
    at_once = [0]
    for event in space.events():
        at_once.append(at_once[-1] + {"job-started": 1, "job-finished": -1}.get(event["event"], 0))
    assert max(at_once) == 2
    assert {job["VLLM_CACHE_ROOT"] for job in space.seen()} == {"/mine"}


def test_a_run_starts_as_its_plan_does_and_teaches_the_next_one(space):
    for name in "abc":
        space.write(f"tests/test_{name}.py", "def test_x(): pass\ndef test_y(): pass")
    space.lane()
    space.write(".test_durations", json.dumps({"tests/test_a.py": 10, "tests/test_c.py::test_x": 90, "gone.py": 1}))
    before = plan(space, "--cards", 4)
    assert [(job["target"], job["cards"], job["start"], job["seconds"]) for job in before["jobs"]] == [
        ("tests/test_c.py", [0, 1], 0, 90),
        ("tests/test_b.py", [2, 3], 0, 50),
        ("tests/test_a.py", [2, 3], 50, 10),
    ]
    space.run("--", "-k", "test_x").expect(0)
    assert space.starts()[:2] == [("test_c", [0, 1]), ("test_b", [2, 3])]
    assert plan(space, "--cards", 4) == before
    space.run().expect(0)
    assert plan(space, "--cards", 4)["seconds"] < 60
    assert json.loads(space.read(".test_durations"))["tests/test_a.py"] == 10
    space.run("--store-durations", "--", "tests/test_a.py").expect(0)
    stored = json.loads(space.read(".test_durations"))
    assert stored["tests/test_a.py::test_y"] < stored["tests/test_a.py"] != 10
    assert stored["gone.py"] == 1


class TestPlan:
    @pytest.fixture(autouse=True)
    def _lanes(self, space):
        (space.bin / "npu-smi").unlink()
        for name in "abc":
            space.write(f"{name}/test_{name}.py", "raise SystemExit")
        space.lane("a", paths=["a"], chip="a3", exclusive=["a"])
        space.lane("b", paths=["b/test_b.py::test_one"], cards=1, chip="310p")
        space.lane("c", paths=["c"], cards=8)

    def test_needs_no_card_and_names_what_it_leaves_out(self, space):
        outcome = space.cardlane("plan", "--cards", 4).expect(0, "a/test_a.py [a, exclusive]", "Leaving out lane c")
        assert outcome.last_line == "2 jobs take 2:00 on 4 cards, 38% busy; one at a time, 2:00."
        assert [job["target"] for job in plan(space, "--cards", 4, "--chip", "310P")["jobs"]] == [
            "b/test_b.py::test_one"
        ]

    @pytest.mark.parametrize(
        ("words", "status", "fragment"),
        [
            (["c", "--cards", 4], 3, "needs 8 cards"),
            ([], 2, "needs --cards"),
            (["--cards", 9999], 2, "limit of 1024"),
            (["--cards", 4, "--shard", "3/2"], 2, "is not I/N"),
            (["--cards", 4, "--shards", 2], 2, "is for --format github"),
        ],
    )
    def test_refusals(self, space, words, status, fragment):
        space.cardlane("plan", *words).expect(status, fragment)


DIRTYING = """
import os, shutil
def test_dirties(): shutil.copy("dirty", "next"); os.replace("next", {info!r})
"""


class TestCardsThatComeAndGo:
    @pytest.fixture(autouse=True)
    def _a_job_that_leaves_memory(self, space):
        space.host(info_table("a2", chips([0])))
        space.write("dirty", info_table("a2", [Chip(0, used=30000)]))
        space.write("tests/test_a.py", DIRTYING.format(info=str(space.bin / "info")))
        space.write("tests/test_b.py", WITNESS)
        space.lane(cards=1)

    def test_a_card_is_handed_on_once_its_memory_is_back(self, space):
        process = space.start("run", "--out", "out", "--wait", 0)
        read_until(process, "tests/test_a.py [main]: 1 passed")
        calls = space.read(space.bin / "calls").count("info\n")
        eventually(lambda: space.read(space.bin / "calls").count("info\n") > calls + 1)
        cleaned = time.time()
        space.host(info_table("a2", chips([0])))
        finish(process).expect(0)
        assert space.events("job-started")[1]["time"] > cleaned

    def test_one_that_never_comes_back_is_set_aside(self, space):
        space.configure("ascend", drain_timeout=0.5)
        space.run().expect(3, "Set aside card 0 for this run: not idle 0.5 s after its job: 30000 MB in use")
        assert space.cases()["tests/test_b.py"][1].startswith("not run: It can't do without the cards that were set")

    def test_the_run_goes_on_without_it(self, space):
        space.write("dirty", info_table("a2", [Chip(0, health="Critical"), Chip(1)]))
        space.run().expect(0)
        assert space.leased_ids() == ["1"]

    def test_one_bad_answer_from_npu_smi_loses_nothing(self, space):
        space.write("dirty", "garbage")
        process = space.start("run", "--out", "out")
        read_until(process, "npu-smi's output can't be read")
        space.host(info_table("a2", chips([0])))
        finish(process).expect(0)
