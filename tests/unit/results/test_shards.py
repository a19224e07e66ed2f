"""Merging the runs of shards into one whole."""

from pathlib import Path

import pytest

from cardlane import events
from cardlane.errors import UsageError
from cardlane.report.wording import format_last_line
from cardlane.results.shards import merge_shards
from cardlane.results.verdict import Verdict
from support.made_up_runs import MadeUpRun, make_run, plan_job


def run_shard(index, count, outcome="passed", split="split"):
    shard = events.Shard(index, count, split, divided_lanes=("main",))
    run = MadeUpRun(plan_job(f"test_{index}.py"), shard=shard, folder=Path(f"shard{index}"))
    run.run_job({"test_it": outcome})
    return run.finish()


def merge(*runs):
    return Verdict(merge_shards(runs))


def test_all_shards_make_one_whole():
    verdict = merge(run_shard(2, 2), run_shard(1, 2))
    assert verdict.status == 0
    assert format_last_line(verdict) == "PASSED (ascend backend): 2 passed in 40 s"


def test_runs_that_are_not_shards_are_added_up():
    verdict = merge(make_run({"test_it": "passed"}).finish(), make_run({"test_it": "failed"}).finish())
    assert verdict.counts == {"passed": 1, "failed": 1}


def test_a_missing_shard_is_an_error():
    verdict = merge(run_shard(1, 3), run_shard(3, 3))
    assert verdict.status == 1
    (failure,) = verdict.failures()
    assert failure.job.plan.lane == "main"
    assert failure.case.test == "shard 2/3"
    assert failure.case.message.startswith("the shard is missing")


def test_shards_that_were_cut_differently_make_no_whole():
    verdict = merge(run_shard(1, 2, split="one"), run_shard(2, 2, split="other"))
    assert verdict.status == 1
    assert [failure.case.test for failure in verdict.failures()] == ["shard 2/2", "shard 1/2"]


def test_the_same_shard_twice_is_refused():
    with pytest.raises(UsageError, match="shard1 and shard1 are both shard 1/4"):
        merge(run_shard(1, 4), run_shard(1, 4))


def leave_out_lane(lane):
    """Return a shard 2/2 that passed one test of the lane `small`, and left out the other lane."""
    jobs = [plan_job("test_small.py", "small"), plan_job("test_2.py", lane)]
    run = MadeUpRun(*jobs, shard=events.Shard(2, 2, "split"))
    run.add(events.LaneLeftOut, lane, "It needs 2 cards.")
    run.run_job({"test_it": "passed"})
    return run.finish()


def test_a_share_that_one_host_left_out_is_an_error_in_the_whole():
    second = leave_out_lane("main")
    assert Verdict([second]).status == 0

    verdict = merge(run_shard(1, 2), second)
    assert verdict.status == 3
    assert format_last_line(verdict) == "COULD NOT RUN (ascend backend): 2 passed, 1 error in 40 s"
    assert [failure.case.message for failure in verdict.failures()] == ["not run: It needs 2 cards."]


def test_a_lane_that_no_shard_ran_stays_left_out():
    verdict = merge(run_shard(1, 2), leave_out_lane("big"))
    assert verdict.status == 0
    assert verdict.left_out == ["big"]


@pytest.mark.parametrize(("second_outcome", "status"), [("passed", 0), ("skipped", 4)])
def test_only_the_whole_tells_whether_a_divided_lane_ran_a_test(second_outcome, status):
    shards = [run_shard(1, 2, "skipped"), run_shard(2, 2, second_outcome)]
    assert [Verdict([shard]).status for shard in shards] == [0, 0]
    assert merge(*shards).status == status
