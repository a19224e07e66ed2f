"""The end of a run: the files that are written, the lines that are printed, and the exit status."""

import pytest

from cardlane import events
from cardlane.report.console import Console
from cardlane.report.summary import report_verdict
from support.made_up_runs import FILE, MadeUpRun, make_retried_run, make_run, plan_job
from support.workspace import Outcome


@pytest.fixture
def summarize(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)

    def conclude_run(run, **ending):
        status = report_verdict(run.judge(**ending), tmp_path, Console())
        return Outcome(status, *capsys.readouterr())

    return conclude_run


def test_a_failure_is_told_with_its_cause_log_cure_and_command(summarize, tmp_path):
    fault = events.Fault("missing-op", "npu_x has no stand-in", "rank 1 raised", cure="Add this line:\nkey = 1")
    run = make_run({"test_it[a b]": "failed"}, message="one\ntwo\nthree\nfour", fault=fault)
    assert summarize(run).expect(1).stdout.splitlines() == [
        "cardlane: FAILED tests/test_a.py::test_it[a b] [main]",
        "  | one",
        "  | two",
        "  | three",
        "  | Cause: missing-op: npu_x has no stand-in.",
        "  | rank 1 raised",
        "  | Log: /runs/one/logs/test_a@main.log",
        "cardlane: Add this line:",
        "  key = 1",
        f"cardlane: Reports and logs are in {tmp_path}.",
        "cardlane: To repeat each failure:",
        "  cardlane run main -- 'tests/test_a.py::test_it[a b]'",
        "cardlane: FAILED (ascend backend): 1 failed in 40 s",
    ]
    assert sorted(file.name for file in tmp_path.iterdir()) == ["junit.xml", "report.html"]


def test_each_traceback_and_the_end_of_its_log_come_before_the_summary(summarize):
    run = MadeUpRun(plan_job())
    run.start_job()
    log = "\n".join(f"printed {number}" for number in range(100))
    for number in range(60):
        run.run_tests({f"test_{number}": "failed"}, details=f"{'x' * 400}\nE {number}", fault=events.Fault("test"))
    run.run_tests({"test_late": "error"}, details=f"{'x' * 400}\nE 7", fault=events.Fault("test", output=log))
    run.finish_job()
    tracebacks, _ = summarize(run).expect(1).stdout.split("===== Summary =====")
    assert tracebacks.count(f"  | {'x' * 400}\n  | E ") == 60
    assert tracebacks.partition("::test_late [main] =====\n")[2].splitlines()[:42] == [
        "cardlane: The traceback is the same as for tests/test_a.py::test_7 [main].",
        "cardlane: The end of its log:",
        *[f"  | printed {number}" for number in range(60, 100)],
    ]


