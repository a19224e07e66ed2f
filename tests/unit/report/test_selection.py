"""What every report says about `--since`, about a list that mixes kinds of tests, and about labels."""

from xml.etree import ElementTree

import pytest

from cardlane import events
from support.in_process import InProcessCardlane
from support.made_up_runs import MadeUpRun, plan_job

REASON = "it ran pkg/a.py::<load>, which has changed"
UNAFFECTED = (events.UnaffectedJob("main", "tests/test_u.py", 2), events.UnaffectedJob("big", "tests/test_v.py", 4))


@pytest.fixture
def cardlane(space, capfd):
    return InProcessCardlane(space, capfd)


@pytest.fixture
def report(space, cardlane):
    """Store some runs, and merge them into the folder `out`."""

    def store_and_report(*runs):
        for number, run in enumerate(runs):
            run.store(space.root / f"runs/{number}")
        folders = sorted((space.root / "runs").iterdir())
        return cardlane("report", *folders, "--out", "out", GITHUB_STEP_SUMMARY=str(space.root / "summary"))

    return store_and_report


def run_one_job(target="tests/test_a.py", outcome="passed", **fields):
    run = MadeUpRun(plan_job(target, chosen_because=REASON), **fields)
    run.run_job({"test_it": outcome})
    return run


def test_every_report_has_the_reasons_and_all_that_was_left_out(space, report):
    run = run_one_job(since="main", unaffected=UNAFFECTED, left_to_unit=("ut/test_x.py",), stale_entries=("<gone>.py",))
    outcome = report(run).expect(0, f"CHOSEN tests/test_a.py [main]: {REASON}", "tests/test_v.py [big]", "<gone>.py")
    assert outcome.last_line.endswith(": 1 passed in 40 s; 2 unaffected jobs not run; 1 left to unit; 1 stale path")

    assert space.properties()["chosen-because"] == REASON
    kinds = [element.get("type") for element in space.junit().iter("skipped")]
    assert kinds == ["unaffected", "unaffected", "left-to-unit", "stale"]
    assert space.junit().get("skipped") == "4"
    for page in (space.read("summary"), space.read("out/report.html")):
        for text in ("pkg/a.py::&lt;load&gt;", "tests/test_v.py [big]", "ut/test_x.py", "&lt;gone&gt;.py"):
            assert text in page


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"since": "main", "unaffected": UNAFFECTED}, 0, "the change since main affects no job; 2 unaffected jobs"),
        ({"since": "main"}, 0, "the change since main affects no job"),
        ({"left_to_unit": ("ut",)}, 0, "the list has unit tests, and names no job; 1 left to unit"),
        ({"left_to_unit": ("ut",), "stale_entries": ("gone",)}, 0, "1 left to unit; 1 stale path"),
        ({"stale_entries": ("gone",)}, 4, "NO TEST RAN"),
        ({"stale_entries": ("gone",), "since": "main"}, 4, "NO TEST RAN"),
        ({"stale_entries": ("gone",), "shard": events.Shard(1, 1, "split")}, 4, "NO TEST RAN"),
    ],
)
def test_a_run_without_jobs_says_why_and_never_that_tests_passed(space, report, fields, status, words):
    outcome = report(MadeUpRun(**fields)).expect(status, words)
    assert "passed" not in outcome.last_line.lower()
    assert "PASSED" not in space.read("summary")


@pytest.mark.parametrize(("unaffected", "status"), [(UNAFFECTED, 0), (UNAFFECTED[1:], 4)])
@pytest.mark.parametrize("fields", [{"skip": "broken"}, {"needs_card": {"tests/test_a.py": "weights"}}])
def test_a_lane_may_run_no_test_if_it_has_unaffected_jobs(report, fields, unaffected, status):
    outcome = report(MadeUpRun(plan_job(**fields), since="main", unaffected=unaffected)).expect(status)
    assert "PASSED" not in outcome.last_line


def test_shards_count_an_unaffected_job_once_for_each_label(report):
    runs = []
    for label in ("old", "new"):
        for index in (1, 2):
            shard = events.Shard(index, 2, "split")
            runs.append(run_one_job(f"test_{index}.py", shard=shard, label=label, since="main", unaffected=UNAFFECTED))
    report(*runs).expect(0, "4 passed in 40 s; labels old, new; 4 unaffected jobs not run")


@pytest.mark.parametrize(("fields", "count"), [({}, 1), ({"label": "other"}, 2), ({"backend": "virtual"}, 2)])
def test_a_job_that_another_folder_ran_is_not_unaffected(report, fields, count):
    runs = [run_one_job(since="main", unaffected=UNAFFECTED), run_one_job("tests/test_u.py", **fields)]
    report(*runs).expect(0, f"; {count} unaffected job")


def test_labels_keep_the_same_test_apart_in_every_report(space, report):
    runs = [run_one_job(label="<old>"), run_one_job(outcome="failed", label="new")]
    report(*runs).expect(1, "FAILED tests/test_a.py::test_it [main, new]")
    assert space.outcomes() == {"test_it [<old>]": "passed", "test_it [new]": "failure"}
    suites = [suite.get("name") for suite in ElementTree.parse(space.root / "out/junit.xml").iter("testsuite")]
    assert suites == ["main: tests/test_a.py [<old>]", "main: tests/test_a.py [new]"]
    assert "main, &lt;old&gt;" in space.read("summary")
    assert "main, &lt;old&gt;" in space.read("out/report.html")


def test_a_shard_of_one_label_does_not_stand_in_for_that_of_another(report):
    runs = [run_one_job(shard=events.Shard(index, 2, "split"), label=f"v{index}") for index in (1, 2)]
    report(*runs).expect(1, "ERROR shard 2/2 [main, v1]", "ERROR shard 1/2 [main, v2]")


def test_a_lane_must_run_a_test_under_each_label(report):
    runs = [run_one_job(label="old"), run_one_job(outcome="skipped", label="new")]
    report(*runs).expect(4, "lane main ran no test [new]")


@pytest.mark.parametrize("label", ["a\nb", "x" * 101])
def test_a_label_is_one_short_line(cardlane, label):
    cardlane("run", "--label", label).expect(2, "a label is one line")


class TestPlannedRows:
    """The folder of a plan has no label, and lists the rows of its matrix."""

    ROWS = tuple(
        events.PlannedRow(f"{label}-{index}", "main", events.Shard(index, 2, "split"), label)
        for label in ("old", "new")
        for index in (1, 2)
    )

    def run_rows(self, rows, **fields):
        return [run_one_job(f"test_{row.shard.index}.py", shard=row.shard, label=row.label, **fields) for row in rows]

    def test_all_rows_make_one_whole(self, report):
        report(MadeUpRun(rows=self.ROWS), *self.run_rows(self.ROWS)).expect(0, "4 passed")

    def test_each_lost_row_is_one_error(self, report):
        outcome = report(MadeUpRun(rows=self.ROWS), *self.run_rows(self.ROWS[:1]))
        outcome.expect(1, "1 passed, 3 errors", "ERROR row old-2 [main, old]", "ERROR row new-1 [main, new]")

    def test_what_the_plan_left_out_counts_for_the_label_of_each_row(self, report):
        plan = MadeUpRun(rows=self.ROWS, since="main", unaffected=UNAFFECTED)
        rows = self.run_rows(self.ROWS, since="main", unaffected=UNAFFECTED[:1])
        report(plan, *rows).expect(0, "4 unaffected jobs", "tests/test_v.py [big, new]")
