"""Write `report.html`: one file that needs no network, with a timeline of the cards and each failure's log."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from cardlane.phrases import clock
from cardlane.report import wording
from cardlane.report.selection import group_omissions
from cardlane.results.attempt import AttemptResult
from cardlane.results.job import JobResult
from cardlane.results.run import RunResult
from cardlane.results.verdict import Verdict
from cardlane.text import plain

if TYPE_CHECKING:
    import jinja2

TEMPLATE_FILE = "report.html"
# The time axis takes the smallest of these steps that gives no more than `MAX_TICKS` steps.
TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400)
MAX_TICKS = 10
# The template divides by the length of the axis.
MIN_AXIS_SECONDS = 0.001
# A job gets the first of these labels that one of its tests has.
JOB_LABELS = ("failed", "error", "flaky", "passed", "needs-card")


@dataclass(frozen=True)
class Bar:
    """One attempt of a job on the timeline."""

    job: JobResult
    # The id of the job's element on the page.
    anchor: str
    # In seconds from the start of the run.
    start: float
    seconds: float
    label: str


@dataclass(frozen=True)
class TimelineRow:
    """What one card did in one run."""

    name: str
    bars: list[Bar]
    run_seconds: float
    set_aside_reason: str | None

    @property
    def busy_seconds(self) -> float:
        return sum(bar.seconds for bar in self.bars)


def write_html(verdict: Verdict, file: Path) -> None:
    """Write the page. Its links to the logs are relative to the file."""
    rows = _build_timeline(verdict)
    axis_seconds = max(MIN_AXIS_SECONDS, *(run.seconds for run in verdict.runs))
    pieces = _load_template().stream(
        verdict=verdict,
        rows=rows,
        axis_seconds=axis_seconds,
        ticks=_choose_ticks(axis_seconds),
        utilisation=_compute_utilisation(rows),
        lanes=list(dict.fromkeys(wording.format_job_lane(job) for job in verdict.jobs)),
        omission_groups=group_omissions(verdict),
        wording=wording,
        label_job=_label_job,
        link_to_log=functools.partial(_link_to_log, file.parent),
    )
    with open(file, "w", encoding="utf-8") as page:
        page.writelines(pieces)


@functools.cache
def _load_template() -> "jinja2.Template":
    # Imported late, because it is slow to load.
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_clean_value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["clock"] = clock
    return environment.get_template(TEMPLATE_FILE)


def _clean_value(value: object) -> object:
    """Remove control characters from a value that the template prints."""
    # Not `isinstance`: a macro returns a subclass of `str`, and `plain` would make it lose its mark as safe HTML.
    if type(value) is str:
        return plain(value)
    return value


def _link_to_log(page_folder: Path, run: RunResult, job: JobResult) -> str:
    relative = Path(os.path.relpath(run.folder / job.plan.log, page_folder))
    return "./" + quote(os.fsencode(relative.as_posix()))


def _choose_ticks(axis_seconds: float) -> list[float]:
    step = axis_seconds
    for candidate in TICK_SECONDS:
        if axis_seconds / candidate <= MAX_TICKS:
            step = candidate
            break
    steps = int(axis_seconds // step)
    return [step * number for number in range(steps + 1)]


def _compute_utilisation(rows: list[TimelineRow]) -> float:
    busy_seconds = sum(row.busy_seconds for row in rows)
    available_seconds = sum(row.run_seconds for row in rows)
    return busy_seconds / (available_seconds or 1)


def _build_timeline(verdict: Verdict) -> list[TimelineRow]:
    rows = []
    for run_index, run in enumerate(verdict.runs):
        for (host, card), bars in _group_bars_by_card(run, run_index).items():
            # Most of the 16 virtual cards are never meant to be used.
            if not bars and run.run.backend == "virtual":
                continue
            name = f"{host} card {card}".strip()
            if len(verdict.runs) > 1:
                name = f"{run.folder.name}{wording.format_run_label(run.run.label)} {name}"
            rows.append(TimelineRow(name, bars, run.seconds, run.set_aside.get((host, card))))
    return rows


def _group_bars_by_card(run: RunResult, run_index: int) -> dict[tuple[str, int], list[Bar]]:
    """Return the bars by host and card. A card that ran nothing has an empty list."""
    bars: dict[tuple[str, int], list[Bar]] = {card: [] for card in sorted(run.cards)}
    for job_index, job in enumerate(run.jobs):
        for attempt in job.tries:
            seconds = 0.0
            if attempt.end:
                seconds = attempt.end.seconds
            bar = Bar(
                job=job,
                anchor=f"job-{run_index}-{job_index}",
                start=attempt.start.time - run.run.time,
                seconds=seconds,
                label=_label_attempt(attempt, job),
            )
            for card in attempt.start.cards:
                bars[attempt.start.host, card].append(bar)
    return bars


def _label_job(job: JobResult) -> str:
    labels = {case.label for case in job.cases}
    for label in JOB_LABELS:
        if label in labels:
            return label
    return "skipped"


def _label_attempt(attempt: AttemptResult, job: JobResult) -> str:
    if attempt.is_discarded:
        return "discarded"
    if any(case.is_failure for case in attempt.cases):
        return "failed"
    if job.has_failure:
        # The failure is in another attempt of the job.
        return "passed"
    return _label_job(job)