def test_one_test_under_two_variants_is_two_results_in_every_report(summarize, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    run = MadeUpRun(plan_job(variant="fsdp"), plan_job(variant="fsdp2"))
    run.run_job({"test_it": "failed"}, job=0)
    run.run_job({"test_it": "failed"}, job=1)
    printed = summarize(run).expect(1).stdout
    for variant in ("fsdp", "fsdp2"):
        assert f"cardlane: FAILED tests/test_a.py::test_it ({variant}) [main]" in printed
        assert f"cardlane-failed tests/test_a.py::test_it ({variant}) [main]" in printed
        assert f'<testcase name="test_it ({variant})"' in (tmp_path / "junit.xml").read_text()
        assert f"::test_it ({variant})</span>" in (tmp_path / "report.html").read_text()
        assert f"::test_it</code> ({variant}) [main]" in (tmp_path / "summary.md").read_text()


@pytest.mark.parametrize(
    ("command", "path", "repeat"),
    [
        (("torchrun", "-m", "pytest", "{file}"), FILE, f"cardlane run main -- {FILE}::test_it"),
        (("bash", "run.sh", "{file}"), FILE, f"cardlane run main -- {FILE}"),
        (("pytest", "tests"), None, "cardlane run main -- -k test_it"),
        (("make", "test"), None, "cardlane run main"),
    ],
)
def test_a_command_is_repeated_as_narrowly_as_it_allows(summarize, command, path, repeat):
    run = MadeUpRun(plan_job(command=command, path=path))
    run.run_job({"test_it": "failed"})
    summarize(run).expect(1, f"\n  {repeat}\n")


def test_a_failed_command_is_shown_with_its_words_and_its_log(summarize):
    run = MadeUpRun(plan_job("a.sh", command=("bash", "{file}", "{cards}")))
    run.start_job(command=("bash", "a.sh", "2"))
    fault = events.Fault("test", output="\n".join(f"line {number}" for number in range(100)))
    run.add(events.TestFinished, 0, "a.sh", "failed", 1, "the command exited with status 7", "", fault=fault)
    run.finish_job()
    outcome = summarize(run).expect(1, "  | line 0\n", "  | line 99\n", "  | Command: bash a.sh 2\n")
    assert "pytest" not in outcome.stdout.replace("pytest-", "")


def test_a_warning_is_in_the_summary_and_the_reports_once(summarize, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    run = make_run({"test_it": "passed"})
    for text in ("Warning: too few cards", "Warning: too few cards", "Waiting for cards"):
        run.add(events.Notice, text)
    printed = summarize(run).expect(0).stdout
    for text in (printed, (tmp_path / "summary.md").read_text(), (tmp_path / "report.html").read_text()):
        assert (text.count("Warning: too few cards"), text.count("Waiting")) == (1, 0)


def test_a_test_of_a_shipped_suite_is_repeated_by_its_name(summarize):
    run = MadeUpRun(plan_job("cardlane/suites/test_hccl.py", path=None))
    run.run_job({"TestA::test_b[1]": "failed", "TestA::test_b[2]": "failed"})
    assert summarize(run).stdout.count("  cardlane run main -- -k test_b\n") == 1


def test_the_end_of_a_usage_error_is_shown(summarize):
    run = MadeUpRun(plan_job())
    run.start_job()
    run.finish_job(ending="bad-usage", problem="refused", log_tail="usage\nunrecognized: --x\ninifile\nrootdir")
    assert "  | usage" not in summarize(run).expect(2, "  | unrecognized: --x\n").stdout


def test_an_error_of_the_run_is_told_once_and_not_for_each_job(summarize):
    outcome = summarize(MadeUpRun(plan_job("a.py"), plan_job("b.py")), error="No card is free.").expect(3)
    assert outcome.stderr == "cardlane: No card is free.\n"
    assert "No card is free." not in outcome.stdout


@pytest.mark.parametrize(
    ("reason", "note"),
    [
        ("retry", "FLAKY tests/test_a.py::test_it [main] passed on a retry."),
        ("hardware", "tests/test_a.py [main]: It runs again."),
    ],
)
def test_a_second_attempt_is_noted(summarize, reason, note):
    summarize(make_retried_run("passed", reason)).expect(0, note)


def test_all_that_was_replaced_is_named(summarize):
    run = make_run({"test_it": "passed"})
    run.add(events.Substituted, 0, "tiny-model", "Qwen/Qwen3-8B")
    run.add(events.Substituted, 0, "later-kind", "x")
    summarize(run).expect(
        0, "Tiny models with random weights stood in for: Qwen/Qwen3-8B.", "Replaced (later-kind): x."
    )


def test_long_lists_and_long_lines_are_cut(summarize):
    outcomes = {f"test_bad_{number}": "failed" for number in range(52)}
    outcomes |= {f"test_card_{number}": "needs-card" for number in range(203)}
    stdout = summarize(make_run(outcomes, message="x" * 400)).expect(1, "And 2 more.", "And 3 more that need").stdout
    assert stdout.count(f"  | {'x' * 300}\n") == 50
    assert stdout.count("NEEDS-CARD") == 200


@pytest.mark.parametrize(
    ("outcome", "status", "word"), [("passed", 3, "COULD NOT REPORT;"), ("failed", 1, "FAILED (ascend")]
)
def test_a_run_whose_report_cannot_be_written_is_never_green(summarize, tmp_path, outcome, status, word):
    (tmp_path / "junit.xml").mkdir()
    summary = summarize(make_run({"test_it": outcome})).expect(status, "junit.xml could not be written")
    assert summary.last_line.startswith(f"cardlane: {word}")


def test_a_step_summary_that_cannot_be_written_is_only_a_warning(summarize, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "gone/summary.md"))
    summarize(make_run({"test_it": "passed"})).expect(0, "Warning: the step summary could not be written")
