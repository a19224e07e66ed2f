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


def replay(run, result, live_table=None, mode="quiet"):
    terminal = Terminal(result, Console(), live_table, mode)
    for event in run.events:
        result.add(event)
        terminal.show(event)


@pytest.fixture
def lines_of(capsys):
    def replay_and_read(run, mode="quiet"):
        replay(run, RunResult(run.folder), mode=mode)
        return capsys.readouterr().out.splitlines()

    return replay_and_read


def test_each_step_of_a_run_gets_a_line(lines_of):
    run = MadeUpRun(plan_job("a.py"), plan_job("b.py"))
    run.add(events.Notice, "one\ntwo")
    run.add(events.LaneLeftOut, "big", "Too few cards.")
    run.add(events.LaneBlocked, "data", "No data.")
    run.run_job({"test_it": "failed"}, message="assert 1 == 2\nmore")
    run.add(events.JobOutput, "only for the log\n", 0)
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
        "cardlane: failed: a.py::test_it [main]: assert 1 == 2",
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
    assert lines_of(run, "stream")[3:] == ["  0,1 | half a line", "  0,1 | open", "  node1:2 | other"]


def test_on_github_each_log_is_one_group_whose_text_is_no_command(lines_of):
    run = MadeUpRun(plan_job("a.py", variant="100%0A"), plan_job("b.py"))
    run.add(events.JobOutput, "fetching")
    run.start_job(0)
    run.start_job(1, cards=(2,))
    run.add(events.JobOutput, "a1\n::endgroup", 0)
    run.add(events.JobOutput, "b1\n", 1)
    run.add(events.JobOutput, "::\r::error::a2 ##[endgroup]", 0)
    run.finish_job(0)
    run.finish()
    assert [line for line in lines_of(run, "groups") if not line.startswith("cardlane: ")] == [
        "::group::The output of the prepare command",
        "  | fetching",
        "::endgroup::",
        "::group::The log of a.py (100%250A) [main]",
        "  | a1",
        "  | ::endgroup::",
        "  | ::error::a2 ## [endgroup]",
        "::endgroup::",
        "::group::The log of b.py [main]",
        "  | b1",
        "::endgroup::",
    ]


def test_after_a_long_silence_a_run_says_what_is_running(capsys, monkeypatch):
    run = MadeUpRun(plan_job("a.py"), plan_job("b.py"))
    run.start_job(0)
    run.add(events.TestsCollected, 0, ("a.py::test_x", "a.py::test_y"))
    run.add(events.TestStarted, 0, "a.py::test_x")
    run.start_job(1, cards=(2,))
    monkeypatch.setattr(time, "monotonic", lambda: 0)
    result = RunResult(run.folder)
    terminal = Terminal(result, Console(), None, "quiet")
    for event in run.events:
        result.add(event)
        terminal.show(event)
    capsys.readouterr()

    for now in (30, 61, 90):
        monkeypatch.setattr(time, "monotonic", lambda now=now: now)
        monkeypatch.setattr(time, "time", lambda now=now: now)
        terminal.show(events.JobOutput("", 0))
    assert capsys.readouterr().out.splitlines() == [
        "cardlane: Still running: a.py [main] for 1:01, 0/2 done, in test_x",
        "  | b.py [main] for 1:01",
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
