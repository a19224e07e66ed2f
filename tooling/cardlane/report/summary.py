"""End a run or `cardlane report`: write the report files, then print the tracebacks and the summary."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from cardlane.errors import Status
from cardlane.events import HTML_FILE, JUNIT_FILE
from cardlane.findings import default_format, print_findings
from cardlane.report import wording
from cardlane.report.console import Console
from cardlane.report.github import append_step_summary, list_annotations
from cardlane.report.html import write_html
from cardlane.report.junit import write_junit
from cardlane.report.selection import print_omissions
from cardlane.report.tracebacks import print_tracebacks
from cardlane.results.verdict import Failure, Verdict

MAX_FAILURES = 50
MAX_NOTES = 50
MAX_NEEDING_A_CARD = 200
MAX_MESSAGE_LINES = 3
MAX_LINE_LENGTH = 300
# pytest ends a usage error with its cause, its settings file and its root.
USAGE_ERROR_LINES = 3
TRACEBACK_START = "Traceback (most recent call last):"


def report_verdict(verdict: Verdict, folder: Path, console: Console) -> int:
    """Write every report into the folder, print the summary, and return the exit status."""
    write_errors = _write_files(verdict, folder)
    console.end_line()
    _report_to_github(verdict, console)

    failures = [failure for failure in verdict.failures() if _has_own_reason(failure)]
    print_tracebacks(failures, console)
    print_omissions(verdict, console)
    _print_needing_a_card(verdict, console)
    for sentence in wording.describe_substitutions(verdict.jobs):
        console.say(sentence)
    _print_failures(failures, console)
    for note in itertools.islice(_list_notes(verdict), MAX_NOTES):
        console.say(note)
    _print_warnings(verdict, console)
    run_errors = [run.error for run in verdict.runs if run.error]
    for error in run_errors + write_errors:
        console.say(error, to_stderr=True)
    console.say(f"Reports and logs are in {folder}.")
    _print_repeat_commands(failures, console)

    status = verdict.status
    last_line = wording.format_last_line(verdict)
    if write_errors and status in (Status.PASSED, Status.NOTHING_RAN):
        console.say(f"COULD NOT REPORT; the tests' verdict was {last_line}")
        return Status.ENVIRONMENT
    console.say(last_line)
    return status


def _write_files(verdict: Verdict, folder: Path) -> list[str]:
    """Write the report files, and return a message for each one that couldn't be written."""
    errors = []
    for name, write in {JUNIT_FILE: write_junit, HTML_FILE: write_html}.items():
        file = folder / name
        try:
            write(verdict, file)
        except OSError as error:
            # Half a report could be taken for a whole one.
            with contextlib.suppress(OSError):
                file.unlink()
            errors.append(f"{file} could not be written: {error.strerror}.")
    return errors


def _report_to_github(verdict: Verdict, console: Console) -> None:
    """Add the step summary and the annotations, if this is GitHub Actions. A failure here changes no verdict."""
    summary_file = os.environ.get("GITHUB_STEP_SUMMARY")
    if summary_file:
        try:
            append_step_summary(verdict, Path(summary_file))
        except OSError as error:
            console.say(f"Warning: the step summary could not be written: {error}", to_stderr=True)
    if default_format() == "github":
        with contextlib.suppress(OSError):
            print_findings(list_annotations(verdict))


def _print_needing_a_card(verdict: Verdict, console: Console) -> None:
    set_aside = verdict.needing_a_card()
    for job, case in set_aside[:MAX_NEEDING_A_CARD]:
        console.say(f"NEEDS-CARD {wording.format_test_title(job, case)}: {case.message}")
    if len(set_aside) > MAX_NEEDING_A_CARD:
        console.say(f"And {len(set_aside) - MAX_NEEDING_A_CARD} more that need a card. {HTML_FILE} lists them all.")


def _has_own_reason(failure: Failure) -> bool:
    """Return False for a job that the run's own error kept from starting. That error is printed once, for all."""
    return bool(failure.job.tries or failure.case.counts or failure.job.blocked)


def _print_failures(failures: Sequence[Failure], console: Console) -> None:
    for failure in failures[:MAX_FAILURES]:
        console.say(_describe_failure(failure))
        fault = failure.case.fault
        if fault and fault.cure:
            advice, _, config_line = fault.cure.partition("\n")
            console.say(advice)
            if config_line:
                console.command(config_line)
    if len(failures) > MAX_FAILURES:
        console.say(f"And {len(failures) - MAX_FAILURES} more.")


def _describe_failure(failure: Failure) -> str:
    run, job, case = failure
    # The message of a failed rank goes on with its traceback, which has been printed whole.
    headline, _, _ = case.message.partition(f"\n{TRACEBACK_START}")
    details = headline.strip().splitlines()[:MAX_MESSAGE_LINES]
    if case.fault:
        details.append(f"Cause: {wording.format_cause(case)}.")
        evidence = case.fault.evidence.splitlines()
        if not _is_in_traceback(evidence, case.details):
            details += evidence
    elif job.end and job.end.ending == "bad-usage":
        details += job.end.log_tail.splitlines()[-USAGE_ERROR_LINES:]

    # The node id and the path of the log are never cut, because the user copies them.
    lines = [f"{case.outcome.upper()} {wording.format_test_title(job, case)}"]
    lines += [line[:MAX_LINE_LENGTH] for line in details]
    if case.was_tried and job.plan.command:
        lines.append(f"Command: {wording.format_command(job)}")
    if case.was_tried and job.plan.log:
        lines.append(f"Log: {run.folder / job.plan.log}")
    return "\n".join(lines)


def _is_in_traceback(evidence: Sequence[str], traceback: str) -> bool:
    """Tell whether the excerpt is only a rank's traceback that the test has raised again."""
    raised = "\n".join(line for line in traceback.splitlines() if line.startswith("E "))
    return TRACEBACK_START in raised and all(line.strip() in raised for line in evidence if line != "[...]")


def _list_notes(verdict: Verdict) -> Iterator[str]:
    """Yield what happened without changing the verdict: cards set aside, flaky tests, and jobs that started again."""
    for run in verdict.runs:
        yield from run.card_notes
        for job in run.jobs:
            for case in job.cases:
                if case.is_flaky:
                    yield f"FLAKY {wording.format_test_title(job, case)} passed on a retry."
            for attempt in job.tries:
                if attempt.requeue and attempt.is_discarded:
                    yield f"{wording.format_job_title(job)}: {attempt.requeue.text}"


def _print_warnings(verdict: Verdict, console: Console) -> None:
    """Print the warnings again, because progress and tracebacks have pushed them out of sight."""
    warnings = wording.list_warnings(verdict)
    for warning in warnings[:MAX_NOTES]:
        console.say(warning)
    if len(warnings) > MAX_NOTES:
        console.say(f"And {len(warnings) - MAX_NOTES} more warnings. {HTML_FILE} lists them all.")


def _print_repeat_commands(failures: Sequence[Failure], console: Console) -> None:
    commands = []
    for _, job, case in failures[:MAX_FAILURES]:
        command = wording.format_repeat_command(job, case)
        if command and command not in commands:
            commands.append(command)
    if commands:
        console.say("To repeat each failure:")
    for command in commands:
        console.command(command)
