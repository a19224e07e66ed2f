"""The reports of real runs. tests/unit/report tests their content with events that are built by hand."""

import html
import re

import pytest

from support.in_process import InProcessCardlane
from support.terminal import exit_status, on_terminal
from support.workspace import HOLDING

# Its name, output and message have markup, control characters, invalid bytes and commands to GitHub Actions.
ODD_TEST = r"""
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


def test_a_tests_text_stays_text_in_every_report_and_the_events_alone_rebuild_them(space, capfd):
    space.write("tests/test_a.py", ODD_TEST)
    step_summary = space.write("summary.md", "an earlier step's\n")
    run = space.run(GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=str(step_summary)).expect(1)

    group, end_of_group, annotation = [line for line in run.stdout.splitlines() if line.strip().startswith("::")]
    assert (group, end_of_group) == ("::group::The log of tests/test_a.py [main]", "::endgroup::")
    assert annotation.startswith("::error file=tests/test_a.py,line=6,title=cardlane-failed::")
    assert "100%25" in annotation

    earlier, *blocks = [line for line in step_summary.read_text(encoding="utf-8").splitlines() if line]
    assert earlier == "an earlier step's"
    assert all(re.fullmatch(r"<(h3|details|table)>.*</\1>", block) for block in blocks)
    assert not re.search(r"<(img|b|script)\b", "".join(blocks))
    assert "\n::error::two\n" in html.unescape(blocks[1]).replace("  ", "")

    page = space.read("out/report.html")
    assert "<img" not in page
    assert not re.search(r"[\x00-\x08\x1b]|https?://", page)

    space.write("copy/events.jsonl", space.read("out/events.jsonl"))
    report = InProcessCardlane(space, capfd)("report", "copy").expect(1, "FAILED tests/test_a.py::test_odd")
    assert report.last_line == run.last_line
    assert space.read("copy/junit.xml") == space.read("out/junit.xml")
    assert space.read("copy/report.html") == page


def test_a_terminal_has_a_live_row_for_each_card(space):
    space.write("tests/test_[b].py", HOLDING)
    space.write("tests/test_c.py", "def test_c(): pass")
    terminal = on_terminal(space, "run")
    terminal.expect(r"card 1.*test_\[b\]\.py \[main\] test_holds.* 1/2 +\d:\d\d (left|over)")
    terminal.expect(r"card 3\S* +-")
    space.write("go", "")
    terminal.expect_exact("PASSED (ascend backend): 3 passed")
    assert exit_status(terminal) == 0
