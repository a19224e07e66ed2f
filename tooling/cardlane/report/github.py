"""Report to GitHub Actions: a step summary, and an annotation on each test that failed or was flaky."""

import html
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from cardlane.events import HTML_FILE
from cardlane.findings import Finding, limit_annotations
from cardlane.report import wording
from cardlane.report.selection import group_omissions
from cardlane.results.case import TestResult
from cardlane.results.job import JobResult
from cardlane.results.verdict import Verdict
from cardlane.text import plain

# GitHub drops the whole of a summary that is larger than 1 MiB.
MAX_SUMMARY_BYTES = 900_000
MAX_TEXT_LENGTH = 4000


def list_annotations(verdict: Verdict) -> list[Finding]:
    """List as many annotations as GitHub shows. If there are more, they are counted."""
    annotations, _ = limit_annotations(list(_make_annotations(verdict)), others_are_in=HTML_FILE)
    return annotations


def _make_annotations(verdict: Verdict) -> Iterator[Finding]:
    for _, job, case in verdict.failures():
        message = _format_annotation(job, case)
        yield Finding(f"cardlane-{case.outcome}", "error", job.plan.target, case.line or 1, message)
    for job in verdict.jobs:
        for case in job.cases:
            if case.is_flaky:
                message = f"{wording.format_test_title(job, case)} passed on a retry"
                yield Finding("cardlane-flaky", "warning", job.plan.target, 1, message)


def _format_annotation(job: JobResult, case: TestResult) -> str:
    title = wording.format_test_title(job, case)
    if case.fault:
        title += f" ({wording.format_cause(case)})"
    headline = f"{title}: {case.message}"[:MAX_TEXT_LENGTH]
    if case.fault and case.fault.cure:
        return f"{headline}\n{case.fault.cure}"
    return headline


def append_step_summary(verdict: Verdict, file: Path) -> None:
    """Add the verdict, the failures and a table of the jobs to the file, as far as GitHub's limit allows."""
    blocks = []
    size = 0
    if file.exists():
        # One step may start several runs, and the limit is for all of them.
        size = file.stat().st_size
    for block in _render_blocks(verdict):
        size += len(block.encode())
        if size > MAX_SUMMARY_BYTES:
            blocks.append(f"<p>The rest is in {HTML_FILE}.</p>")
            break
        blocks.append(block)
    with open(file, "a", encoding="utf-8") as summary:
        summary.write("\n" + "\n\n".join(blocks) + "\n")


def _render_blocks(verdict: Verdict) -> Iterator[str]:
    yield f"<h3>cardlane: {_escape(wording.format_last_line(verdict))}</h3>"
    for run in verdict.runs:
        for note in run.card_notes:
            yield _render_text(note)
        if run.error:
            yield _render_text(run.error)
    for sentence in wording.describe_substitutions(verdict.jobs):
        yield _render_text(sentence)
    for _, job, case in verdict.failures():
        yield _render_failure(job, case)

    warning_rows = [[warning] for warning in wording.list_warnings(verdict)]
    if warning_rows:
        yield _render_table(["warnings"], warning_rows)

    if verdict.jobs:
        yield _render_jobs(verdict.jobs)

    needs_card_rows = []
    for job, case in verdict.needing_a_card():
        needs_card_rows.append([wording.format_job_lane(job), wording.format_test_name(job, case), case.message])
    if needs_card_rows:
        yield _render_table(["lane", "needs a card", "reason"], needs_card_rows)

    for group in group_omissions(verdict):
        table = _render_table(["not run"], [[omission.title] for omission in group.omissions])
        yield f"<details><summary>{_escape(group.heading)}: {len(group.omissions)}</summary>{table}</details>"


def _render_failure(job: JobResult, case: TestResult) -> str:
    texts: list[str | None] = [case.message]
    if case.fault:
        texts += [case.fault.evidence, case.fault.cure]
    texts.append(case.details[-MAX_TEXT_LENGTH:])
    texts.append(wording.format_command(job))
    texts.append(wording.format_repeat_command(job, case))
    body = "".join(_render_text(text) for text in texts if text)
    label = wording.format_job_label(job)
    title = f"<code>{_escape(case.test)}</code> {_escape(label)} {_escape(wording.format_cause(case))}"
    return f"<details><summary>{case.outcome.upper()} {title}</summary>{body}</details>"


def _render_jobs(jobs: Sequence[JobResult]) -> str:
    headings = ["lane", "file", "cards", "seconds", "result"]
    rows = [_list_job_cells(job) for job in jobs]
    if any(job.plan.chosen_because for job in jobs):
        headings.append("chosen because")
        for row, job in zip(rows, jobs, strict=True):
            row.append(job.plan.chosen_because or "")
    return _render_table(headings, rows)


def _list_job_cells(job: JobResult) -> list[str]:
    result = " ".join([f"{wording.format_job_counts(job)}.", *job.notes])
    return [wording.format_job_lane(job), job.plan.title, wording.format_card_ids(job), f"{job.seconds:.0f}", result]


def _render_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rendered_rows = ["".join(f"<th>{heading}</th>" for heading in headings)]
    for row in rows:
        rendered_rows.append("".join(_render_cell(cell) for cell in row))
    body = "".join(f"<tr>{row}</tr>" for row in rendered_rows)
    return f"<table>{body}</table>"


def _render_cell(text: str) -> str:
    if not text:
        return "<td></td>"
    return f"<td><code>{_escape(text)}</code></td>"


def _render_text(text: str) -> str:
    return f"<pre>{_escape(text)}</pre>"


def _escape(text: str) -> str:
    """Make the text one line of HTML. Within one line of an HTML block, Markdown's own marks mean nothing."""
    return html.escape(plain(text[:MAX_TEXT_LENGTH])).replace("\n", "&#10;")
