"""The lines and the live rows that a run shows while it goes on."""

import io
import re
import sys
import time

import pytest
import rich.console

from cardlane import events
from cardlane.report.console import Console
from cardlane.report.live_table import LiveTable
from cardlane.report.terminal import Terminal
from cardlane.results.run import RunResult
from support.made_up_runs import MadeUpRun, plan_job


def replay(run, result, live_table=None):
    terminal = Terminal(result, Console(), live_table)
    for event in run.events:
        result.add(event)
        terminal.show(event)


@pytest.fixture
def lines_of(capsys):
    def replay_and_read(run):
        replay(run, RunResult(run.folder))
        return capsys.readouterr().out.splitlines()

    return replay_and_read


def test_each_step_of_a_run_gets_a_line(lines_of):
    run = MadeUpRun(plan_job("a.py"), plan_job("b.py"))
    run.add(events.Notice, "one\ntwo")
    run.add(events.LaneLeftOut, "big", "Too few cards.")
    run.add(events.LaneBlocked, "data", "No data.")
    run.run_job({"test_it": "failed"})
    run.add(events.JobRequeued, 0, "exclusive", "It runs again.")
    run.start_job(exclusive=True)
    run.finish_job(ending="stopped")
    run.add(events.JobBlocked, 1, "No card is left.")
    assert lines_of(run) == [
        "cardlane: Running main on the ascend backend.",
        "cardlane: one",
        "  | two",
        "cardlane: Leaving out lane big. Too few cards.",
        "cardlane: Lane data can't run. No data.",
        "cardlane: a.py [main] starts on cards 0,1.",
        "cardlane: a.py [main]: 1 failed in 10 s.",
        "cardlane: a.py [main]: It runs again.",
        "cardlane: a.py [main] starts on cards 0,1, alone on the host.",
        "cardlane: a.py [main] was stopped.",
        "cardlane: b.py [main] can't run. No card is left.",
    ]


def test_the_output_of_several_jobs_is_marked_with_their_cards(lines_of):
    run = MadeUpRun(plan_job("a.py"), plan_job("b.py"))
    run.start_job(0)
    run.start_job(1, cards=(2,), host="node1")
    run.add(events.JobOutput, "half a ", 0)
    run.add(events.JobOutput, "line\nopen", 0)
    run.add(events.JobOutput, "other\n", 1)
    assert lines_of(run)[3:] == ["  0,1 | half a line", "  0,1 | open", "  node1:2 | other"]


def test_a_job_that_printed_too_much_still_shows_its_outcomes(lines_of):
    run = MadeUpRun(plan_job("a.py"))
    run.start_job()
    run.run_tests({"test_early": "passed"})
    run.add(events.JobOutput, "much", 0, is_last=True)
    run.run_tests({"test_late": "passed"})
    assert lines_of(run)[2:] == [
        "  | much",
        "cardlane: The rest of this job's output goes to its log alone.",
        "cardlane: passed: a.py::test_late",
    ]


@pytest.mark.parametrize("pieces", [["##[error]"], ["#", "#[error]"], ["##", "[error]"], ["#", "#", "[error]"]])
def test_output_is_never_a_command_to_github(capsys, pieces):
    console = Console()
    for piece in ["::error::x\n", *pieces]:
        console.relay(piece, "  | ")
    assert capsys.readouterr().out == "  | ::error::x\n  | ## [error]"


def test_a_closed_pipe_does_not_end_the_run(monkeypatch):
    class ClosedPipe:
        writes = 0

        def write(self, text):
            self.writes += 1
            raise BrokenPipeError

    pipe = ClosedPipe()
    monkeypatch.setattr(sys, "stdout", pipe)
    console = Console()
    console.say("one")
    console.say("two")
    assert pipe.writes == 1


def test_the_live_table_has_a_row_for_each_card_and_one_for_the_run(monkeypatch):
    screen = io.StringIO()
    terminal = rich.console.Console(file=screen, force_terminal=True, color_system=None, width=100, _environ={})
    monkeypatch.setattr("rich.live.get_console", lambda: terminal)
    monkeypatch.setattr(time, "time", lambda: 30)

    run = MadeUpRun(plan_job("t/a.py"), plan_job("t/b.py", seconds=15), plan_job("t/c.py", seconds=80))
    run.add(events.CardsSeen, (0, 1, 2, 3))
    run.add(events.CardsSetAside, (3,), "too hot")
    run.run_job({"test_it": "passed"})
    run.add(events.Forecast, 90)
    run.start_job(1, cards=(1,))
    run.add(events.TestsCollected, 1, ("t/b.py::test_x", "t/b.py::test_y"))
    run.add(events.TestStarted, 1, "t/b.py::test_x")
    run.start_job(2, cards=(2,))
    result = RunResult(run.folder)
    live_table = LiveTable(result)
    try:
        replay(run, result, live_table)
    finally:
        live_table.close()

    last_frame = "card 0" + screen.getvalue().rpartition("card 0")[2]
    rows = [re.sub(r"[\s━╸╺]+", " ", row).strip() for row in last_frame.splitlines()[:5]]
    assert rows == [
        "card 0 -",
        "card 1 b.py [main] test_x 0/2 0:05 over",
        "card 2 c.py [main] starting 1:00 left",
        "card 3 set aside",
        "run jobs 1/3 1:10 left",
    ]
