"""What a run does before it leases a card: which lanes fit, and their `prepare` commands."""

import pytest

from support.tables import Chip, chips, info_table
from support.workspace import WITNESS


class TestFit:
    @pytest.fixture(autouse=True)
    def _a_test(self, quick):
        quick.write("tests/test_a.py", WITNESS)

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
    def test_a_lane_that_does_not_fit_is_exit_3_before_anything_runs(self, quick, keys, words, env, fragment):
        quick.lane("small", cards=1)
        quick.lane(**keys)
        quick.run("small", "main", *words, **env).expect(3, fragment)
        assert quick.seen() == []
        assert set(quick.outcomes().values()) == {"error"}

    @pytest.mark.parametrize(
        ("table", "fragment"),
        [
            (info_table("a2", [Chip(0), Chip(1, health="Critical")]), "card 1 is Critical"),
            (info_table("910a", chips([3, 4])), "within NPUs 0-3 or 4-7"),
            ("There is no NPU card on this server.", "this host has 0"),
        ],
        ids=["health", "rule", "none"],
    )
    def test_a_host_that_can_never_serve_is_not_waited_for(self, quick, table, fragment):
        quick.host(table)
        quick.lane()
        quick.run().expect(3, fragment)

    def test_default_lanes_that_do_not_fit_are_left_out_and_named(self, quick):
        quick.lane()
        quick.lane("huge", cards=8)
        quick.lane("nightly", default=False)
        assert quick.run().expect(0).last_line.endswith("left out: huge")
        assert len(quick.seen()) == 1

    def test_any_chip_is_on_record(self, quick):
        quick.lane(chip="a3")
        assert quick.run("--any-chip").expect(0).last_line.endswith("lane main ran on a2, not a3")
        assert quick.properties()["any-chip"] == "on a2, not a3"


def test_prepare_runs_once_without_a_lease_and_its_failure_blocks_only_its_lane(space):
    for file in ("tests/test_a.py", "tests/test_b.py", "other/test_c.py"):
        space.write(file, WITNESS)
    space.write("fetch.py", WITNESS + "test_witness()")
    space.lane("failing", paths=["other"], prepare=["sh", "-c", "echo no $((6 * 7)); false"])
    space.lane("misspelt", paths=["other"], prepare=["nope"])
    space.lane(prepare=["python", "fetch.py"], env={"MODEL": "m"})
    space.run().expect(
        3,
        "failing.log in the run's folder:\n  | no 42\n",
        "Its prepare command exited with status 1",
        "Its prepare command could not be started",
        "2 passed, 2 errors",
    )
    assert space.read("out/logs/prepare/failing.log") == "no 42\n"
    prepared, *jobs = space.seen()
    assert (prepared["file"], prepared["MODEL"], len(jobs)) == ("fetch.py", "m", 2)
    assert "ASCEND_RT_VISIBLE_DEVICES" not in prepared
