"""What runs leave behind for later runs: durations and last failures."""

import os

import pytest

from cardlane import events
from cardlane.config import Lane
from cardlane.lanes import Job
from cardlane.store.history import History, read_history, update_history
from support.made_up_runs import FILE, RUN_SECONDS, MadeUpRun, make_run, plan_job

JOB = Job(Lane("main", 2), FILE)


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("CARDLANE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path


def learn_from(root, run):
    update_history(root, run.finish(), [JOB])
    return read_history(root, "ascend")


def make_filtered_run(outcomes):
    run = MadeUpRun(plan_job(), selective=True)
    run.run_job(outcomes)
    return run


def test_a_measured_time_counts_until_the_durations_file_is_newer(root):
    history = learn_from(root, make_run({"test_it": "passed"}))
    assert history.measured(root) == {"main\ntests/test_a.py": 10}
    assert read_history(root, "virtual") == History()

    (root / ".test_durations").touch()
    os.utime(root / ".test_durations", (0, RUN_SECONDS + 1))
    assert history.measured(root) == {}


@pytest.mark.parametrize(
    ("second_run", "still_fails"),
    [
        (make_run({"test_it": "failed"}), True),
        (make_run({"test_it": "passed"}), False),
        (make_run({"test_other": "passed"}), False),
        (make_filtered_run({"test_other": "passed"}), True),
        (MadeUpRun(plan_job()), True),
    ],
    ids=["failed again", "passed", "gone", "filtered out", "never started"],
)
def test_a_failure_is_remembered_until_the_test_passes_or_is_gone(root, second_run, still_fails):
    learn_from(root, make_run({"test_it": "failed"}))
    failed = learn_from(root, second_run).failed["main"].get(FILE, [])
    assert (f"{FILE}::test_it" in failed) is still_fails


def test_a_failure_in_teardown_is_remembered_for_the_whole_file(root):
    run = make_run({"test_it": "error"}, fault=events.Fault("test", in_teardown=True))
    assert learn_from(root, run).failed == {"main": {FILE: [FILE]}}


@pytest.mark.parametrize("text", ["{", '{"seconds": 3}', '{"version": 2, "seconds": {"a": [1, 2]}}'])
def test_a_history_that_cannot_be_read_is_empty(root, text):
    learn_from(root, make_run({"test_it": "passed"}))
    (file,) = (root / "cache/history").iterdir()
    file.write_text(text)
    assert read_history(root, "ascend") == History()
