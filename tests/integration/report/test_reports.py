"""The reports, and `cardlane report`, which builds them again from the events."""

import html
import json
import re

import pytest

from support.terminal import exit_status, on_terminal
from support.workspace import HOLDING, REPOSITORY

ODD = r"""
import os, pytest
@pytest.mark.parametrize("x", ["</pre><img src=x onerror=alert(1)> [b] | *x* `y`"])
def test_odd(x):
    os.write(1, b"\n::error::one\n\x1b]0;title\x07 \xff <script>alert(2)</script>\n")
    assert False, "<b>\x00\udcff 100%\n\n::error::two\n# heading"
def test_fine(): pass
"""


@pytest.fixture(autouse=True)
def _a_lane(space):
    space.host()
    space.lane()


def test_report_builds_the_same_files_from_the_events_alone(space):
    space.write("tests/test_a.py", ODD)
    last_line = space.run().expect(1).last_line
    before = [space.read(f"out/{name}") for name in ("junit.xml", "report.html")]
    space.write("copy/events.jsonl", space.read("out/events.jsonl"))
    assert space.cardlane("report", "copy").expect(1, "FAILED tests/test_a.py::test_odd").last_line == last_line
    assert [space.read(f"copy/{name}") for name in ("junit.xml", "report.html")] == before
    assert "<img" not in before[1]
    assert not re.search(r"[\x00-\x08\x1b]|https?://", before[1])


def test_github_gets_a_summary_and_annotations_in_which_text_stays_text(space):
    space.write("tests/test_a.py", ODD)
    summary = space.write("summary.md", "an earlier step's\n")
    stdout = space.run(GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=str(summary)).expect(1).stdout
    (command,) = [line for line in stdout.splitlines() if line.strip().startswith("::")]
    assert command.startswith("::error file=tests/test_a.py,line=6,title=cardlane-failed::")
    assert "100%25" in command
    earlier, *blocks = filter(None, summary.read_text().splitlines())
    assert earlier == "an earlier step's"
    assert all(re.fullmatch(r"<(h3|details|table)>.*</\1>", block) for block in blocks)
    assert not re.search(r"<(img|b|script)\b", "".join(blocks))
    assert "\n::error::two\n" in html.unescape(blocks[1]).replace("  ", "")


def test_a_terminal_has_a_live_row_for_each_card(space):
    space.write("tests/test_[b].py", HOLDING)
    space.write("tests/test_c.py", "def test_c(): pass")
    terminal = on_terminal(space, "run")
    terminal.expect(r"card 1.*test_\[b\]\.py \[main\] test_holds.* 1/2 +\d:\d\d (left|over)")
    terminal.expect(r"card 3\S* +-")
    space.write("go", "")
    terminal.expect_exact("PASSED (ascend backend): 3 passed")
    assert exit_status(terminal) == 0


FIRST_RELEASE = (REPOSITORY / "tests/support/events-of-the-first-release.jsonl").read_text()


@pytest.mark.parametrize(
    "record",
    [
        FIRST_RELEASE,
        "\ufeff" + FIRST_RELEASE.replace("\n", "\r\n\r\n"),
        FIRST_RELEASE.replace('{"event": "notice"', '{"event": "later"').replace('"time"', '"more": [], "time"'),
    ],
    ids=["as written", "as saved on Windows", "with what a later release adds"],
)
def test_a_stored_run_opens(space, record):
    space.write("out/events.jsonl", "").write_bytes(record.encode())
    space.cardlane("report", "out").expect(1, "1 passed, 1 failed, 2 errors, 1 skipped")
    assert space.cases()["test_exits"] == ("error", "pytest exited with status 0 before its session was over")


@pytest.mark.parametrize(
    ("record", "fragment"),
    [
        (None, "holds no events.jsonl"),
        ('{"event": "run-st', "holds no whole event"),
        (FIRST_RELEASE.replace('"version": 1', '"version": 2'), "newer cardlane"),
        (FIRST_RELEASE.replace("\n", "\n[1]\n", 1), "events.jsonl:2 is no event"),
        (FIRST_RELEASE.replace('"passed"', '"fine"'), "is no event"),
        (FIRST_RELEASE.replace('"job": 0', '"job": 9'), "never planned"),
        (FIRST_RELEASE * 2, "one `run-started`"),
    ],
    ids=range(7),
)
def test_what_is_no_run_is_exit_2(space, record, fragment):
    space.write("out/events.jsonl" if record else "out/other", record or "")
    space.cardlane("report", "out").expect(2, fragment)


def test_a_record_that_was_cut_anywhere_is_never_green(space, capsys, monkeypatch):
    from cardlane.cli import main

    space.write("tests/test_a.py", "def test_a(): pass\ndef test_b(): pass")
    space.run().expect(0)
    *lines, _, _ = space.read("out/events.jsonl").splitlines(keepends=True)
    assert json.loads(lines[-1])["event"] == "versions-seen"
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    for count in range(1, len(lines) + 1):
        space.write("cut/events.jsonl", "".join(lines[:count]) + lines[0][:30])
        assert main(["report", str(space.root / "cut")]) == 1, capsys.readouterr()
