"""For GitHub Actions: a step summary, and an annotation on each failing test."""

import html
import itertools
from collections.abc import Iterator
from pathlib import Path

from cardlane.findings import Finding
from cardlane.results.job import JobResult, TestResult
from cardlane.results.substitutions import name_substitutions
from cardlane.results.verdict import Verdict, cause_in_words, counts_of, repeat_command
from cardlane.text import plain

# GitHub shows no more annotations than this for a job, and drops a summary of over 1 MiB whole.
MOST_ANNOTATIONS = 50
SUMMARY_BYTES = 900_000
LONGEST_TEXT = 4000


def annotations(verdict: Verdict) -> list[Finding]:
    failures = (
        Finding(f"cardlane-{case.outcome}", "error", job.plan.target, case.line or 1, _headline(job, case))
        for _, job, case in verdict.failures()
    )
    flaky = (
        Finding("cardlane-flaky", "warning", job.plan.target, 1, f"{case.test} [{job.plan.lane}] passed on a retry")
        for job in verdict.jobs
        for case in job.cases
        if case.is_flaky
    )
    return list(itertools.islice(itertools.chain(failures, flaky), MOST_ANNOTATIONS))


def append_summary(verdict: Verdict, file: Path) -> None:
    room, blocks = SUMMARY_BYTES, []
    for block in _blocks(verdict):
        if (room := room - len(block.encode())) < 0:
            blocks.append("<p>The rest is in report.html.</p>")
            break
        blocks.append(block)
    with open(file, "a", encoding="utf-8") as summary:
        summary.write("\n" + "\n\n".join(blocks) + "\n")


def _headline(job: JobResult, case: TestResult) -> str:
    cause = f" ({cause_in_words(case)})" if case.fault else ""
    headline = f"{case.test} [{job.plan.lane}]{cause}: {case.message}"[:LONGEST_TEXT]
    if case.fault and case.fault.cure:
        return f"{headline}\n{case.fault.cure}"
    return headline


def _text(text: str) -> str:
    """Within one line of an HTML block, Markdown's own marks mean nothing."""
    return html.escape(plain(text[:LONGEST_TEXT])).replace("\n", "&#10;")


def _blocks(verdict: Verdict) -> Iterator[str]:
    yield f"<h3>cardlane: {_text(verdict.line)}</h3>"
    for run in verdict.runs:
        yield from (f"<pre>{_text(note)}</pre>" for note in (*run.card_notes, run.error) if note)
    yield from (f"<pre>{_text(sentence)}</pre>" for sentence in name_substitutions(verdict.jobs))
    yield from (_failure(job, case) for _, job, case in verdict.failures())
    headings = "".join(f"<th>{heading}</th>" for heading in ("lane", "file", "cards", "seconds", "result"))
    yield f"<table><tr>{headings}</tr>{''.join(map(_row, verdict.jobs))}</table>"
    set_aside = verdict.needing_a_card()
    if set_aside:
        rows = "".join(_cells(job.plan.lane, case.test, case.message) for job, case in set_aside)
        yield f"<table><tr><th>lane</th><th>needs a card</th><th>reason</th></tr>{rows}</table>"


def _failure(job: JobResult, case: TestResult) -> str:
    evidence = case.fault.evidence if case.fault else ""
    cure = case.fault and case.fault.cure
    parts = (case.message, evidence, cure, case.details[-LONGEST_TEXT:], repeat_command(job, case))
    body = "".join(f"<pre>{_text(part)}</pre>" for part in parts if part)
    title = f"<code>{_text(case.test)}</code> [{_text(job.plan.lane)}] {_text(cause_in_words(case))}"
    return f"<details><summary>{case.outcome.upper()} {title}</summary>{body}</details>"


def _row(job: JobResult) -> str:
    cards = ",".join(map(str, job.start.cards)) if job.start else ""
    result = " ".join([f"{counts_of(job)}.", *job.notes])
    return _cells(job.plan.lane, job.plan.target, cards, f"{job.seconds:.0f}", result)


def _cells(*cells: str) -> str:
    return "<tr>" + "".join(f"<td><code>{_text(cell)}</code></td>" if cell else "<td></td>" for cell in cells) + "</tr>"
