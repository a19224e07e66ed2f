"""`cardlane report`, which builds the reports again from stored events."""

import shutil
from xml.etree import ElementTree

import pytest

from cardlane import events
from support.in_process import InProcessCardlane
from support.made_up_runs import MadeUpRun, make_run, plan_job
from support.workspace import REPOSITORY

FIRST_RELEASE = (REPOSITORY / "tests/support/events-of-the-first-release.jsonl").read_text()


@pytest.fixture
def cardlane(space, capfd):
    return InProcessCardlane(space, capfd)


@pytest.mark.parametrize(
    "record",
    [
        FIRST_RELEASE,
        "\ufeff" + FIRST_RELEASE.replace("\n", "\r\n\r\n"),
        FIRST_RELEASE.replace('{"event": "notice"', '{"event": "later"').replace('"time"', '"more": [], "time"'),
    ],
    ids=["as written", "as saved on Windows", "with what a later release adds"],
)
def test_a_stored_run_opens(space, cardlane, record):
    space.write("out/events.jsonl", "").write_bytes(record.encode())
    cardlane("report", "out").expect(1, "1 passed, 1 failed, 2 errors, 1 skipped")
    assert space.cases()["test_exits"] == ("error", "pytest exited with status 0 before its session was over")


@pytest.mark.parametrize(
    ("record", "complaint"),
    [
        pytest.param('{"event": "run-st', "has no complete event", id="cut in its first line"),
        pytest.param(FIRST_RELEASE.replace('"version": 1', '"version": 2'), "newer cardlane", id="later version"),
        pytest.param(FIRST_RELEASE.replace("\n", "\n[1]\n", 1), "events.jsonl:2 is not an event", id="other JSON"),
        pytest.param(FIRST_RELEASE.replace('"passed"', '"fine"'), "is not an event", id="unknown outcome"),
        pytest.param(FIRST_RELEASE.replace('"job": 0', '"job": 9'), "never planned", id="unknown job"),
        pytest.param(FIRST_RELEASE * 2, "one `run-started`", id="two runs"),
        pytest.param(FIRST_RELEASE.partition("\n")[2], "one `run-started`", id="no start"),
    ],
)
def test_a_damaged_record_is_exit_2(space, cardlane, record, complaint):
    space.write("out/events.jsonl", record)
    cardlane("report", "out").expect(2, complaint)


@pytest.mark.parametrize(("path", "complaint"), [("out", "has no events.jsonl"), ("out/other", "is not a folder")])
def test_a_path_without_a_run_is_exit_2(space, cardlane, path, complaint):
    space.write("out/other", "")
    cardlane("report", path).expect(2, complaint)


def test_a_record_that_was_cut_anywhere_is_never_green(space, cardlane):
    make_run({"test_a": "passed", "test_b": "passed"}).store(space.root / "out")
    cardlane("report", "out").expect(0)

    # Once the job has finished, its result is complete without the last event.
    *lines, job_finished, _ = space.read("out/events.jsonl").splitlines(keepends=True)
    assert '"job-finished"' in job_finished
    half_a_line = lines[0][:30]
    for count in range(1, len(lines) + 1):
        space.write("cut/events.jsonl", "".join(lines[:count]) + half_a_line)
        cardlane("report", "cut").expect(1)


class TestSeveralFolders:
    @pytest.fixture(autouse=True)
    def _two_shards(self, space):
        for index in (1, 2):
            run = MadeUpRun(plan_job(f"test_{index}.py"), shard=events.Shard(index, 2, "split"))
            run.run_job({"test_it": "passed"})
            run.store(space.root / f"runs/{index}")

    def test_the_output_folder_may_be_among_them_the_second_time(self, space, cardlane):
        for _ in range(2):
            cardlane("report", *(space.root / "runs").iterdir(), "--out", "runs/all").expect(0, "2 passed")

    def test_without_out_the_report_gets_a_new_folder(self, space, cardlane):
        shutil.rmtree(space.root / "runs/2")
        make_run({"test_it": "passed"}).store(space.root / "other")
        cardlane("report", "runs/1", "other").expect(1, "ERROR shard 2/2", "the shard is missing")
        (merged,) = (space.root / ".cardlane/runs").iterdir()
        assert ElementTree.parse(merged / "junit.xml").getroot().get("errors") == "1"

    def test_the_reports_of_another_run_are_not_replaced(self, cardlane):
        cardlane("report", "runs/1", "--out", "runs/2").expect(2, "contains another run")

    def test_the_report_of_another_program_is_not_replaced(self, space, cardlane):
        space.write("out/junit.xml", "<testsuites/>")
        cardlane("report", "runs/1", "runs/2", "--out", "out").expect(2, "is not from a cardlane run")
        assert space.read("out/junit.xml") == "<testsuites/>"

    def test_a_copy_of_a_shard_is_refused(self, space, cardlane):
        shutil.copytree(space.root / "runs/1", space.root / "copy")
        cardlane("report", "runs/1", "copy").expect(2, "are both shard 1/2")
