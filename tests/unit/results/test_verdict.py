"""The exit status of a run, and its last line."""

import signal

import pytest

from cardlane import events
from cardlane.report.wording import format_last_line
from support.made_up_runs import FILE, MadeUpRun, make_retried_run, make_run, plan_job


def assert_verdict(verdict, status, last_line):
    assert verdict.status == status
    assert format_last_line(verdict) == last_line


@pytest.mark.parametrize(
    ("outcomes", "status", "last_line"),
    [
        (["passed", "passed"], 0, "PASSED (ascend backend): 2 passed in 40 s"),
        (["xfailed"], 0, "PASSED (ascend backend): 1 xfailed in 40 s"),
        (["skipped", "passed"], 0, "PASSED (ascend backend): 1 passed, 1 skipped in 40 s"),
        (["failed", "passed"], 1, "FAILED (ascend backend): 1 passed, 1 failed in 40 s"),
        (["error"], 1, "FAILED (ascend backend): 1 error in 40 s"),
        (["error", "error"], 1, "FAILED (ascend backend): 2 errors in 40 s"),
        (["skipped"], 4, "NO TEST RAN (ascend backend): 1 skipped in 40 s; lane main ran no test"),
        ([], 4, "NO TEST RAN (ascend backend): no tests in 40 s; lane main ran no test"),
    ],
)
def test_the_outcomes_of_one_job(outcomes, status, last_line):
    run = make_run({f"test_{number}": outcome for number, outcome in enumerate(outcomes)})
    assert_verdict(run.judge(), status, last_line)


def test_a_pass_on_a_retry_is_counted_as_flaky():
    assert_verdict(make_retried_run("passed").judge(), 0, "PASSED (ascend backend): 1 flaky in 40 s")


def test_a_signal_wins_over_a_failure():
    verdict = make_run({"test_it": "failed"}).judge(signal=signal.SIGTERM)
    assert_verdict(verdict, 143, "INTERRUPTED (ascend backend): 1 failed in 40 s")


@pytest.mark.parametrize(("outcome", "status"), [("passed", 3), ("failed", 1)])
def test_an_error_of_the_host_wins_over_a_pass_but_not_over_a_failure(outcome, status):
    assert make_run({"test_it": outcome}).judge(error="The disk is full.").status == status


def test_arguments_that_pytest_refuses_are_bad_usage():
    run = MadeUpRun(plan_job())
    run.start_job()
    run.finish_job(ending="bad-usage", problem="pytest refused its arguments")
    assert_verdict(run.judge(), 2, "BAD USAGE (ascend backend): 1 error in 40 s")


def test_a_run_without_lanes_ran_nothing():
    assert_verdict(MadeUpRun().judge(), 4, "NO TEST RAN (ascend backend): no tests in 40 s")


def test_a_shard_without_lanes_passes():
    verdict = MadeUpRun(shard=events.Shard(4, 4, "split")).judge()
    assert_verdict(verdict, 0, "PASSED (ascend backend): no tests in 40 s; shard 4/4")


class TestASecondLane:
    def make_run(self, **options):
        run = MadeUpRun(plan_job(), plan_job("big/test_b.py", "big"), **options)
        run.run_job({"test_it": "passed"})
        return run

    def test_that_was_left_out_is_named(self):
        run = self.make_run()
        run.add(events.LaneLeftOut, "big", "It needs 8 cards.")
        assert_verdict(run.judge(), 0, "PASSED (ascend backend): 1 passed in 40 s; left out: big")

    def test_that_was_blocked_is_an_error(self):
        run = self.make_run()
        run.add(events.LaneBlocked, "big", "Its prepare failed.")
        assert_verdict(run.judge(), 3, "COULD NOT RUN (ascend backend): 1 passed, 1 error in 40 s")

    @pytest.mark.parametrize(
        ("selective", "outcomes", "status"),
        [(False, {}, 4), (True, {}, 0), (True, {"test_it": "skipped"}, 4)],
        ids=["no tests", "emptied by the user's filter", "chosen but skipped"],
    )
    def test_must_run_a_test_unless_the_user_filtered_all_out(self, selective, outcomes, status):
        run = self.make_run(selective=selective)
        run.run_job(outcomes, job=1)
        assert run.judge().status == status


def test_a_filter_that_leaves_no_test_at_all_is_no_pass():
    run = MadeUpRun(plan_job(), selective=True)
    run.run_job({})
    assert run.judge().status == 4


@pytest.mark.parametrize(
    ("other_jobs", "ending"),
    [([], "each one that was chosen needs a card"), ([plan_job("b.py", skip="broken")], "needs a card or is skipped")],
)
def test_the_last_line_says_when_the_tests_need_a_card(other_jobs, ending):
    verdict = MadeUpRun(plan_job(needs_card={FILE: "real weights"}), *other_jobs, backend="virtual").judge()
    assert verdict.status == 4
    assert format_last_line(verdict).startswith("NO TEST RAN (virtual backend, no NPU used): ")
    assert format_last_line(verdict).endswith(ending)


def test_the_last_line_counts_all_that_was_replaced():
    run = MadeUpRun(plan_job())
    run.start_job(lane_chip="a3")
    for kind, name in [("twin", "rope"), ("tiny-model", "b"), ("tiny-model", "a"), ("tiny-model", "a")]:
        run.add(events.Substituted, 0, kind, name)
    run.run_tests({"test_it": "passed"})
    run.finish_job()
    remarks = format_last_line(run.judge()).split("; ")[1:]
    assert remarks == ["lane main ran on a2, not a3", "used 2 tiny models, 1 twin"]


def test_tests_that_failed_are_listed_before_those_that_never_ran():
    run = MadeUpRun(plan_job("never.py"), plan_job("ran.py"))
    run.run_job({"test_it": "failed"}, job=1)
    assert [failure.case.test for failure in run.judge().failures()] == ["ran.py::test_it", "never.py"]
