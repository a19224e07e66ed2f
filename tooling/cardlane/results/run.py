"""What one run's events add up to."""

from pathlib import Path

from cardlane import events
from cardlane.results.job import JobResult, TestResult

KILLED = "the run was killed, or its record breaks off"


class RunResult:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.run = events.RunStarted("", (), (), selective=False)
        self.end: events.RunFinished | None = None
        self.last_time = 0.0
        self.all_jobs: list[JobResult] = []
        self.left_out: dict[str, str] = {}
        self.blocked: dict[str, str] = {}
        # By host and id.
        self.cards: dict[tuple[str, int], None] = {}
        self.set_aside: dict[tuple[str, int], str] = {}
        self.card_notes: list[str] = []

    def add(self, event: events.Event) -> None:
        self.last_time = max(self.last_time, event.time)
        match event:
            case events.RunStarted():
                self.run, self.all_jobs = event, [JobResult(plan) for plan in event.jobs]
            case events.LaneLeftOut():
                self.left_out[event.lane] = event.reason
            case events.LaneBlocked():
                self.blocked[event.lane] = event.reason
            case events.CardsSeen():
                self.cards |= dict.fromkeys((event.host, card) for card in event.cards)
            case events.CardsSetAside():
                self.set_aside |= dict.fromkeys(((event.host, card) for card in event.cards), event.reason)
                self.card_notes.append(f"Set aside {cards_at(event.cards, event.host)} for this run: {event.reason}.")
            case events.CardsReturned():
                for card in event.cards:
                    self.set_aside.pop((event.host, card), None)
                self.card_notes.append(f"Took back {cards_at(event.cards, event.host)}: {event.reason}.")
            case events.RunFinished():
                self.end = event
                self._close(event.error or event.stopped or "the run was interrupted")
            case _ if hasattr(event, "job") and not isinstance(event, events.Fleeting):
                if isinstance(event, events.JobStarted):
                    self.cards |= dict.fromkeys((event.host, card) for card in event.cards)
                self.all_jobs[event.job].add(event)

    def break_off(self) -> None:
        """For a record that has no last event."""
        self._close(KILLED)

    @property
    def jobs(self) -> list[JobResult]:
        return [job for job in self.all_jobs if job.plan.lane not in self.left_out]

    @property
    def error(self) -> str | None:
        return self.end.error if self.end else None

    @property
    def seconds(self) -> float:
        return self.last_time - self.run.time

    def _close(self, reason: str) -> None:
        for index, job in enumerate(self.all_jobs):
            if job.start and job.tries[-1].end is None:
                ending: events.Ending = "interrupted" if self.end else "broken"
                seconds = self.last_time - job.start.time
                job.add(events.JobFinished(index, ending, seconds, f"not finished: {reason}", time=self.last_time))
            elif job.plan.skip is not None:
                job.cases.append(TestResult(job.plan.target, "skipped", message=job.plan.skip))
            elif job.plan.needs_card:
                job.cases += [TestResult(test, "needs-card", message=why) for test, why in job.plan.needs_card.items()]
            elif job.blocked and job.tries and (last := job.tries[-1]).requeue and last.requeue.reason == "hardware":
                # No cards were left for the second try, so the first one stands.
                job.reinstate_last_try()
            elif job.end is None:
                cause = job.blocked or self.blocked.get(job.plan.lane)
                outcome: events.Outcome = "skipped" if self.end and self.end.stopped and not cause else "error"
                message = f"not run: {cause or reason}"
                job.cases.append(TestResult(job.plan.target, outcome, 0, message, was_tried=False, counts=not self.end))


def cards_at(ids: tuple[int, ...], host: str) -> str:
    return f"card{'s' * (len(ids) > 1)} {','.join(map(str, ids))}" + (f" of {host}" if host else "")
