"""What the tries of a job add up to."""

import pytest

from support.run_events import FILE, job_after, one_try, requeued


def labels(*event_lists):
    return {case.test: case.label for case in job_after(*event_lists).cases}


@pytest.mark.parametrize(("on_retry", "label"), [("passed", "flaky"), ("failed", "failed"), ("skipped", "failed")])
def test_only_a_pass_takes_a_failure_back(on_retry, label):
    first = one_try(("a", "passed"), ("b", "failed"))
    assert labels(first, requeued("retry"), one_try(("b", on_retry))) == {"a": "passed", "b": label}


def test_a_failed_import_goes_to_the_first_test_that_passes_on_retry():
    second = one_try(("a", "passed"), ("b", "passed"))
    assert labels(one_try((FILE, "error")), requeued("retry"), second) == {"a": "flaky", "b": "passed"}


@pytest.mark.parametrize("reason", ["exclusive", "hardware", "lost"])
def test_a_fresh_start_leaves_the_earlier_try_out(reason):
    assert labels(one_try(("a", "failed")), requeued(reason), one_try(("a", "passed"))) == {"a": "passed"}


@pytest.mark.parametrize(
    ("ending", "label", "is_failure"),
    [("broken", "error", True), ("interrupted", "error", False), ("stopped", "skipped", False)],
)
def test_every_unfinished_test_gets_a_result(ending, label, is_failure):
    job = job_after(one_try(("a", "running"), ("b", "waiting"), ending=ending))
    assert [(case.test, case.label) for case in job.cases] == [("a", label), ("b", label)]
    assert job.has_failure == is_failure


def test_the_rest_of_a_file_replaces_the_tests_that_never_ran():
    crash = one_try(("a", "running"), ("b", "waiting"), ending="broken", crashed=True)
    assert labels(crash, requeued("rest"), one_try(("b", "passed"))) == {"a": "error", "b": "passed"}
