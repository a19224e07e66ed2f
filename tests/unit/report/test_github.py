"""The annotations and the step summary for GitHub Actions."""

import pytest

from cardlane import events
from cardlane.findings import Finding
from cardlane.report.github import append_step_summary, list_annotations
from support.made_up_runs import FILE, MadeUpRun, make_retried_run, make_run, plan_job


@pytest.fixture
def summary_of(tmp_path):
    def write_and_read(verdict):
        append_step_summary(verdict, tmp_path / "summary.md")
        return (tmp_path / "summary.md").read_text(encoding="utf-8")

    return write_and_read


def test_a_failure_is_annotated_at_its_line_with_its_cause_and_cure():
    fault = events.Fault("missing-op", "npu_x has no stand-in", cure="Set it aside.")
    verdict = make_run({"test_it": "failed"}, message="boom", line=7, fault=fault).judge()
    message = "tests/test_a.py::test_it [main] (missing-op: npu_x has no stand-in): boom\nSet it aside."
    assert list_annotations(verdict) == [Finding("cardlane-failed", "error", FILE, 7, message)]


def test_a_flaky_test_is_a_warning():
    message = "tests/test_a.py::test_it [main] passed on a retry"
    annotations = list_annotations(make_retried_run("passed").judge())
    assert annotations == [Finding("cardlane-flaky", "warning", FILE, 1, message)]


def test_there_are_no_more_annotations_than_github_shows():
    verdict = make_run({f"test_{number}": "failed" for number in range(60)}).judge()
    annotations = list_annotations(verdict)
    assert len(annotations) == 10
    assert annotations[-1].message.endswith("(GitHub shows only 10; see report.html for 50 more errors.)")


def test_the_summary_has_the_verdict_each_failure_and_a_row_for_each_job(summary_of):
    run = make_run({"test_it": "failed"}, message="a < b\n# heading", fault=events.Fault("test", evidence="rank 1"))
    heading, failure, table = summary_of(run.judge()).strip().split("\n\n")
    assert heading == "<h3>cardlane: FAILED (ascend backend): 1 failed in 40 s</h3>"
    assert failure == (
        "<details><summary>FAILED <code>tests/test_a.py::test_it</code> [main] test</summary>"
        "<pre>a &lt; b&#10;# heading</pre><pre>rank 1</pre>"
        "<pre>cardlane run main -- tests/test_a.py::test_it</pre></details>"
    )
    assert table == (
        "<table><tr><th>lane</th><th>file</th><th>cards</th><th>seconds</th><th>result</th></tr>"
        "<tr><td><code>main</code></td><td><code>tests/test_a.py</code></td><td><code>0,1</code></td>"
        "<td><code>10</code></td><td><code>1 failed.</code></td></tr></table>"
    )


def test_the_summary_names_all_that_was_set_aside_or_replaced(summary_of):
    run = MadeUpRun(plan_job(), plan_job("b.py", needs_card={"b.py": "real weights"}))
    run.add(events.CardsSetAside, (3,), "too hot")
    run.add(events.Substituted, 0, "tiny-model", "Qwen/Qwen3-8B")
    run.run_job({"test_it": "passed"})
    summary = summary_of(run.judge(error="The disk is full."))
    for text in ("too hot", "Qwen/Qwen3-8B", "The disk is full.", "<th>needs a card</th>", "real weights"):
        assert text in summary


def test_the_summaries_of_a_steps_runs_stay_within_githubs_limit(summary_of):
    outcomes = {f"test_{number}": "failed" for number in range(100)}
    verdict = make_run(outcomes, message="卡" * 5000).judge()
    summary_of(verdict)
    summary = summary_of(verdict)
    assert len(summary.encode()) < 1 << 20
    assert summary.endswith("<p>The rest is in report.html.</p>\n")
