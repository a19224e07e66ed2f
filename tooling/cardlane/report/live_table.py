"""A live row for each card: its job, how far that is, and the time left."""

import contextlib
import time
from dataclasses import dataclass

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from cardlane import events
from cardlane.results.run import RunResult
from cardlane.text import clock, one_line


@dataclass(frozen=True)
class _Row:
    card: str
    state: str
    finished: int = 0
    tests: int | None = None
    expected_end: float | None = None


class LiveTable:
    def __init__(self, results: RunResult) -> None:
        self.results = results
        self._jobs: dict[tuple[str, int], int] = {}
        self._finished: set[int] = set()
        self._expected_end: float | None = None
        # Replaced whole, because rich draws from a thread of its own.
        self._rows: list[_Row] = []
        self._live = Live(get_renderable=self._draw, refresh_per_second=2, transient=True)

    def update(self, event: events.Event) -> None:
        match event:
            case events.Forecast():
                self._expected_end = event.time + event.seconds_left
            case events.JobStarted():
                self._jobs |= dict.fromkeys(((event.host, card) for card in event.cards), event.job)
            case events.JobFinished():
                self._jobs = {card: job for card, job in self._jobs.items() if job != event.job}
                self._finished.add(event.job)
            case events.JobRequeued():
                self._finished.discard(event.job)
            case events.JobOutput():
                return
        is_virtual = self.results.run.backend == "virtual"
        cards = [card for card in sorted(self.results.cards) if card in self._jobs or not is_virtual]
        total = sum(job.plan.starts_process for job in self.results.jobs)
        self._rows = [*map(self._row, cards), _Row("run", "jobs", len(self._finished), total, self._expected_end)]
        if isinstance(event, events.JobStarted):
            # Not before: building an environment writes to the terminal from other processes.
            with contextlib.suppress(OSError):
                self._live.start(refresh=True)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._live.stop()

    def _row(self, card: tuple[str, int]) -> _Row:
        name = f"{card[0]} card {card[1]}".strip()
        if card not in self._jobs:
            return _Row(name, "set aside" if card in self.results.set_aside else "-")
        job = self.results.all_jobs[self._jobs[card]]
        current = job.tries[-1]
        state = f"{job.plan.target.rpartition('/')[2]} [{job.plan.lane}]"
        state += "".join(f" {test.partition('::')[2]}" for test in current.running)
        return _Row(
            name, state, len(current.cases), len(current.collected) or None, current.start.time + job.plan.seconds
        )

    def _draw(self) -> Table:
        columns = (
            Column(no_wrap=True),
            Column(ratio=1, no_wrap=True),
            Column(),
            *(Column(justify="right") for _ in "12"),
        )
        table = Table.grid(*columns, padding=(0, 2), expand=True)
        for row in self._rows:
            cells = [Text(one_line(row.card), "bold"), Text(one_line(row.state))]
            if row.expected_end is None and row.tests is None:
                table.add_row(*cells)
                continue
            left = "" if row.expected_end is None else _time_left(row.expected_end - time.time())
            done = f"{row.finished}/{row.tests}" if row.tests else "starting"
            table.add_row(*cells, ProgressBar(row.tests or 1, row.finished, width=16), done, left)
        return table


def _time_left(seconds: float) -> str:
    return f"{clock(abs(seconds))} {'left' if seconds >= 0 else 'over'}"
