"""The result of one run."""

from pathlib import Path

from cardlane import events
from cardlane.results.accounting import account_for_job
from cardlane.results.job import JobResult


class RunResult:
    """What the events of one run add up to. It can be read while the run is still going on."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.run = events.RunStarted("", (), (), selective=False)
        self.end: events.RunFinished | None = None
        self.last_time = 0.0
        # Events name a job by its index in this list.
        self.all_jobs: list[JobResult] = []
        # By what is left out: a lane, or its jobs of one size.
        self.left_out: dict[str, events.LaneLeftOut] = {}
        # The reasons, by lane.
        self.blocked: dict[str, str] = {}
        # A card is known by its host and its id.
        self.cards: dict[tuple[str, int], None] = {}
        self.set_aside: dict[tuple[str, int], str] = {}
        self.card_notes: list[str] = []
        self.warnings: list[events.Notice] = []
        # The run stands still for a debugger, so the times of its jobs then mean nothing.
        self.was_debugged = False

    @property
    def jobs(self) -> list[JobResult]:
        """The jobs that weren't left out."""
        return [job for job in self.all_jobs if not self.has_left_out(job)]

    def has_left_out(self, job: JobResult) -> bool:
        """Tell whether a job was left out, because the host is too small for it."""
        return any(event.covers(job.plan.lane, job.plan.cards) for event in self.left_out.values())

    @property
    def error(self) -> str | None:
        """Why the host stopped the run, if it did."""
        if self.end is None:
            return None
        return self.end.error

    @property
    def seconds(self) -> float:
        return self.last_time - self.run.time

    def add(self, event: events.Event) -> None:
        """Take in the run's next event."""
        self.last_time = max(self.last_time, event.time)
        match event:
            case events.RunStarted():
                self.run = event
                self.all_jobs = [JobResult(plan, event.label) for plan in event.jobs]
            case events.Notice() if event.is_warning:
                self.warnings.append(event)
            case events.DebuggerOpened():
                self.was_debugged = True
            case events.LaneLeftOut():
                self.left_out[event.subject] = event
            case events.LaneBlocked():
                self.blocked[event.lane] = event.reason
            case events.CardsSeen():
                self._add_cards(event.host, event.cards)
            case events.CardsSetAside():
                for card in event.cards:
                    self.set_aside[event.host, card] = event.reason
                self.card_notes.append(
                    f"Set aside {describe_cards(event.cards, event.host)} for this run: {event.reason}."
                )
            case events.CardsReturned():
                for card in event.cards:
                    self.set_aside.pop((event.host, card), None)
                self.card_notes.append(f"Took back {describe_cards(event.cards, event.host)}: {event.reason}.")
            case events.RunFinished():
                self.end = event
                self.was_debugged = self.was_debugged or event.was_debugged
                self._account_for_jobs()
            case events.JobStarted():
                self._add_cards(event.host, event.cards)
                self.all_jobs[event.job].add(event)
            case _ if hasattr(event, "job") and not isinstance(event, events.Fleeting):
                self.all_jobs[event.job].add(event)

    def break_off(self) -> None:
        """End a run whose record has no last event."""
        self._account_for_jobs()

    def _add_cards(self, host: str, cards: tuple[int, ...]) -> None:
        for card in cards:
            self.cards[host, card] = None

    def _account_for_jobs(self) -> None:
        for job in self.all_jobs:
            account_for_job(job, self.end, self.blocked.get(job.plan.lane), self.last_time)


def describe_cards(ids: tuple[int, ...], host: str) -> str:
    """Name some cards, as in `cards 0,1 of host-a`."""
    noun = "card"
    if len(ids) > 1:
        noun = "cards"
    words = f"{noun} {','.join(map(str, ids))}"
    if host:
        words += f" of {host}"
    return words
