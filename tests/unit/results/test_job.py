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
def test_a_fresh_start_erases_only_the_failures_that_led_to_it(reason):
    first = one_try(("a", "failed"), ("b", "failed"), ("c", "failed"))
    second = one_try(("a", "passed"), ("b", "passed"), ("c", "skipped"))
    assert labels(first, requeued(reason, "b", "c"), second) == {"a": "passed", "b": "flaky", "c": "failed"}


def test_a_test_that_runs_twice_in_a_retry_must_pass_twice():
    second = one_try(("a", "failed"), ("a", "passed"))
    assert labels(one_try(("a", "failed")), requeued("retry"), second) == {"a": "failed"}


def test_a_test_with_a_new_id_replaces_one_that_never_ran_and_takes_no_failure_back():
    first = one_try(("f::a[1]", "passed"), ("f::b[1]", "failed"), ("f::c[1]", "waiting"))
    second = one_try(("f::a[2]", "passed"), ("f::b[2]", "passed"), ("f::c[2]", "passed"))
    assert labels(first, requeued("retry"), second) == {
        "f::b[1]": "failed",
        "f::a[2]": "passed",
        "f::b[2]": "passed",
        "f::c[2]": "passed",
    }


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
