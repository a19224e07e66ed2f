"""Which failures count for `--maxfail`."""

import pytest

from cardlane.events import Fault
from cardlane.scheduling.failure_budget import FailureBudget
from support.run_events import job_after, one_try, requeued

FAILING = one_try(("a", "failed"), ending=None)
FAILED = one_try(("a", "failed"))


def test_without_maxfail_nothing_stops_the_run():
    budget = FailureBudget(None, retries=0)
    budget.count_finished_job(0, job_after(FAILED))
    assert not budget.is_used_up()
    assert budget.maxfail_for(job_after()) is None


def test_the_failures_of_all_jobs_add_up_and_each_counts_once():
    budget = FailureBudget(2, retries=0)
    budget.count_unfinished_job(0, job_after(FAILING))
    budget.count_finished_job(0, job_after(FAILED))
    assert not budget.is_used_up()
    assert budget.maxfail_for(job_after()) == 1
    budget.count_unfinished_job(1, job_after(FAILING))
    assert budget.is_used_up()


def test_a_failure_counts_only_in_the_last_retry():
    budget = FailureBudget(1, retries=1)
    assert budget.maxfail_for(job_after()) is None
    for job in (job_after(FAILING), job_after(FAILED, requeued("retry"))):
        budget.count_unfinished_job(0, job)
        assert not budget.is_used_up()
    budget.count_unfinished_job(0, job_after(FAILED, requeued("retry"), FAILING))
    assert budget.is_used_up()


@pytest.mark.parametrize("cause", ["hardware", "ports"])
def test_a_fault_that_may_bring_a_fresh_start_counts_only_at_the_jobs_end(cause):
    budget = FailureBudget(1, retries=0)
    job = job_after(one_try(("a", "failed"), fault=Fault(cause)))
    budget.count_unfinished_job(0, job)
    assert not budget.is_used_up()
    budget.count_finished_job(0, job)
    assert budget.is_used_up()


def test_a_crash_still_counts_while_the_rest_of_its_file_runs():
    budget = FailureBudget(2, retries=0)
    crash = one_try(("a", "running"), ("b", "waiting"), ending="broken", crashed=True)
    budget.count_unfinished_job(0, job_after(crash, requeued("rest"), one_try(("b", "failed"), ending=None)))
    assert budget.is_used_up()


def test_failures_can_be_taken_back_until_they_have_stopped_the_run():
    budget = FailureBudget(1, retries=0)
    budget.count_unfinished_job(0, job_after(FAILING))
    budget.forget_job(0)
    assert not budget.is_used_up()
    budget.count_unfinished_job(0, job_after(FAILING))
    assert budget.is_used_up()
    budget.forget_job(0)
    assert budget.is_used_up()
