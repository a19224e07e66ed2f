"""Show a run as it happens: plain lines, and on a terminal a live row for each card beneath them."""

from typing import TYPE_CHECKING

from cardlane import events
from cardlane.report import wording
from cardlane.report.console import GUTTER, Console
from cardlane.results.job import JobResult, describe_missing
from cardlane.results.run import RunResult, describe_cards

if TYPE_CHECKING:
    # It imports rich, which is slow to load and is needed only on a terminal.
    from cardlane.report.live_table import LiveTable


class Terminal:
    """A listener that prints the events of one run."""

    def __init__(self, result: RunResult, console: Console, live_table: "LiveTable | None") -> None:
        self._result = result
        self._console = console
        self._live_table = live_table
        # The jobs that printed too much, so that the rest of their output is only in their log.
        self._silenced_jobs: set[int | None] = set()

    def show(self, event: events.Event) -> None:
        """Print what the user should know of the event. The run's result must already have the event."""
        if isinstance(event, events.JobStarted):
            self._silenced_jobs.discard(event.job)
        if isinstance(event, events.JobOutput):
            self._relay(event)
        else:
            message = self._describe(event)
            if message is not None:
                self._console.say(message)
        if self._live_table:
            self._live_table.update(event)

    def _describe(self, event: events.Event) -> str | None:
        """Return the message for an event, or None if the event gets no line."""
        match event:
            case events.RunStarted():
                lanes = ", ".join(event.lanes) or "no lane"
                return f"Running {lanes} on the {event.backend} backend."
            case events.Notice():
                return event.text
            case events.LaneLeftOut():
                return f"Leaving out lane {event.lane}. {event.reason}"
            case events.LaneBlocked():
                return f"Lane {event.lane} can't run. {event.reason}"
            case events.JobBlocked():
                return f"{self._format_title(event.job)} can't run. {event.reason}"
            case events.CardsSetAside() | events.CardsReturned():
                return self._result.card_notes[-1]
            case events.JobStarted():
                return self._describe_start(event)
            case events.TestsSelected() if event.missing:
                return f"{self._format_title(event.job)}: {describe_missing(event.missing)}"
            case events.TestFinished() if event.job in self._silenced_jobs:
                return f"{event.outcome}: {event.test}"
            case events.JobFinished():
                return self._describe_end(event)
            case events.JobRequeued():
                return f"{self._format_title(event.job)}: {event.text}"
        return None

    def _describe_start(self, event: events.JobStarted) -> str:
        cards = describe_cards(event.cards, event.host)
        if event.exclusive:
            cards += ", alone on the host"
        return f"{self._format_title(event.job)} starts on {cards}."

    def _describe_end(self, event: events.JobFinished) -> str:
        title = self._format_title(event.job)
        if event.ending == "stopped":
            return f"{title} was stopped."
        counts = wording.format_job_counts(self._result.all_jobs[event.job])
        return f"{title}: {counts} in {event.seconds:.0f} s."

    def _format_title(self, job_index: int) -> str:
        return wording.format_job_title(self._result.all_jobs[job_index])

    def _relay(self, output: events.JobOutput) -> None:
        gutter = GUTTER
        if output.job is not None and len(self._result.all_jobs) > 1:
            if self._live_table:
                # The output of several jobs would bury the rows. It is in their logs.
                return
            gutter = _format_gutter(self._result.all_jobs[output.job])
        self._console.relay(output.text, gutter)
        if output.is_last:
            self._silenced_jobs.add(output.job)
            self._console.say("The rest of this job's output goes to its log alone.")


def _format_gutter(job: JobResult) -> str:
    """Return a gutter that names the job's cards, to tell its lines from those of other jobs."""
    if job.start is None:
        return GUTTER
    cards = wording.format_card_ids(job)
    if job.start.host:
        return f"  {job.start.host}:{cards} | "
    return f"  {cards} | "
