"""The content of `report.html`. tests/e2e/test_page.py tries its script in a browser."""

import re

import pytest

from cardlane import events
from cardlane.report.html import write_html
from cardlane.results.verdict import Verdict
from support.made_up_runs import MadeUpRun, make_retried_run, make_run, plan_job

ROW_NAME = r'<span>([^<]*)[^\n]*\n<div class="track">'
BAR = r'<a class="bar ([\w-]+)"[^>]*left: ([\d.]+)%; width: ([\d.]+)%'


@pytest.fixture
def page_of(tmp_path):
    def write_and_read(*runs):
        write_html(Verdict([run.finish() for run in runs]), tmp_path / "report.html")
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return write_and_read


def test_a_failure_is_shown_as_text_with_all_that_is_known(page_of):
    fault = events.Fault("hardware", "a card failed", "rank 1 raised", output="printed", cure="Reset the card.")
    page = page_of(make_run({"test_it": "failed"}, message="<img src=x>\x00", details="traceback", fault=fault))
    assert page.startswith("<!doctype html>")
    assert "<title>cardlane: FAILED (ascend)</title>" in page
    assert re.findall("<pre>(.*?)</pre>", page) == [
        r"&lt;img src=x&gt;\x00",
        "hardware: a card failed",
        "rank 1 raised",
        "Reset the card.",
        "traceback",
        "printed",
        "cardlane run main -- tests/test_a.py::test_it",
    ]


def test_the_timeline_has_a_row_for_each_card(page_of):
    run = make_run({"test_it": "passed"})
    run.add(events.CardsSeen, (0, 1, 2, 3))
    run.add(events.CardsSetAside, (3,), "too hot")
    page = page_of(run)
    assert [name.strip() for name in re.findall(ROW_NAME, page)] == ["card 0", "card 1", "card 2", "card 3"]
    assert '<small title="too hot">set aside</small>' in page
    # Two of four cards were busy for 10 of 40 seconds.
    assert "utilisation 12%" in page
    assert re.findall(r'%">(\d:\d\d)<', page) == [f"0:{seconds:02}" for seconds in range(0, 41, 5)]


def test_virtual_cards_that_ran_nothing_have_no_row(page_of):
    run = MadeUpRun(plan_job(), backend="virtual")
    run.add(events.CardsSeen, tuple(range(16)))
    run.run_job({"test_it": "passed"})
    page = page_of(run)
    assert re.findall(ROW_NAME, page) == ["card 0", "card 1"]
    assert "The virtual backend runs on the CPU." in page


@pytest.mark.parametrize(
    ("reason", "first_label", "second_label"), [("retry", "failed", "flaky"), ("hardware", "discarded", "passed")]
)
def test_each_attempt_has_a_bar_on_each_of_its_cards(page_of, reason, first_label, second_label):
    bars_of_one_card = [(first_label, "0.000", "25.000"), (second_label, "25.000", "25.000")]
    assert re.findall(BAR, page_of(make_retried_run("passed", reason))) == bars_of_one_card * 2


def test_failed_jobs_come_first_and_are_open(page_of):
    run = MadeUpRun(plan_job("good.py"), plan_job("skipped.py", skip="broken"), plan_job("bad.py"))
    run.run_job({"test_it": "passed"})
    run.run_job({"test_it": "failed"}, job=2)
    jobs = re.findall(r'<details class="job" id="([\w-]+)" data-lane="main"( open)?>', page_of(run))
    assert jobs == [("job-0-2", " open"), ("job-0-0", ""), ("job-0-1", "")]


def test_several_runs_keep_their_own_rows_and_logs(page_of, tmp_path):
    runs = []
    for name in ("first", "second run"):
        run = MadeUpRun(plan_job(), folder=tmp_path / name)
        run.start_job(cards=(0,), host="node1")
        run.finish_job()
        runs.append(run)
    page = page_of(*runs)
    assert re.findall(ROW_NAME, page) == ["first node1 card 0", "second run node1 card 0"]
    assert re.findall('href="([^"]+)">whole log', page) == [
        "./first/logs/test_a%40main.log",
        "./second%20run/logs/test_a%40main.log",
    ]
