"""Whether a job runs again after a try, and how."""

import pytest

from cardlane.config import Lane
from cardlane.events import Fault
from cardlane.lanes import Job
from cardlane.scheduling.needs import Need
from cardlane.scheduling.queue import QueuedJob
from cardlane.scheduling.retry_policy import decide_next_try
from support.run_events import FILE, job_after, one_try, requeued

SHARED = Need(2)
EXCLUSIVE = Need(2, alone=True, first_ids=True)
MEMORY_FAULT = Fault("hardware", "memory fault")
PORT_CLASH = Fault("ports", "a port is in use")
FAILURE = one_try(("a", "failed"))


def decide(*event_lists, need=SHARED, retries=0, can_serve=lambda need: True):
    queued = QueuedJob(0, Job(Lane("main", 2), FILE), need, seconds=1, tests=("of the last try",))
    return decide_next_try(queued, job_after(*event_lists), retries, can_serve)


def test_a_pass_is_final():
    assert decide(one_try(("a", "passed")), retries=3) is None


def test_a_failure_is_final_without_retries():
    assert decide(FAILURE) is None


@pytest.mark.parametrize("ending", ["bad-usage", "interrupted", "stopped"])
def test_a_try_that_says_nothing_about_its_tests_gets_no_retry(ending):
    assert decide(one_try(("a", "failed"), ending=ending), retries=1) is None


def test_a_job_that_left_its_lease_runs_whole_on_the_first_ids():
    stopped = one_try(("a", "running"), ending="stopped", outside_lease="set other ids")
    next_try = decide(stopped)
    assert (next_try.reason, next_try.queued.need, next_try.queued.tests) == ("exclusive", EXCLUSIVE, ())
    assert next_try.text.endswith('[tool.cardlane.lanes.main]: exclusive = ["tests/test_a.py"]')
    assert decide(stopped, need=EXCLUSIVE) is None


def test_a_port_clash_runs_alone_once_and_on_any_ids_if_the_first_are_not_ours():
    clash = one_try(("a", "failed"), fault=PORT_CLASH)
    assert decide(clash).queued.need == EXCLUSIVE
    on_any_ids = decide(clash, can_serve=lambda need: not need.first_ids).queued.need
    assert on_any_ids == Need(2, alone=True)
    assert decide(clash, need=on_any_ids) is None


def test_a_hardware_fault_moves_a_job_once_and_only_if_there_are_cards():
    faulty = one_try(("a", "failed"), fault=MEMORY_FAULT)
    next_try = decide(faulty)
    assert (next_try.reason, next_try.queued.tests) == ("hardware", ())
    assert "(memory fault) on cards 0,1" in next_try.text
    assert decide(faulty, requeued("hardware"), faulty) is None
    assert decide(faulty, retries=1, can_serve=lambda need: False) is None


def test_the_rest_of_a_file_runs_after_a_crash_and_not_after_a_timeout():
    tests = [("a", "passed"), ("b", "running"), ("c", "waiting")]
    next_try = decide(one_try(*tests, ending="broken", crashed=True))
    assert (next_try.reason, next_try.queued.tests) == ("rest", ("c",))
    assert decide(one_try(*tests, ending="broken")) is None


def test_a_retry_takes_what_failed_before_and_after_a_crash_and_what_never_ran():
    crash = one_try(("a", "running"), ("b", "waiting"), ("c", "waiting"), ending="broken", crashed=True)
    next_try = decide(crash, requeued("rest"), one_try(("b", "failed"), ("c", "waiting")), retries=1)
    assert (next_try.reason, next_try.queued.tests) == ("retry", ("a", "b", "c"))


@pytest.mark.parametrize(
    "last_try",
    [one_try((FILE, "error")), one_try(("a", "error"), fault=Fault("test", in_teardown=True))],
    ids=["import", "teardown"],
)
def test_a_retry_takes_the_whole_file_if_no_single_test_would_fail_again(last_try):
    assert decide(last_try, retries=1).queued.tests == ()


def test_retries_are_counted_and_a_fresh_start_gives_them_back():
    retried = [FAILURE, requeued("retry"), FAILURE]
    assert decide(*retried, retries=2).text == "What failed runs again: retry 2 of 2."
    assert decide(*retried, retries=1) is None
    assert decide(*retried, requeued("exclusive"), FAILURE, retries=1).text.endswith("retry 1 of 1.")
