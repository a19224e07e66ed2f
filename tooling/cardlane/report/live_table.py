"""Show a live row for each card on a terminal: its job, how far that job is, and the time left."""

import contextlib
import time
from dataclasses import dataclass

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from cardlane import events
from cardlane.node_id import NodeId
from cardlane.phrases import clock
from cardlane.report import wording
from cardlane.results.run import RunResult
from cardlane.text import one_line

REFRESHES_PER_SECOND = 2
BAR_WIDTH = 16


@dataclass(frozen=True)
class _Progress:
    finished: int
    # It is 0 while the number isn't known.
    total: int
    expected_end: float | None


@dataclass(frozen=True)
class _Row:
    name: str
    state: str
    progress: _Progress | None = None


class LiveTable:
    """The rows beneath a run's lines. They disappear when the table is closed."""

    def __init__(self, result: RunResult) -> None:
        self._result = result
        # The index of the running job, by host and card.
        self._job_by_card: dict[tuple[str, int], int] = {}
        self._finished_jobs: set[int] = set()
        self._expected_end: float | None = None
        # The list is replaced and never changed, because rich draws from a thread of its own.
        self._rows: list[_Row] = []
        self._live: Live | None = None

    def update(self, event: events.Event) -> None:
        """Bring the rows up to date. The run's result must already have the event."""
        if isinstance(event, events.JobOutput):
            return
        self._track(event)
        self._rows = self._build_rows()
        # Not before a job starts: while an environment is built, other processes write to the terminal.
        if isinstance(event, events.JobStarted | events.DebuggerClosed):
            self._open()
        elif isinstance(event, events.DebuggerOpened):
            self.close()

    def close(self) -> None:
        """Remove the rows from the terminal."""
        if self._live:
            with contextlib.suppress(OSError):
                self._live.stop()
            self._live = None

    def _open(self) -> None:
        if self._live:
            return
        # A new one each time, because one that starts again erases as many lines as it last had.
        self._live = Live(get_renderable=self._draw, refresh_per_second=REFRESHES_PER_SECOND, transient=True)
        with contextlib.suppress(OSError):
            self._live.start(refresh=True)

    def _track(self, event: events.Event) -> None:
        match event:
            case events.Forecast():
                self._expected_end = event.time + event.seconds_left
            case events.JobStarted():
                for card in event.cards:
                    self._job_by_card[event.host, card] = event.job
            case events.JobFinished():
                self._job_by_card = {card: job for card, job in self._job_by_card.items() if job != event.job}
                self._finished_jobs.add(event.job)
            case events.JobRequeued():
                self._finished_jobs.discard(event.job)

    def _build_rows(self) -> list[_Row]:
        # Most of the 16 virtual cards are never meant to be used.
        shows_idle_cards = self._result.run.backend != "virtual"
        rows = []
        for host, card in sorted(self._result.cards):
            if shows_idle_cards or (host, card) in self._job_by_card:
                rows.append(self._build_card_row(host, card))
        total = sum(job.plan.starts_process and not job.is_carried_whole for job in self._result.jobs)
        rows.append(_Row("run", "jobs", _Progress(len(self._finished_jobs), total, self._expected_end)))
        return rows

    def _build_card_row(self, host: str, card: int) -> _Row:
        name = f"{host} card {card}".strip()
        job_index = self._job_by_card.get((host, card))
        if job_index is None:
            if (host, card) in self._result.set_aside:
                return _Row(name, "set aside")
            return _Row(name, "-")

        job = self._result.all_jobs[job_index]
        attempt = job.tries[-1]
        file_name = job.plan.target.rpartition("/")[2]
        test_names = [NodeId.parse(test).name or "" for test in attempt.running]
        state = " ".join([file_name, wording.format_job_label(job), *test_names])
        expected_end = attempt.start.time + job.plan.seconds
        return _Row(name, state, _Progress(len(attempt.cases), len(attempt.collected), expected_end))

    def _draw(self) -> Table:
        table = Table.grid(
            Column(no_wrap=True),  # The name.
            Column(ratio=1, no_wrap=True),  # The state.
            Column(),  # The bar.
            Column(justify="right"),  # The count.
            Column(justify="right"),  # The time left.
            padding=(0, 2),
            expand=True,
        )
        for row in self._rows:
            name = Text(one_line(row.name), "bold")
            state = Text(one_line(row.state))
            if row.progress is None:
                table.add_row(name, state)
            else:
                bar = ProgressBar(row.progress.total or 1, row.progress.finished, width=BAR_WIDTH)
                table.add_row(name, state, bar, _format_count(row.progress), _format_time_left(row.progress))
        return table


def _format_count(progress: _Progress) -> str:
    if not progress.total:
        return "starting"
    return f"{progress.finished}/{progress.total}"


def _format_time_left(progress: _Progress) -> str:
    if progress.expected_end is None:
        return ""
    seconds = progress.expected_end - time.time()
    if seconds < 0:
        return f"{clock(-seconds)} over"
    return f"{clock(seconds)} left"
