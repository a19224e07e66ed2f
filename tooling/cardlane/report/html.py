"""`report.html`: one file that needs no network, with a timeline of the cards and each failure's log."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from cardlane.results.job import AttemptResult, JobResult
from cardlane.results.run import RunResult
from cardlane.results.substitutions import name_substitutions
from cardlane.results.verdict import LABELS, Verdict, cause_in_words, counts_of, repeat_command
from cardlane.text import clock, plain

TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400)
MOST_TICKS = 10


@dataclass(frozen=True)
class Bar:
    job: JobResult
    anchor: str
    start: float
    seconds: float
    label: str


@dataclass(frozen=True)
class TimelineRow:
    name: str
    bars: list[Bar]
    span: float
    set_aside: str | None

    @property
    def busy(self) -> float:
        return sum(bar.seconds for bar in self.bars)


def write_page(verdict: Verdict, path: Path) -> None:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: plain(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["clock"] = clock
    rows = [row for number, run in enumerate(verdict.runs) for row in _rows(run, number, len(verdict.runs) > 1)]
    span = max(0.001, *(run.seconds for run in verdict.runs))
    step = next((step for step in TICK_SECONDS if span / step <= MOST_TICKS), span)
    stream = environment.get_template("report.html").stream(
        verdict=verdict,
        rows=rows,
        span=span,
        ticks=[step * count for count in range(int(span // step) + 1)],
        utilisation=sum(row.busy for row in rows) / (sum(row.span for row in rows) or 1),
        lanes=list(dict.fromkeys(job.plan.lane for job in verdict.jobs)),
        labels=LABELS,
        label_of=label_of,
        counts_of=counts_of,
        name_substitutions=name_substitutions,
        cause_in_words=cause_in_words,
        repeat_command=repeat_command,
        log_link=lambda run, job: (
            "./" + quote(os.fsencode(Path(os.path.relpath(run.folder / job.plan.log, path.parent)).as_posix()))
        ),
    )
    with open(path, "w", encoding="utf-8") as file:
        file.writelines(stream)


def label_of(job: JobResult) -> str:
    found = {case.label for case in job.cases}
    return next((label for label in ("failed", "error", "flaky", "passed", "needs-card") if label in found), "skipped")


def _rows(run: RunResult, number: int, is_one_of_several: bool) -> list[TimelineRow]:
    bars: dict[tuple[str, int], list[Bar]] = {card: [] for card in sorted(run.cards)}
    for index, job in enumerate(run.jobs):
        for one in job.tries:
            start, seconds = one.start.time - run.run.time, one.end.seconds if one.end else 0
            for card in one.start.cards:
                bars[one.start.host, card].append(Bar(job, f"job-{number}-{index}", start, seconds, _label(one, job)))
    prefix = run.folder.name if is_one_of_several else ""
    # Most of the 16 virtual cards are never meant to be used.
    return [
        TimelineRow(
            " ".join(filter(None, (prefix, host, f"card {card}"))), listed, run.seconds, run.set_aside.get((host, card))
        )
        for (host, card), listed in bars.items()
        if listed or run.run.backend != "virtual"
    ]


def _label(one: AttemptResult, job: JobResult) -> str:
    if one.is_discarded:
        return "discarded"
    return "failed" if any(case.is_failure for case in one.cases) else "passed" if job.has_failure else label_of(job)
