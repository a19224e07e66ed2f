"""`--store-durations`: which times reach `.test_durations`, and under which keys."""

import json

import pytest

from cardlane import events
from cardlane.config import Lane, Project, Variant
from cardlane.lanes import Job
from cardlane.lanes.durations import estimates, read_durations
from cardlane.store.durations import store_durations
from support.in_process import InProcessCardlane
from support.made_up_runs import FILE, MadeUpRun, make_retried_run, make_run, plan_job

TEST = f"{FILE}::test_it"


def store(root, *runs, lanes=(), lets_virtual_replace=False):
    project = Project(root, {name: Lane(name, 2, paths=("tests",)) for name in lanes})
    return store_durations(project, [run.finish() for run in runs], lets_virtual_replace=lets_virtual_replace)


def run_for(seconds, job=None, **fields):
    """Return a run whose one job takes this long, with a test that takes half of that."""
    run = MadeUpRun(job or plan_job(), **fields)
    run.start_job()
    run.run_tests({"test_it": "passed"}, seconds=seconds / 2)
    run.add(events.JobFinished, 0, "finished", seconds)
    return run


def test_durations_are_stored_for_each_test_and_for_the_file(tmp_path):
    (tmp_path / ".test_durations").write_text('{"other.py": 3}')
    assert store(tmp_path, make_run({"test_it": "passed", "test_not": "skipped"})).stored == 1
    assert json.loads((tmp_path / ".test_durations").read_text()) == {"other.py": 3, FILE: 10, TEST: 1.5}


def carry_over(remaining):
    run = MadeUpRun(plan_job())
    run.add(events.JobCarriedOver, 0, (events.CarriedTest(TEST, "passed", 4),), remaining, 8, "a2")
    if remaining:
        run.run_job({"test_other": "passed"})
    return run


@pytest.mark.parametrize(
    "run",
    [
        make_run({"test_a": "passed", "test_b": "failed"}),
        make_run({"test_it": "skipped"}),
        make_retried_run("passed"),
        run_for(10, selective=True),
        MadeUpRun(plan_job()),
        carry_over((f"{FILE}::test_other",)),
        run_for(10, plan_job(cards=0)),
    ],
    ids=["failed", "skipped", "flaky", "filtered", "never started", "carried over in part", "unit tests"],
)
def test_a_job_that_did_not_run_cleanly_gives_no_duration(tmp_path, run):
    assert store(tmp_path, run).stored == 0
    assert not (tmp_path / ".test_durations").exists()


def test_the_time_at_a_debuggers_prompt_is_no_duration(tmp_path):
    result = run_for(10).finish(was_debugged=True)
    assert store_durations(Project(tmp_path), [result], lets_virtual_replace=False).stored == 0


def test_a_job_that_was_carried_over_whole_has_its_earlier_time(tmp_path):
    store(tmp_path, carry_over(()))
    assert read_durations(tmp_path) == {FILE: 8, TEST: 4}


def test_a_part_of_a_file_gives_no_time_for_the_file(tmp_path):
    store(tmp_path, run_for(10, plan_job(runs_whole_file=False)))
    assert read_durations(tmp_path) == {TEST: 5}


def test_each_lane_and_variant_has_its_own_time_also_if_they_are_stored_one_by_one(tmp_path):
    lanes = ("a2", "310p")
    store(tmp_path, run_for(10, plan_job(lane="a2")), lanes=lanes)
    store(tmp_path, run_for(30, plan_job(lane="310p")), run_for(70, plan_job(lane="a2", variant="big")), lanes=lanes)
    jobs = [Job(Lane(name, 2), FILE) for name in lanes]
    jobs += [Job(Lane("a2", 2), FILE, variant=Variant(name)) for name in ("big", "new")]
    durations = read_durations(tmp_path)
    assert estimates(jobs, durations, {}) == [10, 30, 70, 10]
    assert durations[TEST] == 15


@pytest.mark.parametrize(("lets_virtual_replace", "seconds"), [(False, 10), (True, 90)])
def test_a_virtual_time_replaces_no_other_unless_it_may(tmp_path, lets_virtual_replace, seconds):
    store(tmp_path, run_for(10))
    outcome = store(tmp_path, run_for(90, backend="virtual"), lets_virtual_replace=lets_virtual_replace)
    assert outcome.virtual_over_known == 1
    assert read_durations(tmp_path)[FILE] == seconds


def test_report_merges_labels_and_lets_virtual_times_fill_only_gaps(space, capfd):
    space.lane()
    space.write(".test_durations", '[["tests/test_old.py::test_it", 3]]')
    runs = [run_for(20, label="old"), run_for(10, label="new"), run_for(90, backend="virtual")]
    runs += [run_for(90, plan_job(f"tests/test_{name}.py"), backend="virtual") for name in ("old", "new")]
    for number, run in enumerate(runs):
        run.store(space.root / f"runs/{number}")
    outcome = InProcessCardlane(space, capfd)("report", *(space.root / "runs").iterdir(), "--store-durations")
    outcome.expect(0, "Stored the durations of 3 of 5 jobs", "The times of 2 jobs on the virtual backend are not")
    new = {"tests/test_new.py": 90, "tests/test_new.py::test_it": 45}
    assert read_durations(space.root) == {FILE: 20, TEST: 10, "tests/test_old.py::test_it": 3, **new}
