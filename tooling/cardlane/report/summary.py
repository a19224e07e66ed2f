"""The end of a run or of `cardlane report`: the files, then a summary whose last line is the verdict."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from cardlane.errors import Status
from cardlane.events import HTML_FILE, JUNIT_FILE
from cardlane.findings import default_format, print_findings
from cardlane.report.console import Console
from cardlane.report.github import annotations, append_summary
from cardlane.report.html import write_page
from cardlane.report.junit import write_junit
from cardlane.results.job import JobResult, TestResult
from cardlane.results.run import RunResult
from cardlane.results.substitutions import name_substitutions
from cardlane.results.verdict import Verdict, cause_in_words, repeat_command

MOST_LISTED = 50
MOST_NEEDING_A_CARD = 200
LONGEST_LINE = 300
# pytest ends a usage error with its cause, its settings file and its root.
USAGE_LINES = 3


def conclude(verdict: Verdict, folder: Path, lines: Console) -> int:
    """The exit status."""
    troubles = list(_write_files(verdict, folder))
    lines.end_line()
    if default_format() == "github":
        with contextlib.suppress(OSError):
            print_findings(annotations(verdict))
    for sentence in (*_needing_a_card(verdict), *name_substitutions(verdict.jobs)):
        lines.say(sentence)
    # Those that the run's own error kept from starting are told by that error.
    failures = [(run, job, case) for run, job, case in verdict.failures() if job.tries or case.counts or job.blocked]
    for run, job, case in failures[:MOST_LISTED]:
        lines.say(_failure_in_words(run, job, case))
        if case.fault and case.fault.cure:
            advice, _, config_line = case.fault.cure.partition("\n")
            lines.say(advice)
            lines.command(config_line)
    if len(failures) > MOST_LISTED:
        lines.say(f"And {len(failures) - MOST_LISTED} more.")
    for note in itertools.islice(_notes(verdict), MOST_LISTED):
        lines.say(note)
    for error in (*(run.error for run in verdict.runs if run.error), *troubles):
        lines.say(error, to_stderr=True)
    lines.say(f"Reports and logs are in {folder}.")
    if commands := list(filter(None, (repeat_command(job, case) for _, job, case in failures[:MOST_LISTED]))):
        lines.say("To repeat each failure:")
        for command in dict.fromkeys(commands):
            lines.command(command)
    status = verdict.status
    if troubles and status in (Status.PASSED, Status.NOTHING_RAN):
        lines.say(f"COULD NOT REPORT; the tests' verdict was {verdict.line}")
        return Status.ENVIRONMENT
    lines.say(verdict.line)
    return status


def _write_files(verdict: Verdict, folder: Path) -> Iterator[str]:
    """What couldn't be written, in words."""
    for write, file in ((write_junit, folder / JUNIT_FILE), (write_page, folder / HTML_FILE)):
        try:
            write(verdict, file)
        except OSError as error:
            # Half a report could be taken for a whole one.
            with contextlib.suppress(OSError):
                file.unlink()
            yield f"{file} could not be written: {error.strerror}."
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            append_summary(verdict, Path(summary))
        except OSError as error:
            Console().say(f"Warning: the step summary could not be written: {error}", to_stderr=True)


def _needing_a_card(verdict: Verdict) -> Iterator[str]:
    set_aside = verdict.needing_a_card()
    for job, case in set_aside[:MOST_NEEDING_A_CARD]:
        yield f"NEEDS-CARD {case.test} [{job.plan.lane}]: {case.message}"
    if len(set_aside) > MOST_NEEDING_A_CARD:
        yield f"And {len(set_aside) - MOST_NEEDING_A_CARD} more that need a card. {HTML_FILE} lists them all."


def _failure_in_words(run: RunResult, job: JobResult, case: TestResult) -> str:
    parts = [f"{case.outcome.upper()} {case.test} [{job.plan.lane}]", *case.message.strip().splitlines()[:3]]
    if case.fault:
        parts += [f"Cause: {cause_in_words(case)}.", *case.fault.evidence.splitlines()]
    elif job.end and job.end.ending == "bad-usage":
        parts += job.end.log_tail.splitlines()[-USAGE_LINES:]
    if case.was_tried and job.plan.log:
        parts.append(f"Log: {run.folder / job.plan.log}")
    return "\n".join([parts[0], *(part if part.startswith("Log: ") else part[:LONGEST_LINE] for part in parts[1:])])


def _notes(verdict: Verdict) -> Iterator[str]:
    for run in verdict.runs:
        yield from run.card_notes
        for job in run.jobs:
            yield from (
                f"FLAKY {case.test} [{job.plan.lane}] passed on a retry." for case in job.cases if case.is_flaky
            )
            discarded = (one.requeue for one in job.tries if one.requeue and one.is_discarded)
            yield from (f"{job.plan.target} [{job.plan.lane}]: {requeue.text}" for requeue in discarded)
