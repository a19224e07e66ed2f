"""Several jobs at once: the plan, the run that follows it, and cards that come and go."""

import json

import pytest

from support.tables import Chip, chips, info_table
from support.workspace import WITNESS

WAITING_FOR_TWO_OTHERS = f"""{WITNESS}
def test_waits():
    import time
    while len(open("seen.jsonl").readlines()) < 3:
        time.sleep(0.02)
"""


def plan(workspace, *words):
    return json.loads(workspace.cardlane("plan", "--json", *words).expect(0).stdout)


def test_the_files_of_all_lanes_share_the_host_and_nothing_else(quick):
    for name in ("one/test_a", "one/test_b", "two/test_c"):
        quick.write(f"{name}.py", WAITING_FOR_TWO_OTHERS)
    quick.lane("one", cards=1, paths=["one"])
    quick.lane("two", paths=["two"])
    quick.run("--", "--basetemp", "base").expect(0, "6 passed")
    assert sorted(",".join(quick.leased_ids()).split(",")) == ["0", "1", "2", "3"]
    for name in ("MASTER_PORT", "TORCH_EXTENSIONS_DIR", "VLLM_CACHE_ROOT", "ASCEND_PROCESS_LOG_PATH"):
        assert len({job[name] for job in quick.seen()}) == 3
    assert sorted(len(job["cards"]) for job in plan(quick, "--cards", 4)["jobs"]) == [1, 1, 2]


def test_max_cards_leaves_the_rest_alone(quick):
    for name in "abc":
        quick.write(f"tests/test_{name}.py", WITNESS)
    quick.lane(cards=1)
    quick.run("--max-cards", 2, VLLM_CACHE_ROOT="/mine").expect(0)
    running = 0
    most_running = 0
    for event in quick.events():
        if event["event"] == "job-started":
            running += 1
        elif event["event"] == "job-finished":
            running -= 1
        most_running = max(most_running, running)
    assert most_running == 2
    assert {job["VLLM_CACHE_ROOT"] for job in quick.seen()} == {"/mine"}


def test_a_run_starts_as_its_plan_does_and_teaches_the_next_one(quick):
    for name in "abc":
        quick.write(
            f"tests/test_{name}.py",
            """
            def test_x(): pass
            def test_y(): pass
            """,
        )
    quick.lane()
    quick.write(".test_durations", json.dumps({"tests/test_a.py": 10, "tests/test_c.py::test_x": 90, "gone.py": 1}))
    before = plan(quick, "--cards", 4)
    assert [(job["target"], job["cards"], job["start"], job["seconds"]) for job in before["jobs"]] == [
        ("tests/test_c.py", [0, 1], 0, 90),
        ("tests/test_b.py", [2, 3], 0, 50),
        ("tests/test_a.py", [2, 3], 50, 10),
    ]

    quick.run("--", "-k", "test_x").expect(0)
    assert quick.starts()[:2] == [("test_c", [0, 1]), ("test_b", [2, 3])]
    assert plan(quick, "--cards", 4) == before

    quick.run().expect(0)
    assert plan(quick, "--cards", 4)["seconds"] < 60
    assert json.loads(quick.read(".test_durations"))["tests/test_a.py"] == 10

    quick.run("--store-durations", "--", "tests/test_a.py").expect(0)
    stored = json.loads(quick.read(".test_durations"))
    assert stored["tests/test_a.py::test_y"] < stored["tests/test_a.py"] != 10
    assert stored["gone.py"] == 1


class TestPlan:
    @pytest.fixture(autouse=True)
    def _lanes(self, quick):
        (quick.bin / "npu-smi").unlink()
        for name in "abc":
            quick.write(f"{name}/test_{name}.py", "raise SystemExit")
        quick.lane("a", paths=["a"], chip="a3", exclusive=["a"])
        quick.lane("b", paths=["b/test_b.py::test_one"], cards=1, chip="310p")
        quick.lane("c", paths=["c"], cards=8)

    def test_needs_no_card_and_names_what_it_leaves_out(self, quick):
        outcome = quick.cardlane("plan", "--cards", 4).expect(0, "a/test_a.py [a, exclusive]", "Leaving out lane c")
        assert outcome.last_line == "2 jobs take 2:00 on 4 cards, 38% busy; one at a time, 2:00."
        on_310p = plan(quick, "--cards", 4, "--chip", "310P")
        assert [job["target"] for job in on_310p["jobs"]] == ["b/test_b.py::test_one"]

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
    def test_refusals(self, quick, words, status, fragment):
        quick.cardlane("plan", *words).expect(status, fragment)


# It gives each file in `answers` once, and then what the host usually says.
NPU_SMI_WITH_ANSWERS = """\
    #!/bin/sh
    [ "$*" = info ] || exit 1
    for answer in "{root}"/answers/*; do
        [ -f "$answer" ] && cat "$answer" && exec rm "$answer"
    done
    cat "$(dirname "$0")/info"
"""
MEMORY_IN_USE = info_table("a2", [Chip(0, used=30000)])


class TestCardsThatComeAndGo:
    @pytest.fixture(autouse=True)
    def _two_jobs_on_one_card(self, quick):
        quick.host(info_table("a2", chips([0])))
        quick.program("npu-smi", NPU_SMI_WITH_ANSWERS.format(root=quick.root))
        quick.write("tests/test_a.py", "def test_changes_the_host(): import os; os.rename('later', 'answers')")
        quick.write("tests/test_b.py", WITNESS)
        quick.lane(cards=1)

    def answer_after_the_first_job(self, quick, answer, times):
        for number in range(times):
            quick.write(f"later/{number}", answer)

    def test_a_card_is_handed_on_once_its_memory_is_back(self, quick):
        self.answer_after_the_first_job(quick, MEMORY_IN_USE, times=3)
        quick.write("tests/test_b.py", "def test_comes_after_them(): import os; assert os.listdir('answers') == []")
        quick.run("--wait", 0).expect(0, "2 passed")

    def test_one_that_never_comes_back_is_set_aside(self, quick):
        self.answer_after_the_first_job(quick, MEMORY_IN_USE, times=20)
        quick.configure("ascend", drain_timeout=0.1)
        quick.run().expect(3, "Set aside card 0 for this run: not idle 0.1 s after its job: 30000 MB in use")
        assert quick.cases()["tests/test_b.py"][1].startswith("not run: It can't do without the cards that were set")

    def test_the_run_goes_on_without_it(self, quick):
        self.answer_after_the_first_job(quick, info_table("a2", [Chip(0, health="Critical"), Chip(1)]), times=20)
        quick.run().expect(0)
        assert quick.leased_ids() == ["1"]

    def test_one_bad_answer_from_npu_smi_loses_nothing(self, quick):
        self.answer_after_the_first_job(quick, "garbage", times=1)
        quick.run().expect(0, "npu-smi's output can't be read", "2 passed")

    def test_bad_answers_without_end_stop_the_run(self, quick):
        self.answer_after_the_first_job(quick, "garbage", times=20)
        quick.run().expect(3, "npu-smi's output can't be read", "1 passed, 1 error")
